//! `Mutex`, `RwLock` and `Condvar`.

use crate::harness::*;
use ticktacktoe::{Condvar, Mutex, RwLock};

#[test]
fn a_mutex_loses_no_update() {
    let add = |(lock, memory): &(Mutex<()>, Memory)| {
        let _guard = lock.lock();
        memory.write(1, memory.read(1) + 1);
        memory.read(1)
    };
    let seen = outcomes(move || race((Mutex::new(()), Memory::new()), add, add));
    assert_eq!(seen, [(1, 2), (2, 1)]);
}

#[test]
fn an_update_across_a_read_and_a_write_lock_is_lost() {
    let add = |lock: &RwLock<u32>| {
        let next = *lock.read() + 1;
        *lock.write() = next;
        next
    };
    let seen = outcomes(move || race(RwLock::new(0), add, add));
    assert_eq!(seen, [(1, 1), (1, 2), (2, 1)]);
}

#[test]
fn a_mutex_and_a_read_lock_in_opposite_orders_deadlock() {
    let forward = |(a, b): &(Mutex<()>, RwLock<()>)| drop((a.lock(), b.read()));
    let backward = |(a, b): &(Mutex<()>, RwLock<()>)| drop((b.write(), a.lock()));
    finds(DEADLOCK, || {
        check(move || _ = race(Default::default(), forward, backward))
    });
}

type Signal = (Mutex<bool>, Condvar);

fn signal((is_ready, changed): &Signal) {
    *is_ready.lock() = true;
    changed.notify_one();
}

#[test]
fn a_wait_under_the_lock_is_woken() {
    let wait = |(is_ready, changed): &Signal| changed.wait_while(&mut is_ready.lock(), |it| !*it);
    check(move || _ = race(Signal::default(), wait, signal));
}

#[test]
fn a_wait_that_tests_outside_the_lock_sleeps_for_ever() {
    let wait = |(is_ready, changed): &Signal| {
        if !*is_ready.lock() {
            changed.wait(&mut is_ready.lock());
        }
    };
    finds(DEADLOCK, || {
        check(move || _ = race(Signal::default(), wait, signal))
    });
}
