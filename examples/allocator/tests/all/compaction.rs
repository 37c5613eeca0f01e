//! Moving and freeing, in arenas laid out by hand.

use std::thread;
use std::time::Duration;

use allocator::{Error, Layout, Locking, OutOfMemory, Policy};

use crate::support::*;

/// For tests in which a wait is meant to run out.
fn impatient() -> Policy {
    Policy {
        patience: Duration::from_millis(20),
        ..Policy::default()
    }
}

#[test]
fn a_hole_that_fits_needs_no_move() {
    let rig = Rig::new(100, Policy::default());
    let [_, _] = rig.lay_out(&[-30, 10, -20, 40]);
    assert_eq!(rig.allocate(20).unwrap().peek_offset(), Some(40));
    assert_eq!(rig.allocator.stats().moves, 0);
}

#[test]
fn idle_buffers_move_although_a_busy_one_would_be_cheaper() {
    let rig = Rig::new(100, Policy::default());
    let [busy, idle] = rig.lay_out(&[-10, 20, -10, 50, -10]);
    let lease = rig.lease(&[&busy]);
    let new = rig.allocate(20).unwrap();
    assert_eq!(
        [&busy, &idle, &new].map(|it| it.peek_offset()),
        [10, 30, 80].map(Some)
    );
    rig.run(lease);
    rig.assert_intact(&[&busy, &idle, &new]);
}

#[test]
fn an_idle_buffer_jumps_over_a_busy_one() {
    let rig = Rig::new(40, Policy::default());
    let [busy, idle] = rig.lay_out(&[-10, 10, 10, -10]);
    let lease = rig.lease(&[&busy]);
    let new = rig.allocate(20).unwrap();
    assert_eq!(
        [&idle, &busy, &new].map(|it| it.peek_offset()),
        [0, 10, 20].map(Some)
    );
    rig.run(lease);
    rig.assert_intact(&[&busy, &idle, &new]);
}

#[test]
fn idle_buffers_are_found_far_from_the_largest_holes() {
    let rig = Rig::new(195, Policy::default());
    let large_holes = [-9, 20].repeat(5);
    let [a, b, c, d, e, idle] = rig.lay_out(&[&large_holes[..], &[-5, 40, -5]].concat());
    let lease = rig.lease(&[&a, &b, &c, &d, &e]);
    assert_eq!(rig.allocate(10).unwrap().peek_offset(), Some(185));
    rig.run(lease);
    rig.assert_intact(&[&idle]);
}

#[test]
fn a_busy_buffer_moves_once_its_launch_has_ended() {
    let rig = Rig::new(50, Policy::default());
    let [busy] = rig.lay_out(&[-10, 30, -10]);
    let lease = rig.lease(&[&busy]);
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(20).unwrap());
        wait_until("the holes are claimed", || rig.allocator.free_bytes() == 0);
        rig.run_kernel(&operands(&lease));
        assert_eq!(busy.peek_offset(), Some(10));
        drop(lease);
        rig.assert_intact(&[&new.join().unwrap(), &busy]);
    });
    assert_eq!(busy.peek_offset(), Some(0));
}

#[test]
fn a_buffer_that_stays_busy_gives_out_of_memory_and_loses_nothing() {
    let rig = Rig::new(55, impatient());
    let [busy] = rig.lay_out(&[-10, 30, -15]);
    let lease = rig.lease(&[&busy]);
    let expected = OutOfMemory {
        requested: 20,
        capacity: 55,
        free: 25,
        busy: 30,
        largest_hole: 15,
    };
    assert_eq!(out_of_memory(rig.allocate(20)), expected);
    rig.run(lease);
    rig.assert_intact(&[&rig.allocate(25).unwrap(), &busy]);
}

#[test]
fn without_compaction_scattered_bytes_are_no_use() {
    let policy = Policy {
        compact: false,
        ..Policy::default()
    };
    let rig = Rig::new(55, policy);
    let [_] = rig.lay_out(&[-10, 30, -15]);
    let expected = OutOfMemory {
        requested: 20,
        capacity: 55,
        free: 25,
        busy: 0,
        largest_hole: 15,
    };
    assert_eq!(out_of_memory(rig.allocate(20)), expected);
}

#[test]
fn freeing_does_not_wait_and_the_bytes_return_after_the_launch() {
    let rig = Rig::new(10, Policy::default());
    let [buffer] = rig.lay_out(&[10]);
    let lease = rig.lease(&[&buffer]);
    rig.allocator.free(&buffer).unwrap();
    assert_eq!(rig.allocator.free_bytes(), 0);
    assert_eq!(rig.allocator.free(&buffer), Err(Error::Freed));
    assert_eq!(rig.allocator.lease(&[buffer]).unwrap_err(), Error::Freed);

    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(10).unwrap());
        wait_until("the request queues", || {
            rig.allocator.waiting_requests() == 1
        });
        rig.run(lease);
        rig.assert_intact(&[&new.join().unwrap()]);
    });
}

