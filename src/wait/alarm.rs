//! A way to call off a thread's wait from outside the gate that it waits for.

use crate::sys::{Lock, Parker};
use core::fmt;
use core::task::Waker;
use std::sync::Arc;
use std::task::Wake;

/// Ends a set's wait for one member when another is retired. The thread sleeps on the alarm's
/// parker, and the queue wakes it as it would a task. A clone is the same alarm.
#[derive(Clone)]
pub struct Alarm(Arc<Bell>);

struct Bell {
    /// The parker is reset and notified under this lock, so a ring is never reset unseen.
    has_rung: Lock<bool>,
    parker: Parker,
}

impl Bell {
    fn notify(&self, rings: bool) {
        let mut has_rung = self.has_rung.lock();
        *has_rung |= rings;
        let unparker = self.parker.notify();
        drop(has_rung);
        if let Some(unparker) = unparker {
            unparker.unpark();
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.notify(false);
    }
}

impl Alarm {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Bell {
            has_rung: Lock::new(false),
            parker: Parker::new(),
        }))
    }

    #[cfg(feature = "relocatable")]
    pub(crate) fn ring(&self) {
        self.0.notify(true);
    }

    #[cfg(feature = "relocatable")]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn parker(&self) -> &Parker {
        &self.0.parker
    }

    /// Readies the parker for one sleep, and gives the waker that ends it. Gives `None` once the
    /// alarm has rung.
    pub(crate) fn arm(&self) -> Option<Waker> {
        let has_rung = self.0.has_rung.lock();
        self.0.parker.reset();
        (!*has_rung).then(|| Arc::clone(&self.0).into())
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alarm").finish_non_exhaustive()
    }
}
