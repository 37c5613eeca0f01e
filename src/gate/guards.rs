//! The guards that belong to no thread.

use super::{Gate, expect_entry};
use crate::word::NO_OWNER;
use core::mem::ManuallyDrop;

/// A tick: the buffer stays in place while this lives. Dropping it, on any thread, is the tack.
///
/// ```
/// let gate = ticktacktoe::Gate::new();
/// let first = gate.tick();
/// let second = first.clone(); // never waits, even behind a waiting toe
/// first.tack();
/// assert_eq!(gate.ticks(), 1);
/// assert!(second.try_upgrade().is_ok());
/// ```
#[derive(Debug)]
#[must_use = "the tick ends when this is dropped"]
pub struct Tick<'a> {
    gate: &'a Gate,
}

impl<'a> Tick<'a> {
    /// # Safety
    ///
    /// The caller hands over a tick of `gate`.
    #[inline]
    pub(crate) unsafe fn new(gate: &'a Gate) -> Self {
        Self { gate }
    }

    /// Ends the tick. The same as dropping it.
    #[inline]
    pub fn tack(self) {}

    /// Turns the gate's only tick into a toe, with no gap and ahead of any waiter.
    ///
    /// # Errors
    ///
    /// Gives the tick back if another is held or being taken, or if any toe is held, the caller's
    /// own included.
    #[inline]
    pub fn try_upgrade(self) -> Result<Exclusive<'a>, Tick<'a>> {
        if self.gate.upgrade() {
            // SAFETY: the tick has become this toe, and is not released.
            Ok(unsafe { Exclusive::new(ManuallyDrop::new(self).gate) })
        } else {
            Err(self)
        }
    }
}

impl Clone for Tick<'_> {
    /// Takes another tick. It never waits.
    ///
    /// # Panics
    ///
    /// Past [`Gate::MAX_TICKS`].
    #[inline]
    #[track_caller]
    fn clone(&self) -> Self {
        expect_entry(self.gate.add_tick());
        // SAFETY: the tick has just been added.
        unsafe { Self::new(self.gate) }
    }
}

impl Drop for Tick<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the guard stands for one tick.
        unsafe { self.gate.release_tick() }
    }
}

/// A toe that no thread owns. It can go to a copy's completion thread, and is not reentrant.
///
/// ```
/// let gate = ticktacktoe::Gate::new();
/// let loading = gate.exclusive();
/// assert!(gate.try_tick().is_none());
/// let _in_use = loading.downgrade(); // no toe can come between
/// assert!(gate.try_tick().is_some());
/// ```
#[derive(Debug)]
#[must_use = "the toe ends when this is dropped"]
pub struct Exclusive<'a> {
    gate: &'a Gate,
}

impl<'a> Exclusive<'a> {
    /// # Safety
    ///
    /// The caller hands over a toe of `gate` that no thread owns.
    #[inline]
    pub(crate) unsafe fn new(gate: &'a Gate) -> Self {
        Self { gate }
    }

    /// Turns the toe into a tick, with no gap, and lets in the ticks whose turn it is.
    #[inline]
    pub fn downgrade(self) -> Tick<'a> {
        let gate = ManuallyDrop::new(self).gate;
        // SAFETY: the guard stood for the toe and is not dropped; the tick takes its place.
        unsafe {
            gate.downgrade();
            Tick::new(gate)
        }
    }
}

impl Drop for Exclusive<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the guard stands for the toe.
        unsafe { self.gate.release_toe(NO_OWNER) }
    }
}

/// Notice of a toe to come. While it lives, new ticks wait and toes enter as usual, passing them.
///
/// ```
/// let gate = ticktacktoe::Gate::new();
/// let in_flight = gate.tick();
/// let scheduled = gate.schedule_toe().unwrap();
/// assert!(gate.try_tick().is_none());
/// in_flight.tack();
/// assert!(gate.try_exclusive().is_some());
/// drop(scheduled);
/// assert!(gate.try_tick().is_some());
/// ```
#[derive(Debug)]
#[must_use = "ticks are let in again when this is dropped"]
pub struct Scheduled<'a> {
    gate: &'a Gate,
}

impl<'a> Scheduled<'a> {
    /// # Safety
    ///
    /// The caller hands over the schedule of `gate`.
    #[inline]
    pub(super) unsafe fn new(gate: &'a Gate) -> Self {
        Self { gate }
    }
}

impl Drop for Scheduled<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the guard stands for the schedule.
        unsafe { self.gate.unschedule() }
    }
}
