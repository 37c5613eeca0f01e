//! A signal that is given once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ticktacktoe::{Condvar, Mutex};

use crate::Error;

/// Says that something, such as a launch, has finished. Clones share the signal.
#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<(Mutex<bool>, Condvar)>);

impl Fence {
    pub(crate) fn signal(&self) {
        let (passed, changed) = &*self.0;
        *passed.lock() = true;
        changed.notify_all();
    }

    /// Gives the signal when the result is dropped, even by a panic.
    pub(crate) fn signal_on_drop(&self) -> impl Drop {
        struct Guard<'a>(&'a Fence);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.signal();
            }
        }
        Guard(self)
    }

    /// Whether the signal has been given.
    pub fn has_passed(&self) -> bool {
        *self.0.0.lock()
    }

    /// Waits for the signal, or fails with [`Error::Stalled`] when `patience` runs out.
    pub fn wait(&self, patience: Duration) -> Result<(), Error> {
        let (passed, changed) = &*self.0;
        let mut passed = passed.lock();
        changed.wait_while_for(&mut passed, |passed| !*passed, patience);
        passed.then_some(()).ok_or(Error::Stalled(patience))
    }

    /// Waits until the signal or `deadline`, and says whether the signal came.
    pub(crate) fn passes_by(&self, deadline: Instant) -> bool {
        self.wait(deadline.saturating_duration_since(Instant::now()))
            .is_ok()
    }
}
