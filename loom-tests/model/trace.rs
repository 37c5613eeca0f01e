//! What the threads of one execution did and saw.

use super::execution::{Execution, execution, try_execution};
use std::cell::{Cell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::Location;

const SLEEPS: &str = "sleeps";

struct Event {
    thread: usize,
    what: &'static str,
    /// Where an atomic was accessed.
    place: Option<&'static Location<'static>>,
    value: u64,
}

pub(super) struct Trace {
    events: RefCell<Vec<Event>>,
    notes: RefCell<Vec<(usize, &'static str)>>,
    pub(super) has_slept: Cell<bool>,
    pub(super) has_passed_window: Cell<bool>,
}

impl Trace {
    pub(super) fn new() -> Self {
        Self {
            events: RefCell::new(Vec::with_capacity(64)),
            notes: RefCell::default(),
            has_slept: Cell::new(false),
            has_passed_window: Cell::new(false),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.events.borrow().len()
    }

    /// The threads' notes, in order of thread.
    pub(super) fn outcome(&self) -> Vec<(usize, &'static str)> {
        let mut notes = self.notes.take();
        notes.sort_by_key(|&(thread, _)| thread);
        notes
    }

    /// A hash of every value that each thread read and every choice that it made. Two executions
    /// have the same one if no thread can tell them apart.
    pub(super) fn history(&self) -> u64 {
        let mut events = self.events.borrow_mut();
        events.sort_by_key(|event| event.thread);
        let mut hasher = DefaultHasher::new();
        for event in events.iter().filter(|event| event.what != SLEEPS) {
            (event.thread, event.what, event.value).hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl Execution {
    pub(super) fn record(
        &self,
        what: &'static str,
        place: Option<&'static Location<'static>>,
        value: u64,
    ) {
        if self.is_exploring.get() {
            let thread = self.thread().label;
            self.trace.events.borrow_mut().push(Event {
                thread,
                what,
                place,
                value,
            });
        }
    }

    pub(super) fn record_sleep(&self) {
        self.trace.has_slept.set(true);
        self.record(SLEEPS, None, 0);
    }
}

/// Adds to this execution's outcome, which reads like `1:entered 2:refused`.
pub(crate) fn note(what: &'static str) {
    let execution = execution();
    let thread = execution.thread().label;
    execution.trace.notes.borrow_mut().push((thread, what));
    execution.record(what, None, 0);
}

/// How many accesses, choices, sleeps and notes the scope's threads have made.
pub(crate) fn trace_length() -> usize {
    execution().trace.len()
}

/// Prints the steps of the execution that is running, if one is.
pub(crate) fn print_trace() {
    let Some(execution) = try_execution() else {
        return;
    };
    for event in execution.trace.events.take() {
        let (thread, what, value) = (event.thread, event.what, event.value);
        match event.place {
            Some(place) => eprintln!("  thread {thread} {what} {value:#x} at {place}"),
            None => eprintln!("  thread {thread} {what}"),
        }
    }
}
