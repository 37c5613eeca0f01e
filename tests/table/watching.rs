//! Waiting for room.

use crate::support::*;
use crate::table_of;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use ticktacktoe::{Key, Refused, Table};

/// Checks that a watch hears of `end`, whether it was asleep or had yet to wait, and only once.
#[track_caller]
fn assert_is_heard<H>(hold: impl Fn(&Table<usize>, Key) -> H, end: impl Fn(&Table<usize>, H)) {
    for (is_held_first, is_asleep) in [(true, true), (true, false), (false, true), (false, false)] {
        let (table, [key]) = table_of();
        let held = is_held_first.then(|| hold(&table, key));
        let mut watch = table.watch();
        let held = held.unwrap_or_else(|| hold(&table, key));
        assert_eq!(watch.wait_for(Duration::ZERO), Err(Refused::TimedOut));
        if is_asleep {
            let sleeper = Task::queued(watch.wait_async());
            end(&table, held);
            sleeper.finish();
        } else {
            end(&table, held);
            assert_eq!(watch.wait_for(Duration::ZERO), Ok(()));
        }
        assert_eq!(watch.wait_for(Duration::ZERO), Err(Refused::TimedOut));
    }
}

#[test]
fn every_kind_of_end_is_heard() {
    let relocate = |table: &Table<usize>, key| table.relocate(&[key]).unwrap();
    assert_is_heard(|table, key| table.lease(&[key]), |_, lease| drop(lease));
    assert_is_heard(relocate, |_, moving| drop(moving));
    assert_is_heard(relocate, |_, mut moving| {
        moving.release(0);
        std::mem::forget(moving);
    });
    assert_is_heard(|_, key| key, |table, key| table.retire(key).unwrap());
    assert_is_heard(|_, _| (), |table, ()| table.notify_watchers());
}

#[test]
fn a_watcher_that_polls_busy_buffers_does_not_wake_itself() {
    let (table, keys @ [leased, moved]) = table_of();
    let _held = (table.lease(&[leased]), table.relocate(&[moved]));
    let mut watch = table.watch();
    assert!(table.relocate_idle(&keys).is_empty() && table.reap().is_empty());
    assert!(table.try_relocate(&keys).is_err() && table.try_lease(&keys).is_err());
    assert_eq!(table.busy(&keys), [true, true]);
    let deadline = Instant::now() + BRIEF;
    assert_eq!(watch.wait_until(deadline), Err(Refused::TimedOut));
    assert!(Instant::now() >= deadline);
}

#[test]
fn the_tick_of_a_lease_that_is_refused_again_is_heard_to_end() {
    let (table, keys @ [first, second]) = table_of();
    let mut moving = table.relocate(&keys).unwrap();
    let mut launch = Task::queued(table.lease_async(&keys));
    let (mut early, late) = (table.watch(), Arc::new(Mutex::new(table.watch())));
    moving.release(0);
    early.wait();

    // This waker acts as a watcher that wakes at the withdrawal, and finds the buffer busy.
    let watch = Arc::clone(&late);
    let waker = waker_that(move || watch.lock().unwrap().wait());
    let mut sleeper = Task::new(early.wait_async());
    assert!(sleeper.poll_with(&waker).is_none());
    assert!(launch.poll().is_none());
    assert_eq!(table.busy(&[first, second]), [false, true]);
    assert_eq!(late.lock().unwrap().wait_for(Duration::ZERO), Ok(()));
}

#[test]
fn a_cancelled_wait_misses_nothing() {
    let (table, keys @ [_]) = table_of();
    let (lease, mut watch) = (table.lease(&keys), table.watch());
    let sleeper = Task::queued(watch.wait_async());
    drop((lease, sleeper));
    assert_eq!(watch.wait_for(Duration::ZERO), Ok(()));
}

#[test]
fn a_tack_just_before_the_sleep_is_not_missed() {
    watched(|| {
        let (table, keys @ [_]) = table_of();
        let (send, leases) = std::sync::mpsc::channel();
        let mut rng = fastrand::Rng::with_seed(1);
        race(
            2000,
            |start| {
                send.send(table.lease(&keys).unwrap()).unwrap();
                start();
                let mut watch = table.watch();
                while table.relocate_idle(&keys).is_empty() {
                    watch.wait();
                }
            },
            move || {
                let _lease = leases.recv().unwrap();
                dawdle(&mut rng);
            },
        );
    });
}
