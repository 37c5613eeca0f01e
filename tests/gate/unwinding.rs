//! Guards release on unwind, and nothing is poisoned.

use crate::support::*;
use std::panic::resume_unwind;
use std::thread;

/// Unwinds through `guards`.
fn panic_holding<G>(guards: G) {
    panic_message(|| {
        let _guards = guards;
        resume_unwind(Box::new("on purpose"))
    });
}

#[test]
fn an_unwinding_holder_lets_the_waiter_in() {
    with_gate(|gate| {
        for (held, wanted) in Way::conflicts() {
            let holder = held.take(gate);
            let waiter = Visitor::parked(gate, wanted);
            panic_holding(holder);
            waiter.leave();
        }
    });
}

#[test]
fn unwinding_releases_nested_guards_and_the_schedule() {
    with_gate(|gate| {
        let guards = (gate.toe(), gate.schedule_toe(), gate.toe(), gate.tick());
        let waiter = Visitor::parked(gate, Way::Tick);
        panic_holding(guards);
        waiter.leave();
    });
}

#[test]
fn unwinding_an_inner_toe_leaves_the_outer_one() {
    with_gate(|gate| {
        let _outer = gate.toe();
        let word = word_of(gate);
        panic_holding((gate.toe(), gate.tick()));
        assert_eq!(word_of(gate), word);
    });
}

#[test]
fn a_thread_that_is_unwinding_can_wait_for_the_gate() {
    struct ToeOnDrop(&'static ticktacktoe::Gate);

    impl Drop for ToeOnDrop {
        fn drop(&mut self) {
            assert!(thread::panicking());
            drop(self.0.toe());
        }
    }

    with_gate(|gate| {
        let tick = gate.tick();
        let unwinding = thread::spawn(move || panic_holding(ToeOnDrop(gate)));
        wait_for_parked_toe(gate);
        tick.tack();
        unwinding.join().unwrap();
    });
}
