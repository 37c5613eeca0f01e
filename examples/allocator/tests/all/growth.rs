//! How the work of finding room grows, counted in steps.

use std::thread;

use allocator::device::Kind;
use allocator::{Allocator, Buffer, Policy};

use crate::support::*;

/// Fills an arena with `count` buffers of 64 bytes, whose ages have nothing to do with their
/// addresses, and replaces them by buffers of 1 KiB. Gives the lookups for each of those.
fn lookups_per_request(count: u64, busy_one_in: Option<usize>) -> u64 {
    // Trying a slide first adds a cost that is capped, but that small arenas seldom pay.
    let policy = Policy {
        compact: false,
        ..spilling()
    };
    let allocator = Allocator::new(Kind::None.open(count * 64, 1024, 0).unwrap(), policy);
    let allocate = |size| allocator.allocate(bytes(size)).unwrap();
    let mut small: Vec<_> = (0..count).map(|_| allocate(64)).collect();
    fastrand::Rng::with_seed(count).shuffle(&mut small);
    for buffer in small.chunks(1) {
        drop(allocator.lease(buffer).unwrap());
    }
    let busy = &small[..busy_one_in.map_or(0, |it| small.len() / it)];
    let lease = allocator.lease(busy).unwrap();

    let before = allocator.effort().lookups;
    (0..count / 16).for_each(|_| _ = allocate(1024));
    assert!(busy.iter().all(|it| it.peek_offset().is_some()));
    drop(lease);
    (allocator.effort().lookups - before) / (count / 16)
}

#[test]
fn an_eviction_takes_as_few_lookups_in_a_large_arena_as_in_a_small_one() {
    for busy_one_in in [None, Some(50)] {
        let [small, large] = [1000, 16_000].map(|it| lookups_per_request(it, busy_one_in));
        assert!(large <= 2 * small, "{small} and {large}");
    }
}

#[test]
fn a_run_grows_towards_its_colder_side_and_around_no_busy_buffer() {
    let rig = Rig::new(1000, spilling());
    let all: Vec<_> = (0..1000)
        .map(|_| rig.allocator.allocate(bytes(1)).unwrap())
        .collect();
    let touch = |buffer: &Buffer| drop(rig.lease(&[buffer]));
    // The coldest touch nowhere, but for one pair at 500. Below that it is cooler than above.
    let is_cold =
        |index: usize| index == 501 || (index.is_multiple_of(10) && (400..=700).contains(&index));
    (0..1000)
        .filter(|&it| !is_cold(it))
        .for_each(|it| touch(&all[it]));
    let _lease = rig.lease(&[&all[495]]);

    let new = rig.allocator.allocate(bytes(8)).unwrap();
    assert_eq!(new.peek_offset(), Some(496));
    assert_eq!(rig.allocator.stats().spills, 8);
}

fn free_one_and_wait(allocator: &Allocator, buffer: &Buffer, waiting: usize) {
    allocator.free(buffer).unwrap();
    wait_until("one request is served", || {
        allocator.waiting_requests() == waiting
    });
}

#[test]
fn a_turn_wakes_one_request_and_not_the_whole_queue() {
    const REQUESTS: usize = 64;
    let Rig { allocator, .. } = &Rig::new(REQUESTS as u64 + 1, Policy::default());
    let allocate = || allocator.allocate(bytes(1)).unwrap();
    let residents: Vec<_> = (0..REQUESTS).map(|_| allocate()).collect();
    // While a freed buffer is still in use, requests wait for it instead of failing.
    let freed = [allocate()];
    let _lease = allocator.lease(&freed).unwrap();
    allocator.free(&freed[0]).unwrap();

    thread::scope(|scope| {
        (0..REQUESTS).for_each(|_| _ = scope.spawn(allocate));
        wait_until("all queue", || allocator.waiting_requests() == REQUESTS);
        for (served, buffer) in (1..).zip(&residents) {
            free_one_and_wait(allocator, buffer, REQUESTS - served);
        }
    });
    // Each wakes for its turn, for the claims that the one before it settles, and for its bytes.
    let effort = allocator.effort();
    assert_eq!(effort.queued, REQUESTS as u64);
    assert!(
        (1..=5 * effort.queued).contains(&effort.wake_ups),
        "{effort:?}"
    );
}
