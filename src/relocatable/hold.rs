//! What [`InUse`](super::InUse) and [`Moving`](super::Moving) have in common.

use super::Shared;
use crate::gate::expect_entry;
use crate::ledger::{Record, Site};
use crate::mode::Mode;
use core::ffi::c_void;
use core::mem::ManuallyDrop;
use std::sync::Arc;

pub(super) const TICK: bool = false;
pub(super) const TOE: bool = true;

/// A handle, and a tick or toe that the retirement has counted. Dropping it leaves the gate.
pub(super) struct Hold<T, const IS_TOE: bool> {
    shared: Arc<Shared<T>>,
    record: Record,
}

impl<T, const IS_TOE: bool> Hold<T, IS_TOE> {
    const MODE: Mode = if IS_TOE { Mode::Toe } else { Mode::Tick };

    /// # Safety
    ///
    /// The caller hands over an entry in this mode, which the retirement has counted.
    pub(super) unsafe fn new(shared: Arc<Shared<T>>, site: Site) -> Self {
        let record = shared.gate.record(Self::MODE, site);
        Self { shared, record }
    }

    pub(super) fn place(&self) -> &T {
        // SAFETY: only a toe can commit. A tick excludes one, and a toe needs `&mut self` for it.
        unsafe { self.shared.place.get() }
    }

    /// The fields as one pointer. Only a record that has a size needs a box.
    pub(super) fn into_raw(self) -> *mut c_void {
        if size_of::<Record>() == 0 {
            Arc::into_raw(self.into_handle()).cast_mut().cast()
        } else {
            Box::into_raw(Box::new(self)).cast()
        }
    }

    /// # Safety
    ///
    /// `raw` came from `into_raw` of this same type, and is taken back only once.
    pub(super) unsafe fn from_raw(raw: *mut c_void) -> Self {
        if size_of::<Record>() == 0 {
            Self {
                // SAFETY: the caller's promise; this undoes the first branch of `into_raw`.
                shared: unsafe { Arc::from_raw(raw.cast_const().cast()) },
                record: Record::FORGOTTEN,
            }
        } else {
            // SAFETY: the caller's promise; this undoes the second.
            *unsafe { Box::from_raw(raw.cast()) }
        }
    }

    /// Gives up the guard without leaving the gate.
    fn into_handle(self) -> Arc<Shared<T>> {
        // SAFETY: the guard is not dropped, so its handle is moved out once.
        unsafe { core::ptr::read(&ManuallyDrop::new(self).shared) }
    }
}

impl<T> Hold<T, TICK> {
    #[track_caller]
    pub(super) fn another(&self) -> Self {
        expect_entry(self.shared.gate.add_tick());
        self.shared.retirement.add_guard();
        // SAFETY: the tick has just been added and counted.
        unsafe { Self::new(Arc::clone(&self.shared), Site::caller()) }
    }
}

impl<T> Hold<T, TOE> {
    pub(super) fn downgrade(self, site: Site) -> Hold<T, TICK> {
        self.record.end();
        let shared = self.into_handle();
        // SAFETY: the guard stood for the toe; the tick takes its place, and its count.
        unsafe {
            shared.gate.downgrade();
            Hold::new(shared, site)
        }
    }

    pub(super) fn commit(&mut self, place: T) -> T
    where
        T: Copy + Send + Sync + 'static,
    {
        // SAFETY: this is the only guard, and `&mut self` ends every borrow from it.
        unsafe { self.shared.place.replace(place) }
    }
}

impl<T, const IS_TOE: bool> Drop for Hold<T, IS_TOE> {
    fn drop(&mut self) {
        // SAFETY: the guard stands for one entry in this mode.
        unsafe { self.shared.leave(Self::MODE, self.record) }
    }
}
