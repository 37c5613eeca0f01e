use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::{mem, thread};

use ticktacktoe::diagnostics::{Diagnose, set_self_wait_handler};
use ticktacktoe::{Gate, Mode, Relocatable};

use crate::common::{assert_idle, on_another_thread, wait_until, watched};
use crate::{BRIEFLY, at, poll};

/// The line of the guard, the mode waited for, and the line of the wait.
type Reported = (u32, Mode, u32);

thread_local! {
    static REPORTS: RefCell<Vec<Reported>> = const { RefCell::new(Vec::new()) };
    static THEN: Cell<fn()> = const { Cell::new(|| ()) };
}

/// What this thread reports while it runs `body`.
fn reports(body: impl FnOnce()) -> Vec<Reported> {
    set_self_wait_handler(|wait| {
        let report = (wait.held().site().line(), wait.mode(), wait.site().line());
        REPORTS.with_borrow_mut(|reports| reports.push(report));
        THEN.get()();
    });
    body();
    REPORTS.take()
}

/// The reports of a timed call. It is repeated if its time ran out before it began to wait.
fn first_reports(call: impl Fn()) -> Vec<Reported> {
    let mut seen = Vec::new();
    wait_until("a report", || {
        seen = reports(&call);
        !seen.is_empty()
    });
    seen
}

#[test]
fn a_toe_that_waits_for_its_threads_ticks_names_the_oldest() {
    let gate = Gate::new();
    let _foreign = on_another_thread(|| gate.tick());
    let (_oldest, held) = at(gate.tick());
    let _newer = gate.tick();
    let (seen, waits) = at(first_reports(|| drop(gate.try_toe_for(BRIEFLY))));
    assert_eq!(seen, [(held, Mode::Toe, waits)]);

    let buffer = Relocatable::new(0);
    let (_in_use, held) = at(buffer.tick());
    let (seen, waits) = at(first_reports(|| drop(buffer.try_relocate_for(BRIEFLY))));
    assert_eq!(seen, [(held, Mode::Toe, waits)]);
}

#[test]
fn a_second_tick_behind_a_waiting_toe_is_reported() {
    let gate = Gate::new();
    let (_tick, held) = at(gate.tick());
    let mut toe = pin!(gate.exclusive_async());
    assert_eq!(reports(|| assert!(poll(toe.as_mut()).is_pending())), []);
    let (seen, waits) = at(first_reports(|| drop(gate.try_tick_for(BRIEFLY))));
    assert_eq!(seen, [(held, Mode::Tick, waits)]);
}

#[test]
fn waiting_for_the_threads_own_exclusive_is_reported() {
    let gate = Gate::new();
    let (_exclusive, held) = at(gate.exclusive());
    let (seen, waits) = at(first_reports(|| drop(gate.try_tick_for(BRIEFLY))));
    assert_eq!(seen, [(held, Mode::Tick, waits)]);
}

#[test]
fn tries_foreign_ticks_and_an_earlier_gates_leaks_are_not_reported() {
    let mut gate = Gate::new();
    mem::forget(gate.tick());
    assert_eq!(reports(|| drop(gate.try_toe())), []);
    gate = Gate::new();
    let _foreign = on_another_thread(|| gate.tick());
    assert_eq!(reports(|| drop(gate.try_toe_for(BRIEFLY))), []);
}

#[test]
fn the_wait_goes_on_even_if_the_handler_panics() {
    watched(|| {
        THEN.set(|| panic!("the handler's panic"));
        let gate = Gate::new();
        for _ in 0..2 {
            let handed_on = gate.exclusive();
            thread::scope(|scope| {
                scope.spawn(|| {
                    wait_until("the waiter", || !gate.diagnose().waiters().is_empty());
                    wait_until("it to park", || gate.waiting_ticks() == 1);
                    drop(handed_on);
                });
                assert_eq!(reports(|| drop(gate.tick())).len(), 1);
            });
        }
        assert_idle(&gate);
    });
}

#[test]
fn a_handler_that_waits_for_itself_is_not_called_again() {
    fn wait_for_self() {
        let gate = Gate::new();
        let _tick = gate.tick();
        assert!(gate.try_toe_for(BRIEFLY).is_none());
    }
    on_another_thread(|| {
        THEN.set(wait_for_self);
        assert_eq!(first_reports(wait_for_self).len(), 1);
    });
}
