//! What one thread pays to take and release an idle lock: `cargo bench --bench uncontended`.
//!
//! These are absolute costs, each measured on its own. For ratios between locks, use the
//! `uncontended` rows of `cargo bench --bench contention`, which are paired in time.

mod locks;

use std::hint::black_box;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, criterion_group, criterion_main};
use crossbeam_utils::CachePadded;
use locks::*;
use ticktacktoe::Gate;

type Group<'a> = BenchmarkGroup<'a, WallTime>;

/// Times `cycle` on a lock that has a cache line to itself and that the optimiser cannot see.
fn time<L: Default>(group: &mut Group, name: &str, cycle: impl Fn(&L)) {
    let lock = CachePadded::new(L::default());
    group.bench_function(name, |bencher| {
        let lock = black_box(&*lock);
        bencher.iter(|| cycle(lock));
    });
}

fn both_modes<L: Lock>(criterion: &mut Criterion) {
    let group = &mut criterion.benchmark_group(L::NAME);
    time(group, "tick", |lock: &L| drop(lock.shared()));
    time(group, "toe", |lock: &L| drop(lock.sole()));
}

fn nested<L: Lock>(criterion: &mut Criterion) {
    let lock = CachePadded::new(L::default());
    let lock = black_box(&*lock);
    let _outer = lock.sole();
    criterion
        .benchmark_group(L::NAME)
        .bench_function("nested toe", |bencher| bencher.iter(|| drop(lock.sole())));
}

fn futures<L: AsyncLock>(criterion: &mut Criterion) {
    let group = &mut criterion.benchmark_group(L::NAME);
    time(group, "async tick", |lock: &L| drop(at_once(lock.shared())));
    time(group, "async toe", |lock: &L| drop(at_once(lock.sole())));
}

fn all(criterion: &mut Criterion) {
    both_modes::<Floor>(criterion);
    both_modes::<Gate>(criterion);
    both_modes::<Unowned>(criterion);
    #[cfg(feature = "biased")]
    both_modes::<ticktacktoe::BiasedGate>(criterion);
    both_modes::<StdMutex>(criterion);
    both_modes::<StdRwLock>(criterion);
    both_modes::<ParkingMutex>(criterion);
    both_modes::<ParkingRwLock>(criterion);
    both_modes::<ParkingReentrant>(criterion);
    both_modes::<OldParkingMutex>(criterion);
    both_modes::<OldParkingRwLock>(criterion);
    both_modes::<OldParkingReentrant>(criterion);
    both_modes::<UsyncRwLock>(criterion);
    both_modes::<ShardedLock>(criterion);

    nested::<Gate>(criterion);
    nested::<ParkingReentrant>(criterion);
    nested::<OldParkingReentrant>(criterion);

    futures::<Gate>(criterion);
    futures::<TokioRwLock>(criterion);
    futures::<AsyncRwLock>(criterion);
}

criterion_group! {
    name = benches;
    // A cycle takes nanoseconds, so 300 ms holds tens of millions of them.
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(300))
        .sample_size(30)
        .nresamples(10_000);
    targets = all
}
criterion_main!(benches);
