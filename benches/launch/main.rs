//! `Table` against pin counts under a mutex: `cargo bench --bench launch`.
//!
//! A launch pins its operands, reads every place, and is tacked eight launches later. A row's name has
//! the table's size, the threads, and the operands: `2+2` is two that all threads have in common, and
//! two of the thread's own. Times are for one launch, over all threads.

mod load;
mod memory;
mod moves;
mod pins;
#[path = "../versus/mod.rs"]
mod versus;

use load::Load;
use pins::{OneMutex, Pins, Place};
use std::process::ExitCode;
use ticktacktoe::Table;
use versus::{CORES, Contender, Row, Slice, Target};

const SIZES: [(&str, usize); 2] = [("100k", 100_000), ("1M", 1_000_000)];

/// Common and own operands: of a kernel, and of a decode step.
const SHAPES: [(usize, usize); 4] = [(0, 4), (2, 2), (0, 1024), (64, 256)];
const SMALL_AND_LARGE: [(usize, usize); 2] = [(0, 4), (0, 1024)];

/// The part of a perfect speed-up that counts as near linear.
const NEAR_LINEAR: f64 = 0.85;

fn name(group: &str, load: Load) -> String {
    format!("{group}/{}t/{}+{}", load.threads, load.common, load.own)
}

fn row(group: &str, target: Target, load: Load) -> Row {
    Row::timed(name(group, load), target, move || load.contenders())
}

/// Two, and all the cores if those are more.
fn thread_counts() -> impl Iterator<Item = usize> {
    [2].into_iter().chain((*CORES > 2).then_some(*CORES))
}

fn launches(buffers: usize) -> Vec<Row> {
    let alone = |shape| row("launch", Target::Speed(1.2), Load::new(buffers, 1, shape));
    let mut rows = Vec::from(SMALL_AND_LARGE.map(alone));
    for threads in thread_counts() {
        let loads = SHAPES.map(|shape| Load::new(buffers, threads, shape));
        rows.extend(loads.map(|load| row("launch", Target::Speed(3.0), load)));
        rows.extend(loads.map(|mut load| {
            load.eviction_batch = Some(moves::BATCH);
            row("evict", Target::Speed(1.5), load)
        }));
        rows.extend([loads[1], loads[3]].map(speed_up));
    }
    rows
}

/// `Table` against itself on one thread.
fn speed_up(load: Load) -> Row {
    let target = Target::Speed(NEAR_LINEAR * load.threads.min(*CORES) as f64);
    Row::timed(name("speed-up", load), target, move || {
        let alone = Load { threads: 1, ..load };
        [load, alone].map(Load::contender::<Table<Place>>).into()
    })
}

/// Conditions that are chosen to take `Table`'s lead away.
fn hard_cases(buffers: usize) -> Vec<Row> {
    let all = (*CORES).max(2);
    let mut rows = Vec::new();
    let mut add = |group, threads, change: fn(&mut Load)| {
        for shape in SMALL_AND_LARGE {
            let mut load = Load::new(buffers, threads, shape);
            change(&mut load);
            rows.push(row(group, Target::None, load));
        }
    };
    add("scattered", 1, |load| load.is_scattered = true);
    add("scattered", all, |load| load.is_scattered = true);
    // The rest hardly depend on the table's size.
    if buffers == SIZES[0].1 {
        add("1us-work", all, |load| load.nanos = 1000);
        add("neighbour", all, |load| load.has_neighbour = true);
        add("crowded", 4 * all, |_| ());
        add("evict", 1, |load| load.eviction_batch = Some(moves::BATCH));
        add("evict-by-64", all, |load| load.eviction_batch = Some(64));
        add("evict-by-1", all, |load| load.eviction_batch = Some(1));
        rows.extend(SMALL_AND_LARGE.map(|shape| tack_elsewhere(Load::new(buffers, 1, shape))));
    }
    rows
}

fn tack_elsewhere(load: Load) -> Row {
    fn contender<P: Pins>(load: Load) -> Contender
    where
        for<'a> P::Launch<'a>: Send,
    {
        let plan = load.plan::<P>();
        let each = move |_, slice: &Slice| plan.hand_over(|launch| slice.repeat(launch));
        Contender::new(P::NAME, move || Slice::run(1, Slice::SHORT, &each))
    }
    Row::timed(name("tack-elsewhere", load), Target::None, move || {
        vec![contender::<Table<Place>>(load), contender::<OneMutex>(load)]
    })
}

fn main() -> ExitCode {
    let mut rows = Vec::new();
    for (size, buffers) in SIZES {
        let groups = [launches, moves::rows, memory::rows, hard_cases];
        for mut row in groups.into_iter().flat_map(|group| group(buffers)) {
            row.name = format!("{size}/{}", row.name);
            rows.push(row);
        }
    }
    versus::main(rows)
}
