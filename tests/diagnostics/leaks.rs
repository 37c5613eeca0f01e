use std::mem;

use ticktacktoe::Gate;
use ticktacktoe::diagnostics::Diagnose;
use ticktacktoe::diagnostics::Role::{Tick, Toe};

use crate::common::on_another_thread;
use crate::{at, holders, poll, waiters};

fn tack(gate: &Gate) {
    // SAFETY: each caller has forgotten a tick for it.
    unsafe { gate.tack() }
}

fn certainties(gate: &Gate) -> Vec<bool> {
    Vec::from_iter(gate.diagnose().holders().iter().map(|it| it.is_certain()))
}

#[test]
fn a_forgotten_tick_is_listed_until_its_tack() {
    let gate = &Gate::new();
    let (tick, line) = at(gate.tick());
    mem::forget(tick);
    assert_eq!(holders(gate), [(Tick, line)]);
    assert_eq!(certainties(gate), [true]);
    on_another_thread(|| tack(gate));
    assert_eq!(holders(gate), []);
}

#[test]
fn tacks_never_hide_the_oldest_holder_and_admit_their_guess() {
    let gate = &Gate::new();
    let (_stuck, line) = at(gate.tick());
    for _ in 0..1000 {
        mem::forget((gate.tick(), gate.tick()));
        tack(gate);
        tack(gate);
    }
    let (_fresh, fresh) = at(gate.tick());
    assert_eq!(holders(gate), [(Tick, line), (Tick, fresh)]);
    assert_eq!(certainties(gate), [false, true]);
}

#[test]
fn a_guard_whose_entry_a_tack_took_ends_the_one_left_behind() {
    let gate = &Gate::new();
    let (_stuck, line) = at(gate.tick());
    mem::forget(gate.tick());
    let live = gate.tick();
    tack(gate);
    assert_eq!(holders(gate).len(), 2);
    drop(live);
    assert_eq!(holders(gate), [(Tick, line)]);
}

/// Leaks each kind of entry that can be leaked, and puts a new gate at the same address.
fn leak_and_replace(gate: &mut Gate) {
    mem::forget((gate.toe(), gate.tick(), gate.tick(), gate.schedule_toe()));
    let mut future = Box::pin(gate.exclusive_async());
    assert!(poll(future.as_mut()).is_pending());
    mem::forget(future);
    *gate = Gate::new();
}

#[test]
fn a_later_gate_at_the_same_address_inherits_nothing() {
    let mut gate = Gate::new();
    leak_and_replace(&mut gate);
    assert_eq!((holders(&gate), waiters(&gate)), (vec![], vec![]));

    // Far more than the table has room for, with no listing to tidy up in between.
    for _ in 0..1000 {
        leak_and_replace(&mut gate);
    }
    let (_tick, held) = at(gate.tick());
    let (mut future, waits) = at(Box::pin(gate.exclusive_async()));
    assert!(poll(future.as_mut()).is_pending());
    assert_eq!(holders(&gate), [(Tick, held)]);
    assert_eq!(waiters(&gate), [(Toe, waits)]);
}

#[test]
fn a_gate_that_moved_counts_its_leaked_holders_as_unlisted() {
    let gate = Gate::new();
    mem::forget(gate.tick());
    let moved = Box::new(gate);
    assert_eq!(moved.diagnose().to_string(), "held: 1 not listed");
}
