//! Spilling to the host and back, in arenas laid out by hand.

use std::thread;

use allocator::{Buffer, Error};

use crate::support::*;

fn resident<const N: usize>(buffers: [&Buffer; N]) -> [bool; N] {
    buffers.map(|buffer| buffer.peek_offset().is_some())
}

#[test]
fn the_coldest_idle_buffer_goes_first() {
    let rig = Rig::new(40, spilling());
    let [busy, warm, cold, young] = rig.lay_out(&[10; 4]);
    let lease = rig.lease(&[&busy]);
    for buffer in [&cold, &young, &warm] {
        rig.run(rig.lease(&[buffer]));
    }
    let new = rig.allocate(10).unwrap();
    assert_eq!(
        resident([&busy, &warm, &cold, &young]),
        [true, true, false, true]
    );
    assert_eq!(rig.allocator.stats().spilled_bytes, 10);
    rig.run(lease);
    rig.assert_intact(&[&busy, &warm, &cold, &young, &new]);
}

#[test]
fn a_cold_buffer_stays_if_its_bytes_would_not_help() {
    let rig = Rig::new(40, spilling());
    let [coldest, warm, left, right] = rig.lay_out(&[10; 4]);
    rig.run(rig.lease(&[&warm]));
    rig.allocate(20).unwrap();
    assert_eq!(
        resident([&coldest, &warm, &left, &right]),
        [true, true, false, false]
    );
}

#[test]
fn a_cheap_move_comes_before_an_eviction() {
    let rig = Rig::new(50, spilling());
    let [buffer] = rig.lay_out(&[-10, 30, -10]);
    rig.allocate(20).unwrap();
    assert_eq!(buffer.peek_offset(), Some(0));
}

#[test]
fn when_all_are_busy_it_waits_for_the_oldest_launch() {
    let rig = Rig::new(21, spilling());
    let [newer, older] = rig.lay_out(&[10, 10]);
    let (first, second) = (rig.lease(&[&older]), rig.lease(&[&newer]));
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(11).unwrap());
        wait_until("the hole is claimed", || rig.allocator.free_bytes() == 0);
        rig.run(first);
        new.join().unwrap();
    });
    assert_eq!(resident([&newer, &older]), [true, false]);
    rig.run(second);
    rig.assert_intact(&[&newer, &older]);
}

#[test]
fn two_sets_of_six_tenths_of_the_arena_take_turns() {
    let rig = Rig::new(1000, spilling());
    let sets = [(); 2].map(|()| [(); 3].map(|()| rig.allocate(200).unwrap()));
    let both_ready = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        for set in &sets {
            scope.spawn(|| {
                both_ready.wait();
                (0..100).for_each(|_| rig.run(rig.lease(&set.each_ref())));
            });
        }
    });
    rig.assert_intact(&sets.iter().flatten().collect::<Vec<_>>());
    assert!(rig.allocator.stats().spills > 1);
}

#[test]
fn a_set_whose_own_member_splits_the_arena_still_loads() {
    let rig = Rig::new(100, spilling());
    let large = rig.allocate(80).unwrap();
    let [middle] = rig.lay_out(&[-40, 20, -40]);
    assert_eq!(
        (large.peek_offset(), middle.peek_offset()),
        (None, Some(40))
    );
    rig.run(rig.lease(&[&large, &middle]));
    rig.assert_intact(&[&large, &middle]);
}

#[test]
fn a_launch_that_waits_for_room_holds_nothing() {
    let rig = Rig::new(100, spilling());
    let [spilled, resident, freed] = rig.lay_out(&[60, 40, 60]);
    let lease = rig.lease(&[&freed]);
    rig.allocator.free(&freed).unwrap();
    thread::scope(|scope| {
        let launch = scope.spawn(|| rig.allocator.lease(&[spilled, resident.clone()]));
        wait_until("the launch queues", || {
            rig.allocator.waiting_requests() == 1
        });
        // A tick left on it would hold back its clean-up.
        rig.allocator.free(&resident).unwrap();
        assert_eq!(rig.allocator.free_bytes(), 40);
        rig.run(lease);
        assert_eq!(launch.join().unwrap().unwrap_err(), Error::Freed);
    });
    assert_eq!(rig.allocator.free_bytes(), 100);
}

#[test]
fn requests_get_room_oldest_first() {
    let rig = Rig::new(100, spilling());
    let [freed] = rig.lay_out(&[-10, 90]);
    let lease = rig.lease(&[&freed]);
    rig.allocator.free(&freed).unwrap();
    thread::scope(|scope| {
        let large = scope.spawn(|| rig.allocate(90).unwrap());
        wait_until("one queues", || rig.allocator.waiting_requests() == 1);
        // This would fit the hole at once.
        let small = scope.spawn(|| rig.allocate(10).unwrap());
        wait_until("both queue", || rig.allocator.waiting_requests() == 2);
        rig.run(lease);
        assert_eq!(large.join().unwrap().peek_offset(), Some(0));
        assert_eq!(small.join().unwrap().peek_offset(), Some(90));
    });
}

#[test]
fn a_set_larger_than_the_arena_fails_before_anything_moves() {
    let rig = Rig::new(100, spilling());
    let buffers: [_; 2] = rig.lay_out(&[60, 60]);
    let before = rig.allocator.stats();
    assert_eq!(out_of_memory(rig.allocator.lease(&buffers)).requested, 120);
    assert_eq!(out_of_memory(rig.allocate(101)).requested, 101);
    assert_eq!(rig.allocator.stats(), before);
}

#[test]
fn other_buffers_are_evicted_and_launched_during_an_eviction() {
    let (breakpoint, device) = Breakpoint::in_first("read", 30);
    let rig = Rig::on(device, spilling());
    let [first, second, third] = rig.lay_out(&[10; 3]);
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(10).unwrap());
        breakpoint.wait();
        rig.assert_intact(&[&rig.allocate(10).unwrap(), &third, &second]);
        assert_eq!(first.peek_offset(), Some(0));
        drop(breakpoint);
        rig.assert_intact(&[&new.join().unwrap(), &first]);
    });
}

#[test]
fn a_spilled_buffer_can_be_freed() {
    let rig = Rig::new(10, spilling());
    let [spilled, resident] = rig.lay_out(&[10, 10]);
    rig.allocator.free(&spilled).unwrap();
    rig.allocator.drain().unwrap();
    assert_eq!(rig.allocator.free_bytes(), 0);
    rig.assert_intact(&[&resident]);
}
