//! The rows of the calls that pay for cheap launches: those that scan the leases in flight.

use crate::pins::{Pins, Place};
use crate::versus::{self, Contender, Row, Slice, Target};
use std::hint::black_box;
use ticktacktoe::{Gate, Key, Lease, Relocatable, Table};

/// The keys of one `relocate_idle`, and the buffers that are retired between two reaps.
pub const BATCH: usize = 256;

/// A table whose keys are in random order: a batch that is never leased, and the rest.
struct Shuffled {
    table: Table<Place>,
    idle: Vec<Key>,
    others: Vec<Key>,
}

impl Shuffled {
    fn new(buffers: usize) -> Self {
        let (table, mut others) = <Table<Place> as Pins>::new(buffers);
        fastrand::Rng::with_seed(1).shuffle(&mut others);
        let idle = others.split_off(buffers - BATCH);
        Self {
            table,
            idle,
            others,
        }
    }

    /// Leases of `len` keys each, without end.
    fn leases(&self, len: usize) -> impl Iterator<Item = Lease<Place>> {
        let lease = |keys| self.table.lease(keys).expect("none is retired");
        self.others.chunks_exact(len).cycle().map(lease)
    }

    /// Times a `relocate` of each idle key in turn.
    fn relocate_one(&self) -> f64 {
        Slice::run(1, Slice::SHORT, |_, slice| {
            let mut keys = self.idle.chunks(1).cycle();
            slice.repeat(|| {
                let moving = self.table.relocate(keys.next().expect("it cycles"));
                black_box(moving.expect("it is not retired").place(0).end());
            })
        })
    }
}

fn gate_toe() -> Contender {
    let gate = Gate::new();
    Contender::new("Gate toe", move || Slice::alone(|| drop(gate.toe())))
}

/// The table has once had a `burst` of leases in flight, whose records it keeps.
fn relocate_under_still_leases(buffers: usize, burst: usize) -> Contender {
    let shuffled = Shuffled::new(buffers);
    drop(Vec::from_iter(shuffled.leases(4).take(burst)));
    let leases: Vec<_> = shuffled.leases(4).take(64).collect();
    Contender::new("relocate", move || {
        black_box(&leases);
        shuffled.relocate_one()
    })
}

/// Another thread replaces the oldest of its 64 leases, with `nanos` of work in between.
fn relocate_under_live_leases(buffers: usize, nanos: u32) -> Contender {
    let shuffled = Shuffled::new(buffers);
    Contender::new("relocate", move || {
        let launch = |goes_on: &dyn Fn() -> bool| {
            let (mut leases, mut work) = (shuffled.leases(4), versus::work(nanos));
            let mut in_flight: [_; 64] = std::array::from_fn(|_| None);
            while goes_on() {
                for lease in &mut in_flight {
                    *lease = None;
                    *lease = leases.next();
                    work();
                }
            }
        };
        versus::beside(launch, || shuffled.relocate_one())
    })
}

/// `relocate_idle` of `batch` idle keys, with `in_flight` keys in leases of `len`.
fn scan(
    name: &'static str,
    buffers: usize,
    batch: usize,
    (in_flight, len): (usize, usize),
) -> Contender {
    let shuffled = Shuffled::new(buffers);
    let leases: Vec<_> = shuffled.leases(len).take(in_flight / len).collect();
    Contender::new(name, move || {
        black_box(&leases);
        let (table, keys) = (&shuffled.table, &shuffled.idle[..batch]);
        Slice::alone(|| assert_eq!(table.relocate_idle(keys).len(), batch))
    })
}

/// Inserts a batch, retires it and reaps it. `keys` is only scratch space.
pub fn insert_and_retire(table: &Table<Place>, keys: &mut Vec<Key>) {
    keys.extend((0..BATCH).map(|index| table.insert(Place::of(index))));
    for key in keys.drain(..) {
        table.retire(key).expect("it is retired once");
    }
    let reaped = table.reap();
    assert_eq!(reaped.len(), BATCH);
    black_box(reaped.iter().map(|(_, place)| place.end()).sum::<u64>());
}

fn new_and_retire(buffers: &mut Vec<Relocatable<Place>>) {
    buffers.extend((0..BATCH).map(|index| Relocatable::new(Place::of(index))));
    for buffer in buffers.drain(..) {
        let retired = buffer.retire(|place| _ = black_box(place.end()));
        retired.expect("it is retired once");
    }
}

/// The time for each buffer of a batch.
fn per_buffer<K>(cycle: impl Fn(&mut Vec<K>) + Sync) -> f64 {
    let nanos = Slice::run(1, Slice::SHORT, |_, slice| {
        let mut scratch = Vec::new();
        slice.repeat(|| cycle(&mut scratch))
    });
    nanos / BATCH as f64
}

/// The table's other buffers stay, and 64 leases of them are in flight.
fn lives(buffers: usize) -> Vec<Contender> {
    let shuffled = Shuffled::new(buffers);
    let leases: Vec<_> = shuffled.leases(4).take(64).collect();
    let ours = Contender::new("Table", move || {
        black_box(&leases);
        per_buffer(|keys| insert_and_retire(&shuffled.table, keys))
    });
    vec![
        ours,
        Contender::new("Relocatable", || per_buffer(new_and_retire)),
    ]
}

pub fn rows(buffers: usize) -> Vec<Row> {
    let still = move || vec![relocate_under_still_leases(buffers, 0), gate_toe()];
    let mut rows = vec![Row::timed(
        "relocate/still",
        Target::Cost(Some(30.0)),
        still,
    )];
    for (name, nanos) in [("relocate/live", 0), ("relocate/live/1us-work", 1000)] {
        let live = move || vec![relocate_under_live_leases(buffers, nanos), gate_toe()];
        rows.push(Row::timed(name, Target::Cost(None), live));
    }
    let after_burst = move || vec![relocate_under_still_leases(buffers, 10_000), gate_toe()];
    rows.push(Row::timed(
        "relocate/after-10000-leases",
        Target::Cost(None),
        after_burst,
    ));
    for len in [4, 1000] {
        let whole = move || scan("100,000", buffers, BATCH, (100_000, len));
        // Ten times the keys in flight may cost ten times as much, and half again for cache misses.
        let (name, target) = (format!("scan/leases-of-{len}"), Target::Cost(Some(15.0)));
        rows.push(Row::timed(format!("{name}/growth"), target, move || {
            vec![whole(), scan("10,000", buffers, BATCH, (10_000, len))]
        }));
        // With a scan for each key, twice the batch would cost twice as much.
        let target = Target::Cost(Some(1.3));
        rows.push(Row::timed(format!("{name}/batch"), target, move || {
            vec![
                whole(),
                scan("128 keys", buffers, BATCH / 2, (100_000, len)),
            ]
        }));
    }
    let target = Target::Speed(1.0);
    rows.push(Row::timed("insert-retire-reap", target, move || {
        lives(buffers)
    }));
    rows
}
