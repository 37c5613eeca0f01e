//! One thread's sleep, on a word of its own. Unlike `thread::park` it needs no thread handle,
//! which may allocate, and shares no token with the user's code.
//!
//! Every access is Relaxed: the parker carries no data. It is reset and notified under a lock,
//! which the sleeper takes again before it reads anything or frees the parker.

use super::Ordering::Relaxed;
use super::{AtomicU32, futex, now};
use std::time::Instant;

const AWAKE: u32 = 0;
/// The thread is in the kernel, or on its way there.
const ASLEEP: u32 = 1;
const NOTIFIED: u32 = 2;

pub(crate) struct Parker(AtomicU32);

impl Parker {
    pub(crate) fn new() -> Self {
        Self(AtomicU32::new(AWAKE))
    }

    /// Takes back a notification. Only the parker's own thread calls it.
    pub(crate) fn reset(&self) {
        self.0.swap(AWAKE, Relaxed);
    }

    pub(crate) fn is_notified(&self) -> bool {
        self.0.load(Relaxed) == NOTIFIED
    }

    /// Sleeps until notified or `deadline`. May return before either.
    pub(crate) fn park(&self, deadline: Option<Instant>) {
        if self.0.compare_exchange(AWAKE, ASLEEP, Relaxed, Relaxed) != Err(NOTIFIED) {
            let timeout = deadline.map(|deadline| deadline.saturating_duration_since(now()));
            futex::wait(&self.0, ASLEEP, timeout);
        }
    }

    /// The first half of a wake-up, for under the lock. A thread that is still spinning needs no
    /// second half.
    pub(crate) fn notify(&self) -> Option<Unparker> {
        (self.0.swap(NOTIFIED, Relaxed) == ASLEEP).then_some(Unparker(&self.0))
    }
}

/// The second half of a wake-up, for after the lock. The parker may be gone by then.
#[must_use]
pub(crate) struct Unparker(*const AtomicU32);

impl Unparker {
    pub(crate) fn unpark(self) {
        futex::wake_one(self.0);
    }
}
