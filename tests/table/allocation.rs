//! Which calls allocate.

use crate::counting::{ALLOCATIONS, FREES};
use crate::support::*;
use crate::table_of;
use std::collections::VecDeque;
use ticktacktoe::Table;

fn allocations_in(body: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    body();
    ALLOCATIONS.get() - before
}

#[test]
fn warm_leases_clones_and_extensions_allocate_nothing() {
    let table = Table::new();
    let keys = Vec::from_iter((0..1024).map(|place| table.insert(place)));
    let mut in_flight = VecDeque::with_capacity(17);
    let mut launches = || {
        for _ in 0..100 {
            let mut lease = table.lease(&keys[1..]).unwrap();
            lease.try_extend(&keys[..1]).unwrap();
            in_flight.extend([lease.clone(), lease]);
            in_flight.drain(..in_flight.len().saturating_sub(8));
        }
    };
    assert_ne!(allocations_in(&mut launches), 0);
    assert_eq!(allocations_in(&mut launches), 0);
}

#[test]
fn a_tack_on_another_thread_allocates_nothing_on_either() {
    let (table, keys @ [_, _, _, _]) = table_of();
    for round in 0..10 {
        let mut leases = Vec::with_capacity(8);
        let leasing = allocations_in(|| leases.extend((0..8).map(|_| table.lease(&keys))));
        // The first round makes the records, and a second lap may find that it wants more.
        assert!(leasing == 0 || round < 2, "{leasing} in round {round}");
        assert_eq!(on_another_thread(|| allocations_in(|| leases.clear())), 0);
    }
}

#[test]
fn a_tack_that_wakes_a_move_and_a_watch_allocates_nothing() {
    let (table, keys @ [_]) = table_of();
    let (lease, mut watch) = (table.lease(&keys), table.watch());
    let mover = Task::queued(table.relocate_async(&keys));
    let watcher = Task::queued(watch.wait_async());
    assert_eq!(allocations_in(|| drop(lease)), 0);
    watcher.finish();
    let mut moving = mover.finish().unwrap();
    let rest = || {
        moving.commit(0, 9);
        assert!(table.contains(keys[0]) && table.peek(keys[0]) == Some(9));
        drop((table.watch(), moving));
    };
    assert_eq!(allocations_in(rest), 0);
}

#[test]
fn slots_are_used_again() {
    let table = Table::new();
    for round in 0..100 {
        let keys = [(); 100].map(|()| table.insert(round));
        assert!(keys.iter().all(|key| (key.to_bits() as u32) < 100));
        keys.iter().for_each(|&key| table.retire(key).unwrap());
        assert_eq!(table.reap().len(), 100);
    }
}

#[test]
fn a_dropped_table_frees_all_that_it_allocated() {
    let life = || {
        let (table, keys) = table_of::<3000>();
        drop(Vec::from_iter((0..100).map(|_| table.lease(&keys))));
    };
    // The thread's own state stays.
    life();
    let frees = FREES.get();
    assert_eq!(allocations_in(life), FREES.get() - frees);
}
