//! Sets of two gates. Sets of `Relocatable`s are with `retirement`.

use super::buffer::{Buffer, if_entered, under};
use super::table::{self, Fixture, Operation};
use crate::mode::Mode::{Tick, Toe};
use crate::model;
use crate::runner::{Scenario, Suite};
use crate::set::Set;
use crate::sys::LONG;

/// In an array, so that their order by address is the same in every execution.
#[derive(Default)]
struct Two([Buffer; 2]);

impl Fixture for Two {
    fn check(&self) {
        self.0.iter().for_each(Buffer::assert_idle);
    }
}

type Row = Operation<Two>;

static SETS: &[Row] = &[
    Row::new("tick_both", |Two([a, b]), _| {
        let set = Set::ticks([&a.gate, &b.gate]).acquire();
        under(set.unwrap(), || (a.data.read(), b.data.read()));
    })
    .waits(Tick),
    Row::new("mix_in_reverse", |Two([a, b]), _| {
        let set = Set::ticks([&b.gate, &a.gate]).toe(&b.gate).acquire();
        under(set.unwrap(), || (a.data.read(), b.data.write()));
    })
    .waits(Toe),
    Row::new("try_toe_both", |Two([a, b]), _| {
        let set = Set::toes([&b.gate, &a.gate]).try_acquire();
        if_entered(set.ok(), || (a.data.write(), b.data.write()));
    })
    .tries(Toe),
    Row::new("timed_mix", |Two([a, b]), _| {
        let set = Set::new().tick(&a.gate).toe(&b.gate).try_acquire_for(LONG);
        if_entered(set.ok(), || (a.data.read(), b.data.write()));
    })
    .waits(Toe),
    Row::new("downgrade_and_split", |Two([a, b]), _| {
        let set = Set::new().tick(&b.gate).toe(&a.gate).acquire().unwrap();
        let written = a.data.write();
        let mut guards = set.downgrade().split();
        under(guards.remove(0), || b.data.read());
        assert_eq!(a.data.read(), written, "a gap");
    })
    .waits(Toe),
    Row::new("toe_on_second", |Two([_, b]), _| {
        under(b.gate.exclusive(), || b.data.write());
    }),
];

pub(super) fn suite() -> Suite {
    let mut all: Vec<_> = table::pairs(SETS).map(|pair| pair.bound(3)).collect();
    all.extend([
        Scenario::new("ticks in opposite orders", || opposite_orders(true)).sampled(1000),
        Scenario::new("the same, one by one", || opposite_orders(false))
            .sampled(1000)
            .fails_with("deadlock"),
    ]);
    Suite::new("sets", all)
}

/// wgpu #5279: two threads only tick, and a toe waits on each gate.
fn opposite_orders(uses_sets: bool) {
    let two = Two::default();
    let [a, b] = &two.0;
    model::scope(|scope| {
        for (first, second) in [(a, b), (b, a)] {
            let (gates, read) = ([&first.gate, &second.gate], || {
                a.data.read() + b.data.read()
            });
            scope.spawn(move || match uses_sets {
                true => under(Set::ticks(gates).acquire().unwrap(), read),
                false => under(gates.map(|gate| gate.tick()), read),
            });
            scope.spawn(|| under(first.gate.exclusive(), || first.data.write()));
        }
    });
    two.check();
}
