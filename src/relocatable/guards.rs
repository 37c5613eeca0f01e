//! The guards of a [`Relocatable`](super::Relocatable). Each owns a handle.

use super::Shared;
use super::hold::{Hold, TICK, TOE};
use crate::ledger::{Record, Site};
use core::ffi::c_void;
use core::fmt;
use core::ops::Deref;
use std::sync::Arc;

/// A tick on a buffer, which derefs to its place. Dropping it, on any thread, is the tack.
///
/// It can pass through a C callback:
///
/// ```
/// use std::ffi::c_void;
/// use ticktacktoe::{InUse, Relocatable};
///
/// unsafe extern "C" fn on_completion(user_data: *mut c_void) {
///     // SAFETY: the launch passed an `InUse<u64>`, and the driver calls back once.
///     unsafe { InUse::<u64>::from_raw(user_data) }.tack();
/// }
///
/// let buffer = Relocatable::new(0_u64);
/// let user_data = buffer.tick()?.into_raw();
/// assert_eq!(buffer.ticks(), 1);
/// // SAFETY: as the driver would.
/// unsafe { on_completion(user_data) };
/// assert_eq!(buffer.ticks(), 0);
/// # Ok::<(), ticktacktoe::Refused>(())
/// ```
#[must_use = "the tick ends when this is dropped"]
pub struct InUse<T>(Hold<T, TICK>);

impl<T> InUse<T> {
    /// # Safety
    ///
    /// The caller hands over a tick that the retirement has counted.
    pub(super) unsafe fn new(shared: Arc<Shared<T>>, site: Site) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Hold::new(shared, site) })
    }

    /// Ends the tick. The same as dropping it.
    pub fn tack(self) {}

    /// Turns the guard into a pointer that is not null. The tick lasts until that is given to
    /// [`from_raw`](Self::from_raw).
    #[must_use = "losing the pointer leaks the tick"]
    pub fn into_raw(self) -> *mut c_void {
        self.0.into_raw()
    }

    /// Takes back a guard from [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// `raw` came from `InUse::<T>::into_raw`, with the same `T`, and is taken back only once.
    pub unsafe fn from_raw(raw: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Hold::from_raw(raw) })
    }
}

impl<T> Clone for InUse<T> {
    /// Takes another tick. It never waits, and works on a retired buffer.
    ///
    /// # Panics
    ///
    /// Past [`Gate::MAX_TICKS`](crate::Gate::MAX_TICKS).
    #[track_caller]
    fn clone(&self) -> Self {
        Self(self.0.another())
    }
}

impl<T> Deref for InUse<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.place()
    }
}

impl<T: fmt::Debug> fmt::Debug for InUse<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InUse").field(&**self).finish()
    }
}

/// Exclusive access to a buffer, which derefs to its place. Without a
/// [`commit`](Self::commit), dropping it changes nothing.
///
/// It is not reentrant, so an eviction on the same thread cannot pick a buffer that is being
/// loaded.
///
/// ```
/// let buffer = ticktacktoe::Relocatable::new(None);
/// let mut loading = buffer.relocate()?;
/// loading.commit(Some(4096_u64));
/// let in_use = loading.downgrade(); // nothing can evict it in between
/// assert_eq!(*in_use, Some(4096));
/// # Ok::<(), ticktacktoe::Refused>(())
/// ```
#[must_use = "the move ends when this is dropped"]
pub struct Moving<T>(Hold<T, TOE>);

impl<T> Moving<T> {
    /// # Safety
    ///
    /// The caller hands over a toe that the retirement has counted.
    pub(super) unsafe fn new(shared: Arc<Shared<T>>, site: Site) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Hold::new(shared, site) })
    }

    /// Turns the move into a tick, with no gap.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn downgrade(self) -> InUse<T> {
        self.downgrade_at(Site::caller())
    }

    pub(super) fn downgrade_at(self, site: Site) -> InUse<T> {
        InUse(self.0.downgrade(site))
    }

    /// Turns the guard into a pointer that is not null. The move lasts until that is given to
    /// [`from_raw`](Self::from_raw).
    #[must_use = "losing the pointer leaves the buffer locked"]
    pub fn into_raw(self) -> *mut c_void {
        self.0.into_raw()
    }

    /// Takes back a guard from [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// `raw` came from `Moving::<T>::into_raw`, with the same `T`, and is taken back only once.
    pub unsafe fn from_raw(raw: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Hold::from_raw(raw) })
    }
}

impl<T: Copy + Send + Sync + 'static> Moving<T> {
    /// Records that the buffer is now at `place`, and gives the old place. `peek` shows the new
    /// one at once, in the next generation.
    pub fn commit(&mut self, place: T) -> T {
        self.0.commit(place)
    }
}

impl<T> Deref for Moving<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.place()
    }
}

impl<T: fmt::Debug> fmt::Debug for Moving<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Moving").field(&**self).finish()
    }
}

/// Notice of a move to come: a [`Scheduled`](crate::Scheduled) that owns a handle. It is not a
/// holder, so it does not delay a retired buffer's clean-up.
///
/// ```
/// let buffer = ticktacktoe::Relocatable::new(0_u64);
/// let scheduled = buffer.schedule_toe().unwrap();
/// assert!(buffer.try_tick().is_err());
/// assert!(buffer.try_relocate().is_ok());
/// drop(scheduled);
/// assert!(buffer.try_tick().is_ok());
/// ```
#[must_use = "ticks are let in again when this is dropped"]
pub struct ScheduledMove<T>(Arc<Shared<T>>, Record);

impl<T> ScheduledMove<T> {
    /// # Safety
    ///
    /// The caller hands over the gate's schedule.
    pub(super) unsafe fn new(shared: Arc<Shared<T>>, record: Record) -> Self {
        Self(shared, record)
    }
}

impl<T> Drop for ScheduledMove<T> {
    fn drop(&mut self) {
        // SAFETY: the guard stands for the schedule.
        unsafe { self.0.gate.unschedule(self.1) }
    }
}

impl<T> fmt::Debug for ScheduledMove<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScheduledMove").field(&self.0.gate).finish()
    }
}
