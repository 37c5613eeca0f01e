//! How long a call is prepared to wait.

#[cfg(feature = "std")]
use {
    crate::sys,
    std::time::{Duration, Instant},
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Patience {
    /// A try call.
    None,
    /// Counted from when the call first has to wait, so that one which need not reads no clock.
    #[cfg(feature = "std")]
    For(Duration),
    #[cfg(feature = "std")]
    Until(Instant),
    Forever,
    /// For ever, but a tick passes waiting toes while other ticks are held.
    Passing,
    /// For ever, or until the future is dropped, and without blocking the thread.
    #[cfg(feature = "std")]
    Task,
}

impl Patience {
    #[inline]
    pub(crate) fn may_wait(self) -> bool {
        !matches!(self, Self::None)
    }

    /// Starts the clock. A deadline too far off to represent is none.
    pub(crate) fn start(self) -> Self {
        match self {
            #[cfg(feature = "std")]
            Self::For(timeout) => sys::now()
                .checked_add(timeout)
                .map_or(Self::Forever, Self::Until),
            started => started,
        }
    }

    /// The deadline of a patience that has been started.
    #[cfg(feature = "std")]
    pub(crate) fn deadline(self) -> Option<Instant> {
        match self {
            Self::Until(deadline) => Some(deadline),
            _ => None,
        }
    }

    /// Whether the deadline of a patience that has been started has passed.
    pub(crate) fn has_run_out(self) -> bool {
        match self {
            #[cfg(feature = "std")]
            Self::Until(deadline) => sys::has_passed(deadline),
            _ => false,
        }
    }
}
