//! The guards that belong to no thread.

use super::{Gate, expect_entry};
use crate::ledger::{Record, Site};
use crate::mode::Mode;
use crate::word::NO_OWNER;
use core::fmt;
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
#[must_use = "the tick ends when this is dropped"]
pub struct Tick<'a> {
    gate: &'a Gate,
    record: Record,
}

impl<'a> Tick<'a> {
    /// # Safety
    ///
    /// The caller hands over a tick of `gate`.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) unsafe fn new(gate: &'a Gate) -> Self {
        let record = gate.record(Mode::Tick, Site::caller());
        Self { gate, record }
    }

    /// # Safety
    ///
    /// As for [`new`](Self::new).
    #[inline]
    pub(crate) unsafe fn from_record(gate: &'a Gate, record: Record) -> Self {
        Self { gate, record }
    }

    /// Gives up the guard, and keeps the tick.
    #[inline]
    pub(crate) fn into_record(self) -> Record {
        ManuallyDrop::new(self).record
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
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_upgrade(self) -> Result<Exclusive<'a>, Tick<'a>> {
        let gate = self.gate;
        if gate.upgrade() {
            self.into_record().end();
            // SAFETY: the tick has become this toe, and is not released.
            Ok(unsafe { Exclusive::new(gate) })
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
        self.record.end_tick(&self.gate.word);
        // SAFETY: the guard stands for one tick.
        unsafe { self.gate.release_tick() }
    }
}

impl fmt::Debug for Tick<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tick").field("gate", self.gate).finish()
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
#[must_use = "the toe ends when this is dropped"]
pub struct Exclusive<'a> {
    gate: &'a Gate,
    record: Record,
}

impl<'a> Exclusive<'a> {
    /// # Safety
    ///
    /// The caller hands over a toe of `gate` that no thread owns.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) unsafe fn new(gate: &'a Gate) -> Self {
        let record = gate.record(Mode::Toe, Site::caller());
        Self { gate, record }
    }

    /// # Safety
    ///
    /// As for [`new`](Self::new).
    #[inline]
    #[cfg(feature = "std")]
    pub(crate) unsafe fn from_record(gate: &'a Gate, record: Record) -> Self {
        Self { gate, record }
    }

    /// Gives up the guard, and keeps the toe.
    #[inline]
    pub(crate) fn into_record(self) -> Record {
        ManuallyDrop::new(self).record
    }

    /// Turns the toe into a tick, with no gap, and lets in the ticks whose turn it is.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn downgrade(self) -> Tick<'a> {
        self.downgrade_at(Site::caller())
    }

    #[inline]
    pub(crate) fn downgrade_at(self, site: Site) -> Tick<'a> {
        let gate = self.gate;
        self.into_record().end();
        // SAFETY: the guard stood for the toe and is not dropped; the tick takes its place.
        unsafe {
            gate.downgrade();
            Tick::from_record(gate, gate.record(Mode::Tick, site))
        }
    }
}

impl Drop for Exclusive<'_> {
    #[inline]
    fn drop(&mut self) {
        self.record.end();
        // SAFETY: the guard stands for the toe.
        unsafe { self.gate.release_toe(NO_OWNER) }
    }
}

impl fmt::Debug for Exclusive<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exclusive")
            .field("gate", self.gate)
            .finish()
    }
}

/// Notice of a toe to come. While it lives, new ticks wait and toes enter as usual, passing them.
///
/// It can deadlock like any guard: a set that waits for this gate may hold another, so do not wait
/// for other gates while it lives.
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
#[must_use = "ticks are let in again when this is dropped"]
pub struct Scheduled<'a> {
    gate: &'a Gate,
    record: Record,
}

impl<'a> Scheduled<'a> {
    /// # Safety
    ///
    /// The caller hands over the schedule of `gate`.
    #[inline]
    pub(super) unsafe fn new(gate: &'a Gate, record: Record) -> Self {
        Self { gate, record }
    }
}

impl Drop for Scheduled<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the guard stands for the schedule.
        unsafe { self.gate.unschedule(self.record) }
    }
}

impl fmt::Debug for Scheduled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduled")
            .field("gate", self.gate)
            .finish()
    }
}
