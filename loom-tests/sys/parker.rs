//! A parker that costs no step. The shipped one has scenarios of its own.

use super::clock;
use crate::model::{self, Disturbance, Signal, Tracked};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

pub(crate) struct Parker {
    is_notified: Cell<bool>,
    tracked: Tracked,
    /// The thread learns of a notification only by parking. The shipped parker's Relaxed load may
    /// be as late, and seeing it sooner is the same as a park that returns at once.
    has_seen_it: Cell<bool>,
    sleep: Cell<Option<Rc<Signal>>>,
}

// SAFETY: all the threads of an execution run on one OS thread.
unsafe impl Send for Parker {}
// SAFETY: as for Send.
unsafe impl Sync for Parker {}

impl Parker {
    pub(crate) fn new() -> Self {
        Self {
            is_notified: Cell::new(false),
            tracked: Tracked::named(),
            has_seen_it: Cell::new(false),
            sleep: Cell::new(None),
        }
    }

    pub(crate) fn reset(&self) {
        self.is_notified.set(false);
        self.tracked.set_flag(false);
        self.has_seen_it.set(false);
    }

    pub(crate) fn is_notified(&self) -> bool {
        self.has_seen_it.get()
    }

    pub(crate) fn park(&self, deadline: Option<Instant>) {
        let locks_held = model::this_thread().locks_held.get();
        assert_eq!(locks_held, 0, "a thread sleeps with a lock held");
        assert!(!self.has_seen_it.get(), "a thread polls its parker");
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(clock::now()));
        let call = [std::ptr::from_ref(self).addr() as u64, 0, 0];
        if clock::sleep_through(timeout) || model::disturb_call(Disturbance::SpuriousWakeUp, call) {
            return;
        }
        if !self.is_notified.get() {
            let signal = Rc::<Signal>::default();
            self.sleep.set(Some(Rc::clone(&signal)));
            signal.wait();
        }
        self.has_seen_it.set(true);
    }

    pub(crate) fn notify(&self) -> Option<Unparker> {
        self.is_notified.set(true);
        self.tracked.set_flag(true);
        self.sleep.take().map(Unparker)
    }
}

pub(crate) fn name_of(parker: &Parker) -> u128 {
    parker.tracked.given_name()
}

pub(crate) struct Unparker(Rc<Signal>);

impl Unparker {
    pub(crate) fn unpark(self) {
        self.0.set();
    }
}
