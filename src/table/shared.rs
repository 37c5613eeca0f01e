//! The memory that a table's handles and leases share, and who frees it.
//!
//! A lease has no handle, since one count that every launch writes would stop the scaling. While
//! there is a handle, that keeps the memory. The last one to go *adopts* each live lease: it counts
//! it as a keeper and flags its record, so that the tack counts it out. The last keeper frees it.

use super::Table;
use super::books::Books;
use super::chunks::Chunks;
use super::record::{ORPHANED, Record, Tenancy};
use super::ring::Ring;
use super::slot::Slot;
use super::watch::Ends;
use crate::ref_count::RefCount;
use crate::sys::Ordering::{Relaxed, SeqCst};
use crate::sys::{self, AtomicU32, AtomicU64, Lock};
use crate::sys::{RECORDS_PER_CHUNK, RINGS_PER_CHUNK, SLOTS_PER_CHUNK};
use core::ops::Deref;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::ptr::NonNull;

/// A launch only reads these fields. What other calls write is kept off their cache lines.
pub(super) struct Shared<T> {
    pub(super) slots: Chunks<Slot<T>, SLOTS_PER_CHUNK>,
    pub(super) records: Chunks<Record<T>, RECORDS_PER_CHUNK>,
    /// By owner id.
    pub(super) rings: Chunks<Ring<T>, RINGS_PER_CHUNK>,
    /// How many `Watch`es live. Relaxed: fences order it.
    pub(super) watches: AtomicU64,
    /// Whether the last handle has gone. Relaxed: fences order it.
    is_orphaned: AtomicU32,
    pub(super) written: Written,
}

/// Aligned to two cache lines, since processors fetch them in pairs.
#[repr(align(128))]
pub(super) struct Written {
    pub(super) books: Lock<Books>,
    /// Held for a whole `reap`, before the books.
    pub(super) reaping: Lock<()>,
    pub(super) ends: Ends,
    handles: RefCount,
    /// One for all handles, one for each adopted lease, and one for each tack that has others to tell.
    keepers: RefCount,
}

// SAFETY: slots and records are Sync, a ring is used by one thread at a time, and the chunks grow
// under their locks.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}
// A panic cannot leave a place half written, and there is no poisoning.
impl<T> RefUnwindSafe for Shared<T> {}
impl<T> RefUnwindSafe for Slot<T> {}
impl<T> RefUnwindSafe for Record<T> {}
impl<T> UnwindSafe for Home<T> {}

/// Exists only in a handle, in the table's own records, and in a keeper.
pub(super) struct Home<T>(NonNull<Shared<T>>);

// SAFETY: as for `Arc`, it shares the places among threads, any of which may drop them.
unsafe impl<T: Send + Sync> Send for Home<T> {}
// SAFETY: as for Send.
unsafe impl<T: Send + Sync> Sync for Home<T> {}

impl<T> Clone for Home<T> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<T> Deref for Home<T> {
    type Target = Shared<T>;

    #[inline]
    fn deref(&self) -> &Shared<T> {
        // SAFETY: a handle or a keeper keeps the memory, and a record is part of it.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Home<T> {
    /// The pointer of a new table's first handle.
    pub(super) fn new(limit: usize) -> Self {
        let shared = Box::new(Shared {
            slots: Chunks::new(),
            records: Chunks::new(),
            rings: Chunks::new(),
            watches: AtomicU64::new(0),
            is_orphaned: AtomicU32::new(0),
            written: Written {
                books: Lock::new(Books::new(limit)),
                reaping: Lock::new(()),
                ends: Ends::new(),
                handles: RefCount::one(),
                keepers: RefCount::one(),
            },
        });
        Self(Box::leak(shared).into())
    }

    /// The caller has a live lease, or is a keeper.
    pub(super) fn keep(&self) -> Keeper<T> {
        self.written.keepers.add();
        Keeper(self.clone())
    }

    /// Makes a keeper of `tenancy`, unless it has ended or is one. The caller keeps the memory.
    fn adopt(&self, record: &Record<T>, tenancy: Tenancy) {
        let keeper = self.keep();
        if record.flag(tenancy, ORPHANED) {
            core::mem::forget(keeper);
        }
    }

    /// For a clone that is published and fenced, which the last handle may have missed.
    #[inline]
    pub(super) fn adopt_if_orphaned(&self, record: &Record<T>, tenancy: Tenancy) {
        if self.is_orphaned.load(Relaxed) != 0 {
            self.adopt(record, tenancy);
        }
    }
}

/// One count among the keepers.
pub(super) struct Keeper<T>(Home<T>);

impl<T> Keeper<T> {
    /// # Safety
    ///
    /// The caller hands over a count of this table's keepers.
    pub(super) unsafe fn attach(home: &Home<T>) -> Self {
        Self(home.clone())
    }
}

impl<T> Deref for Keeper<T> {
    type Target = Home<T>;

    fn deref(&self) -> &Home<T> {
        &self.0
    }
}

impl<T> Drop for Keeper<T> {
    fn drop(&mut self) {
        if self.written.keepers.remove() {
            // SAFETY: the memory came from a box, and there is no handle, lease or other keeper.
            drop(unsafe { Box::from_raw(self.0.0.as_ptr()) });
        }
    }
}

impl<T> Clone for Table<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.0.written.handles.add();
        Self(self.0.clone())
    }
}

impl<T> Drop for Table<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.written.handles.remove() {
            // SAFETY: the handles have one count among them, and this was the last.
            orphan(unsafe { Keeper::attach(&self.0) });
        }
    }
}

#[cold]
#[inline(never)]
fn orphan<T>(home: Keeper<T>) {
    home.is_orphaned.swap(1, Relaxed);
    // Pairs with the fence in `Record::publish`: this sees a clone's record, or it sees the flag.
    sys::fence(SeqCst);
    for record in home.records.view().iter() {
        if let Some((tenancy, _)) = record.live() {
            home.adopt(record, tenancy);
        }
    }
}
