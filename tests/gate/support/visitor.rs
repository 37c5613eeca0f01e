//! A thread that takes a gate and holds it until it is told to leave.

use super::{Way, wait_for_parked_ticks, wait_for_parked_toe, wait_until};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use ticktacktoe::Gate;

#[must_use = "a visitor that is dropped leaves in its own time"]
pub struct Visitor {
    /// Once its call has returned, whether it entered.
    outcome: Arc<OnceLock<bool>>,
    stay: mpsc::Sender<()>,
    pub thread: JoinHandle<()>,
}

impl Visitor {
    /// Starts a thread that runs `call`, and keeps the guard that it gives.
    pub fn start<G>(call: impl FnOnce() -> Option<G> + Send + 'static) -> Self {
        let outcome = Arc::new(OnceLock::new());
        let (stay, dismissed) = mpsc::channel();
        let report = Arc::clone(&outcome);
        let thread = thread::spawn(move || {
            let guard = call();
            report.get_or_init(|| guard.is_some());
            let _ = dismissed.recv();
        });
        Self {
            outcome,
            stay,
            thread,
        }
    }

    /// A visitor that has entered.
    #[track_caller]
    pub fn holding(gate: &'static Gate, way: Way) -> Self {
        let visitor = Self::start(move || Some(way.take(gate)));
        assert!(visitor.outcome());
        visitor
    }

    /// A visitor that waits in the queue. A toe must be the only one there.
    #[track_caller]
    pub fn parked(gate: &'static Gate, way: Way) -> Self {
        Self::parked_in(gate, way, move || Some(way.take(gate)))
    }

    /// [`parked`](Self::parked), in a `call` that asks for `way`.
    #[track_caller]
    pub fn parked_in<G>(
        gate: &'static Gate,
        way: Way,
        call: impl FnOnce() -> Option<G> + Send + 'static,
    ) -> Self {
        let ticks_before = gate.waiting_ticks();
        let visitor = Self::start(call);
        match way {
            Way::Tick => wait_for_parked_ticks(gate, ticks_before + 1),
            Way::Toe | Way::Exclusive => wait_for_parked_toe(gate),
        }
        assert!(visitor.is_waiting());
        visitor
    }

    pub fn is_waiting(&self) -> bool {
        self.outcome.get().is_none()
    }

    /// Waits for its call to return, and says whether it entered.
    #[track_caller]
    pub fn outcome(&self) -> bool {
        wait_until("the visitor's call returns", || !self.is_waiting());
        self.outcome.get() == Some(&true)
    }

    /// Waits for it to enter, and then to release and exit.
    #[track_caller]
    pub fn leave(self) {
        assert!(self.outcome(), "the visitor was refused");
        drop(self.stay);
        self.thread.join().unwrap();
    }
}
