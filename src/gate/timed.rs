//! The calls that give up at a deadline.

use super::{Exclusive, Gate, Tick, Toe};
use crate::waiter::Patience;
use std::time::{Duration, Instant};

/// Calls with a deadline, on the monotonic clock.
///
/// A zero or past deadline makes a plain try, and one too large to represent waits for ever. They
/// give `None` at once where the blocking call would panic. A call that gives up leaves no trace.
///
/// ```
/// use std::time::Duration;
///
/// let gate = ticktacktoe::Gate::new();
/// let _tick = gate.tick();
/// assert!(gate.try_toe_for(Duration::from_millis(1)).is_none());
/// assert!(gate.try_tick_for(Duration::ZERO).is_some());
/// ```
impl Gate {
    /// [`tick`](Self::tick), waiting at most `timeout`.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn try_tick_for(&self, timeout: Duration) -> Option<Tick<'_>> {
        self.tick_within(Patience::For(timeout))
    }

    /// [`tick`](Self::tick), waiting until `deadline` at the latest.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn try_tick_until(&self, deadline: Instant) -> Option<Tick<'_>> {
        self.tick_within(Patience::Until(deadline))
    }

    /// [`toe`](Self::toe), waiting at most `timeout`.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn try_toe_for(&self, timeout: Duration) -> Option<Toe<'_>> {
        self.toe_within(Patience::For(timeout))
    }

    /// [`toe`](Self::toe), waiting until `deadline` at the latest.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn try_toe_until(&self, deadline: Instant) -> Option<Toe<'_>> {
        self.toe_within(Patience::Until(deadline))
    }

    /// [`exclusive`](Self::exclusive), waiting at most `timeout`.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn try_exclusive_for(&self, timeout: Duration) -> Option<Exclusive<'_>> {
        self.exclusive_within(Patience::For(timeout))
    }

    /// [`exclusive`](Self::exclusive), waiting until `deadline` at the latest.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn try_exclusive_until(&self, deadline: Instant) -> Option<Exclusive<'_>> {
        self.exclusive_within(Patience::Until(deadline))
    }
}
