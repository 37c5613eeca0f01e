//! Leases that pass waiting moves.

use crate::support::*;
use crate::{assert_all_idle, refusal, table_of};
use std::thread;
use ticktacktoe::Refused;

#[test]
fn it_passes_every_move_that_waits_and_they_all_finish_later() {
    watched(|| {
        let (table, keys @ [a, b]) = table_of();
        let stream = table.lease(&[b]).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut moving = table.relocate(&keys).unwrap();
                    moving.commit(0, moving.place(0) + 10);
                });
            }
            // Nobody leases `a`, but a move has its word while it waits for `b`.
            for wanted in [&[a][..], &[b], &keys] {
                wait_until("a move waits", || table.try_lease(wanted).is_err());
                assert_eq!(table.lease_passing(wanted).unwrap().len(), wanted.len());
                assert_eq!(table.peek(a), Some(0));
            }
            drop(stream);
        });
        assert_eq!(table.peek(a), Some(30));
        assert_all_idle(&table, &keys);
    });
}

#[test]
fn it_waits_for_a_move_that_is_under_way_and_leaves_other_moves_alone() {
    watched(|| {
        let (table, keys @ [a, b, c]) = table_of();
        let (mut moving, stream) = (table.relocate(&[a]).unwrap(), table.lease(&[b, c]).unwrap());
        let mut in_the_way = Task::queued(table.relocate_async(&keys[1..2]));
        let elsewhere = Task::queued(table.relocate_async(&keys[2..]));
        thread::scope(|scope| {
            let launch = scope.spawn(|| *table.lease_passing(&[a, b]).unwrap().place(0));
            wait_until("the move is called off", || in_the_way.is_woken());
            assert!(in_the_way.poll().is_none() && table.try_lease(&[b]).is_ok());
            assert!(!elsewhere.is_woken());
            drop(stream);
            drop(elsewhere.finish().unwrap());
            moving.commit(0, 9);
            drop(moving);
            assert_eq!(launch.join().unwrap(), 9);
        });
        assert!(in_the_way.finish().is_ok());
        assert_all_idle(&table, &keys);
    });
}

#[test]
fn a_move_that_stands_aside_still_times_out_and_hears_of_a_retirement() {
    watched(|| {
        let (table, keys @ [a, b]) = table_of();
        let (moving, _stream) = (table.relocate(&[a]).unwrap(), table.lease(&[b]).unwrap());
        let mut mover = Task::queued(table.relocate_async(&keys[1..]));
        thread::scope(|scope| {
            let launch = scope.spawn(|| refusal(table.lease_passing(&keys)));
            wait_until("the move is called off", || mover.is_woken());
            assert!(mover.poll().is_none());
            // Woken by every end, it would never get to its deadline on a busy table.
            table.lease(&[b]).unwrap().tack();
            table.notify_watchers();
            assert!(!mover.is_woken());
            let timed = table.try_relocate_for(&[b], BRIEF);
            assert_eq!(refusal(timed), (0, Refused::TimedOut));
            table.retire(b).unwrap();
            assert_eq!(launch.join().unwrap(), (1, Refused::Retired));
        });
        assert_eq!(refusal(mover.finish()), (0, Refused::Retired));
        drop(moving);
    });
}
