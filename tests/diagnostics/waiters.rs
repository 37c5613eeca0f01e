use std::pin::pin;
use std::thread;

use ticktacktoe::diagnostics::Diagnose;
use ticktacktoe::diagnostics::Role::{self, Tick, Toe};
use ticktacktoe::{Gate, Relocatable, Set};

use crate::common::{HANG, on_another_thread, wait_until};
use crate::{BRIEFLY, at, holders, poll, waiters};

/// Checks that `wait`, written on the caller's line, is listed for as long as `blocker` lives.
#[track_caller]
fn assert_waits<G: Diagnose, B>(gate: &G, blocker: B, role: Role, wait: impl FnOnce() + Send) {
    let ((), line) = at(());
    let (report, waiter) = thread::scope(|scope| {
        let blocker = blocker;
        let waiter = scope.spawn(|| (wait(), ticktacktoe::diagnostics::ThreadTag::current()).1);
        wait_until("a waiter", || !gate.diagnose().waiters().is_empty());
        let report = gate.diagnose();
        drop(blocker);
        (report, waiter.join().unwrap())
    });
    assert_eq!(crate::summary(report.waiters()), [(role, line)]);
    assert_eq!(report.waiters()[0].thread(), waiter);
    assert!(!report.waiters()[0].is_task());
    assert_eq!(waiters(gate), []);
}

#[test]
fn a_thread_is_listed_while_it_waits() {
    let g = &Gate::new();
    assert_waits(g, g.exclusive(), Tick, || drop(g.tick()));
    assert_waits(g, g.schedule_toe(), Tick, || drop(g.tick()));
    assert_waits(g, g.exclusive(), Tick, || drop(g.try_tick_for(HANG)));
    assert_waits(g, g.tick(), Toe, || drop(g.toe()));
    assert_waits(g, g.tick(), Toe, || drop(g.try_toe_for(HANG)));
    assert_waits(g, g.tick(), Toe, || drop(g.exclusive()));
    assert_waits(g, g.tick(), Toe, || drop(g.try_exclusive_for(HANG)));
    assert_waits(g, g.tick(), Toe, || drop(Set::toes([g]).acquire()));

    let r = &Relocatable::new(0);
    assert_waits(r, r.relocate(), Tick, || drop(r.tick()));
    assert_waits(r, r.tick(), Toe, || drop(r.relocate()));
}

#[test]
fn a_waiting_set_is_a_holder_of_the_members_that_it_has() {
    let [first, second] = &[Gate::new(), Gate::new()];
    thread::scope(|scope| {
        let _blocker = second.exclusive();
        let (_, line) = at(scope.spawn(|| drop(Set::ticks([first, second]).acquire())));
        wait_until("the set", || !waiters(second).is_empty());
        assert_eq!(holders(first), [(Tick, line)]);
    });
    assert_eq!(holders(first), []);
}

#[test]
fn calls_that_are_refused_or_give_up_leave_nothing() {
    let [first, second] = &[Gate::new(), Gate::new()];
    let (_toe, line) = at(second.exclusive());
    on_another_thread(|| {
        assert!(second.try_tick().is_none() && second.try_toe_for(BRIEFLY).is_none());
        let set = Set::ticks([first, second]);
        assert!(set.try_acquire_for(BRIEFLY).is_err());
    });
    assert_eq!((holders(first), waiters(second)), (vec![], vec![]));
    assert_eq!(holders(second), [(Toe, line)]);
}

#[test]
fn a_future_is_listed_from_its_first_poll_until_it_enters_or_is_dropped() {
    let gate = &Gate::new();
    let blocker = gate.exclusive();
    let (mut cancelled, first) = at(Box::pin(gate.exclusive_async()));
    let (future, second) = at(gate.tick_async());
    let mut future = pin!(future);
    assert_eq!(waiters(gate), []);

    for _ in 0..2 {
        assert!(poll(cancelled.as_mut()).is_pending() && poll(future.as_mut()).is_pending());
    }
    assert_eq!(waiters(gate), [(Toe, first), (Tick, second)]);
    assert!(gate.diagnose().waiters()[0].is_task());
    drop(cancelled);
    assert_eq!(waiters(gate), [(Tick, second)]);

    drop(blocker);
    let _tick = poll(future);
    assert_eq!(
        (holders(gate), waiters(gate)),
        (vec![(Tick, second)], vec![])
    );
}