#[test]
fn a_buffer_freed_inside_a_plan_is_not_overwritten_under_its_kernel() {
    let rig = Rig::new(80, Policy::default());
    let [first, freed] = rig.lay_out(&[-10, 30, 30, -10]);
    let (blocker, lease) = (rig.lease(&[&first]), rig.lease(&[&freed]));
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(20).unwrap());
        wait_until("the holes are claimed", || rig.allocator.free_bytes() == 0);
        rig.allocator.free(&freed).unwrap();
        rig.run(blocker);
        wait_until("the first has moved", || first.peek_offset() == Some(0));
        rig.run_kernel(&operands(&lease));
        assert!(!new.is_finished());
        drop(lease);
        rig.assert_intact(&[&new.join().unwrap(), &first]);
    });
    assert_eq!(rig.allocator.free_bytes(), 30);
}

#[test]
fn bytes_lost_in_padding_are_recovered_while_a_launch_waits() {
    let (breakpoint, device) = Breakpoint::in_first("write", 128);
    let rig = Rig::on(device, Policy::default());
    let odd = rig.allocate(1).unwrap();
    let even = rig
        .allocator
        .allocate(Layout::new(64, 32).unwrap())
        .unwrap();
    rig.run(rig.lease(&[&even]));
    thread::scope(|scope| {
        // 31 bytes are free below `even` and 32 above it, and sliding cannot join them.
        let new = scope.spawn(|| rig.allocate(63).unwrap());
        breakpoint.wait();
        // `odd` is passing through the host. It comes back by itself, to an arena with no room.
        scope.spawn(|| rig.run(rig.lease(&[&odd])));
        wait_until("the launch queues", || {
            rig.allocator.waiting_requests() == 1
        });
        drop(breakpoint);
        rig.assert_intact(&[&new.join().unwrap(), &odd, &even]);
    });
    assert_eq!(even.peek_offset(), Some(0));
}

#[test]
fn a_slide_claims_the_buffers_that_it_takes_from_above_the_room() {
    let rig = Rig::new(34, Policy::default());
    let [low, busy, high] = rig.lay_out(&[1, -30, 1, 1, -1]);
    let lease = rig.lease(&[&busy]);
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocator.allocate(Layout::new(16, 16).unwrap()));
        wait_until("the hole is claimed", || rig.allocator.free_bytes() == 1);
        rig.run(lease);
        assert_eq!(new.join().unwrap().unwrap().peek_offset(), Some(16));
    });
    rig.assert_intact(&[&low, &busy, &high]);
}

#[test]
fn launches_on_one_buffer_take_turns() {
    let rig = Rig::new(20, impatient());
    let [shared, other] = rig.lay_out(&[10, 10]);
    let first = rig.lease(&[&shared, &shared]);
    assert_eq!(first.buffers().len(), 1);
    assert_eq!(first.buffers()[0].earlier_launches, 1);
    // The second of these must not overtake `first` just because the one between gave up.
    for _ in 0..2 {
        let second = rig.allocator.lease(std::slice::from_ref(&shared));
        assert!(matches!(second, Err(Error::Stalled(_))));
    }
    rig.assert_intact(&[&other]);
}

#[test]
fn other_buffers_launch_allocate_move_and_free_during_a_copy() {
    let (breakpoint, device) = Breakpoint::in_first("copy", 240);
    let rig = Rig::on(device, Policy::default());
    let [moved, wall, other] = rig.lay_out(&[-30, 40, -30, 100, -5, 30, -5]);
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(60).unwrap());
        breakpoint.wait();
        let small = rig.allocate(10).unwrap();
        rig.assert_intact(&[&wall, &other, &small]);
        rig.allocator.free(&small).unwrap();
        assert_eq!(
            (moved.peek_offset(), other.peek_offset()),
            (Some(30), Some(200))
        );
        drop(breakpoint);
        rig.assert_intact(&[&new.join().unwrap(), &moved]);
    });
}

#[test]
fn the_arena_lock_stops_every_launch_during_a_copy() {
    let (breakpoint, device) = Breakpoint::in_first("copy", 200);
    let rig = Rig::on(
        device,
        Policy {
            locking: Locking::Arena,
            ..impatient()
        },
    );
    let [moved, other] = rig.lay_out(&[-30, 40, -30, 100]);
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(60).unwrap());
        breakpoint.wait();
        let lease = rig.allocator.lease(std::slice::from_ref(&other));
        assert!(matches!(lease, Err(Error::Stalled(_))));
        drop(breakpoint);
        rig.assert_intact(&[&new.join().unwrap(), &moved, &other]);
    });
}

#[test]
fn another_allocators_buffer_is_refused() {
    let [ours, theirs] = [(); 2].map(|()| Rig::new(10, Policy::default()));
    let (own, foreign) = (ours.allocate(10).unwrap(), theirs.allocate(10).unwrap());
    assert_eq!(ours.allocator.free(&foreign), Err(Error::Foreign));
    let both = [own.clone(), foreign.clone()];
    assert_eq!(ours.allocator.lease(&both).err(), Some(Error::Foreign));
    ours.assert_intact(&[&own]);
    theirs.assert_intact(&[&foreign]);
}
