//! [`Relocation`]: entries in the words of several buffers.

use super::slot::{Slot, SlotPointer};
use super::{Key, Lease, Table};
use crate::gate::{Entry, Request};
use crate::ledger::Site;
use crate::mode::Mode;
use core::ffi::c_void;
use core::fmt;

/// Exclusive access to some buffers of a [`Table`], to move, load or evict them. Without a
/// [`commit`](Self::commit), dropping it changes nothing. It may go to another thread, and keeps its
/// table alive. One from [`acquire`](Table::acquire) may hold some of its buffers by ticks.
///
/// ```
/// let table = ticktacktoe::Table::new();
/// let keys = [table.insert(0_u64), table.insert(4096)];
/// let mut moving = table.relocate(&keys)?;
///
/// // The first copy has finished, and its buffer need not wait for the second.
/// assert_eq!(moving.commit(0, 8192), 0);
/// moving.release(0);
/// assert_eq!(*table.try_lease(&keys[..1])?.place(0), 8192);
/// assert!(table.try_lease(&keys[1..]).is_err());
/// # Ok::<(), ticktacktoe::Denied>(())
/// ```
#[must_use = "the buffers are released when this is dropped"]
pub struct Relocation<T> {
    /// One for each key that was given. They point into the table, and so are dropped first.
    pub(super) parts: Vec<Part<T>>,
    pub(super) table: Table<T>,
}

pub(super) struct Part<T> {
    pub(super) key: Key,
    pub(super) slot: SlotPointer<T>,
    /// The index of the key's first mention, which alone has the entry and the mode that counts.
    pub(super) first: usize,
    pub(super) mode: Mode,
    /// By the time a user has the relocation, no lease is left beside an entry that is a toe.
    pub(super) entry: Option<Entry<SlotPointer<T>, Request>>,
}

impl<T> Relocation<T> {
    #[inline]
    #[track_caller]
    fn first_mention(&self, index: usize) -> &Part<T> {
        &self.parts[self.parts[index].first]
    }

    #[inline]
    #[track_caller]
    fn held(&self, index: usize) -> &Slot<T> {
        assert!(self.is_held(index), "buffer {index} has been released");
        &self.parts[index].slot
    }

    /// How many keys it has, repeats and released ones included.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.parts.len()
    }

    /// Whether it has no keys.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The key at `index`. Like every call that takes an index, it panics if that is out of range.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn key(&self, index: usize) -> Key {
        self.parts[index].key
    }

    /// How the buffer at `index` was taken: the strongest mode asked for it.
    #[must_use]
    #[track_caller]
    pub fn mode(&self, index: usize) -> Mode {
        self.first_mention(index).mode
    }

    /// Whether the buffer at `index` has not been released.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn is_held(&self, index: usize) -> bool {
        self.first_mention(index).entry.is_some()
    }

    /// The place of the buffer at `index`.
    ///
    /// # Panics
    ///
    /// If it has been released.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn place(&self, index: usize) -> &T {
        let slot = self.held(index);
        // SAFETY: the buffer is held, and a commit or a release needs `&mut self`.
        unsafe { slot.place() }
    }

    /// Records that the buffer at `index` is now at `place`, and gives the old place.
    ///
    /// # Panics
    ///
    /// If it has been released, or is held by a tick.
    #[track_caller]
    pub fn commit(&mut self, index: usize, place: T) -> T {
        let (slot, is_toe) = (self.held(index), self.mode(index) == Mode::Toe);
        assert!(
            is_toe,
            "buffer {index} is held by a tick, and a commit needs a toe"
        );
        // SAFETY: the toe is held, its leases have ended, and `&mut self` ends every borrow.
        unsafe { slot.replace(place) }
    }

    /// Lets go of the buffer at `index`, at every mention, and keeps the others at their indexes.
    /// Releasing it again does nothing.
    #[track_caller]
    pub fn release(&mut self, index: usize) {
        let first = self.parts[index].first;
        if let Some(entry) = self.parts[first].entry.take() {
            drop(entry);
            self.table.notify_watchers();
        }
    }

    /// Turns it into a lease, with no gap for another move. The lease has the keys in the same order,
    /// less any that were released.
    ///
    /// # Panics
    ///
    /// Past [`Gate::MAX_OWNERS`](crate::Gate::MAX_OWNERS) threads.
    #[track_caller]
    pub fn downgrade(self) -> Lease<T> {
        self.downgrade_at(Site::caller())
    }

    #[track_caller]
    pub(super) fn downgrade_at(self, site: Site) -> Lease<T> {
        let held = (self.parts.iter()).filter(|part| self.parts[part.first].entry.is_some());
        let summary = held.clone().fold(0, |all, part| all | part.key.summary());
        let slots = (held.clone().map(|part| &*part.slot), held.count());
        // SAFETY: the words are released after the lease is published, and a toe or a reaper acquires
        // a word before it scans.
        unsafe { Lease::of_held(&self.table.0, slots, summary, site) }
    }

    /// Turns it into a pointer that is not null. It lasts until that is given to
    /// [`from_raw`](Self::from_raw).
    #[must_use = "losing the pointer leaves the buffers locked"]
    pub fn into_raw(self) -> *mut c_void {
        Box::into_raw(Box::new(self)).cast()
    }

    /// Takes back a relocation from [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// `raw` came from `Relocation::<T>::into_raw`, with the same `T`, and is taken back only once.
    pub unsafe fn from_raw(raw: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        *unsafe { Box::from_raw(raw.cast()) }
    }

    /// Releases the buffers at whose first mentions `should_go` holds.
    #[inline]
    pub(super) fn release_if(&mut self, mut should_go: impl FnMut(usize) -> bool) {
        let parts = self.parts.iter_mut().enumerate();
        let entries = parts.filter_map(|(index, part)| part.entry.take_if(|_| should_go(index)));
        if entries.map(drop).count() > 0 {
            self.table.notify_watchers();
        }
    }
}

impl<T> Drop for Relocation<T> {
    #[inline]
    fn drop(&mut self) {
        self.release_if(|_| true);
    }
}

/// Shows the buffers that it still holds.
impl<T: fmt::Debug> fmt::Debug for Relocation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held = (0..self.len()).filter(|&index| self.is_held(index));
        let entries = held.map(|index| (self.key(index), self.place(index)));
        f.write_str("Relocation ")?;
        f.debug_map().entries(entries).finish()
    }
}
