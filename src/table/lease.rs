//! [`Lease`]: a tick on each of many buffers, kept in one record.

use super::Key;
use super::record::{self, MAX_LEN, ORPHANED, Record, Tenancy, WATCHED};
use super::shared::{Home, Keeper};
use super::slot::Slot;
use crate::ledger::{self, Site};
use crate::refused::{Denied, Refused};
use crate::sys::{AtomicPtr, Ordering::Relaxed, from_here};
use core::ffi::c_void;
use core::fmt;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

/// A tick on each buffer of a launch. Dropping it, on any thread, is the tack. It may outlive its
/// thread and every handle of its [`Table`](super::Table).
///
/// The tack never waits or allocates. It runs the wakers of tasks that wait for it, and the places'
/// destructors if it was the last thing left of its table, but no other code of yours.
///
/// It can pass through a C callback:
///
/// ```
/// use std::ffi::c_void;
/// use ticktacktoe::{Lease, Table};
///
/// unsafe extern "C" fn on_completion(user_data: *mut c_void) {
///     // SAFETY: the launch passed a `Lease<u64>`, and the driver calls back once.
///     unsafe { Lease::<u64>::from_raw(user_data) }.tack();
/// }
///
/// let table = Table::new();
/// let keys = [table.insert(0_u64), table.insert(4096)];
/// let user_data = table.lease(&keys)?.into_raw();
/// assert!(table.relocate_idle(&keys).is_empty());
/// // SAFETY: as the driver would.
/// unsafe { on_completion(user_data) };
/// assert_eq!(table.relocate_idle(&keys).len(), 2);
/// # Ok::<(), ticktacktoe::Denied>(())
/// ```
#[must_use = "the ticks end when this is dropped"]
pub struct Lease<T> {
    record: NonNull<Record<T>>,
    /// The slots that it holds, in the record.
    slots: NonNull<[AtomicPtr<Slot<T>>]>,
    tenancy: Tenancy,
    in_ledger: ledger::Record,
}

// SAFETY: it shares the places, and may drop them. Its record belongs to no thread while it is live.
unsafe impl<T: Send + Sync> Send for Lease<T> {}
// SAFETY: as for Send; only `&mut self` writes to the record.
unsafe impl<T: Send + Sync> Sync for Lease<T> {}

/// A lease that nothing can refuse still needs its thread to have a ring.
#[cold]
#[track_caller]
fn past_owner_limit() -> ! {
    let limit = crate::gate::Gate::MAX_OWNERS;
    panic!("owner id limit reached: Gate::MAX_OWNERS is {limit}")
}

impl<T> Lease<T> {
    /// A lease of nothing, which must be published before it is given out.
    #[inline(always)]
    pub(super) fn open(home: &Home<T>, site: Site) -> Option<Self> {
        let (record, tenancy) = home.open_record()?;
        let mut lease = Self {
            record,
            slots: NonNull::from(&[]),
            tenancy,
            in_ledger: ledger::Record::FORGOTTEN,
        };
        lease.in_ledger = ledger::Record::lease(lease.record().name_in_ledger(), site);
        Some(lease)
    }

    /// A lease of `len` slots that the caller holds in another way, and so need not be checked.
    ///
    /// # Safety
    ///
    /// `slots` gives `len` slots of `home`, whose keys are in `summary`. The caller sees to it that no
    /// scan misses both this lease and its other hold.
    #[track_caller]
    pub(super) unsafe fn of_held<'a>(
        home: &Home<T>,
        (slots, len): (impl Iterator<Item = &'a Slot<T>>, usize),
        summary: u64,
        site: Site,
    ) -> Self
    where
        T: 'a,
    {
        assert!(len <= MAX_LEN, "a lease has at most {MAX_LEN} keys");
        let Some(mut lease) = Self::open(home, site) else {
            past_owner_limit()
        };
        // SAFETY: the lease is new.
        let room = unsafe { lease.record().reserve(0, len) };
        (room.iter().zip(slots)).for_each(|(room, slot)| record::put(room, slot));
        lease.slots = room.into();
        lease.record().publish(lease.tenancy, len, summary);
        lease
    }

    /// Publishes `keys` after those that it has, and then checks them. On an error it is no longer
    /// for its user, but its record may show the keys until it shrinks or ends. The caller has a tick
    /// in the word of `ticked`, and so need not wait for that.
    #[inline(always)]
    pub(super) fn append(&mut self, keys: &[Key], ticked: Option<Key>) -> Result<(), Denied> {
        let (record, kept) = (self.record(), self.len());
        if keys.len() > MAX_LEN - kept {
            let (index, why) = (MAX_LEN - kept, Refused::Full);
            return Err(Denied { index, why });
        }
        // SAFETY: `&mut self` has the lease to itself.
        let room = unsafe { record.reserve(kept, kept + keys.len()) };
        let added = &room[kept..];

        let slots = record.home.slots.view();
        let mut summary = if kept == 0 { 0 } else { record.summary() };
        try_each(keys, added, |key, room| {
            let slot = slots.get(key.index() as usize).ok_or(Refused::Retired)?;
            slot.prefetch();
            record::put(room, slot);
            summary |= key.summary();
            Ok(())
        })?;
        record.publish(self.tenancy, room.len(), summary);

        try_each(keys, added, |key, room| {
            // SAFETY: it has just been put there.
            let slot = unsafe { slot_in(room) };
            match from_here().keep_only(slot.admits_lease(key)) {
                Err(Refused::WouldBlock) if ticked == Some(key) => Ok(()),
                settled => settled,
            }
        })?;
        self.slots = room.into();
        Ok(())
    }

    #[inline]
    fn record(&self) -> &Record<T> {
        // SAFETY: a live lease keeps its table, of which the record is part.
        unsafe { self.record.as_ref() }
    }

    #[inline]
    fn pointers(&self) -> &[AtomicPtr<Slot<T>>] {
        // SAFETY: the record keeps every array that it has had.
        unsafe { self.slots.as_ref() }
    }

    #[inline]
    fn slots(&self) -> impl ExactSizeIterator<Item = &Slot<T>> {
        // SAFETY: these are the lease's own.
        self.pointers().iter().map(|room| unsafe { slot_in(room) })
    }

    /// How many keys it was given, repeats included.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether it was given no keys.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The place of the key that was given at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is out of range.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn place(&self, index: usize) -> &T {
        // SAFETY: the pointer is the lease's own, and it holds that buffer.
        unsafe { slot_in(&self.pointers()[index]).place() }
    }

    /// The places, in the order of the keys.
    #[inline]
    pub fn places(&self) -> impl ExactSizeIterator<Item = &T> {
        // SAFETY: the lease holds these buffers.
        self.slots().map(|slot| unsafe { slot.place() })
    }

    /// Adds a tick on each of `keys`, or on none. They follow the keys that it has.
    ///
    /// It never waits, because a move that it waited for might be waiting for this lease. To wait,
    /// drop the lease and ask for all the keys together.
    ///
    /// ```
    /// let table = ticktacktoe::Table::new();
    /// let mut sequence = table.lease(&[table.insert("prompt")])?;
    /// sequence.try_extend(&[table.insert("next block")])?;
    /// assert_eq!(*sequence.place(1), "next block");
    /// # Ok::<(), ticktacktoe::Denied>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`try_lease`](super::Table::try_lease), even for a key that it has already. The index is
    /// into `keys`, and the lease is as it was.
    pub fn try_extend(&mut self, keys: &[Key]) -> Result<(), Denied> {
        // With this look first, polling a buffer does not keep a toe waiting for this lease.
        self.record().home.may_lease(keys)?;
        self.append(keys, None).map_err(|denied| {
            let record = self.record();
            record.shrink(self.tenancy, self.len());
            record.home.written.ends.signal();
            record.home.explain(keys.iter().copied(), denied)
        })
    }

    /// Ends the ticks. The same as dropping it.
    #[inline]
    pub fn tack(self) {}

    /// Turns the lease into a pointer that is not null. The ticks last until that is given to
    /// [`from_raw`](Self::from_raw). It allocates only with the `diagnostics` feature.
    #[must_use = "losing the pointer leaks the ticks"]
    pub fn into_raw(self) -> *mut c_void {
        if size_of::<ledger::Record>() == 0 {
            ManuallyDrop::new(self).record.as_ptr().cast()
        } else {
            Box::into_raw(Box::new(self)).cast()
        }
    }

    /// Takes back a lease from [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// `raw` came from `Lease::<T>::into_raw`, with the same `T`, and is taken back only once.
    #[inline]
    pub unsafe fn from_raw(raw: *mut c_void) -> Self {
        if size_of::<ledger::Record>() != 0 {
            // SAFETY: the caller's promise; this undoes the second branch of `into_raw`.
            return *unsafe { Box::from_raw(raw.cast()) };
        }
        // SAFETY: the caller's promise; this undoes the first, and the lease has kept its record.
        let record: &Record<T> = unsafe { &*raw.cast() };
        let (tenancy, slots) = record.live().expect("a raw lease is taken back once");
        Self {
            record: record.into(),
            slots: slots.into(),
            tenancy,
            in_ledger: ledger::Record::FORGOTTEN,
        }
    }

    /// Lends a lease from [`into_raw`](Self::into_raw) to `look`, and leaves the pointer valid.
    ///
    /// # Safety
    ///
    /// `raw` came from `Lease::<T>::into_raw`, with the same `T`. It has not been taken back, and is
    /// neither taken back nor extended during the call.
    #[inline]
    pub unsafe fn with_raw<R>(raw: *const c_void, look: impl FnOnce(&Self) -> R) -> R {
        if size_of::<ledger::Record>() != 0 {
            // SAFETY: the caller's promise; the pointer is a box's.
            return look(unsafe { &*raw.cast() });
        }
        // SAFETY: the caller's promise; this only reads the record, and the copy is not dropped.
        look(&ManuallyDrop::new(unsafe {
            Self::from_raw(raw.cast_mut())
        }))
    }

    /// [`try_extend`](Self::try_extend) for a lease from [`into_raw`](Self::into_raw), whose pointer
    /// stays valid.
    ///
    /// # Errors
    ///
    /// As for `try_extend`.
    ///
    /// # Safety
    ///
    /// `raw` came from `Lease::<T>::into_raw`, with the same `T`. It has not been taken back, and
    /// nothing else uses it during the call.
    pub unsafe fn try_extend_raw(raw: *mut c_void, keys: &[Key]) -> Result<(), Denied> {
        if size_of::<ledger::Record>() != 0 {
            // SAFETY: the caller's promise; the pointer is a box's.
            return unsafe { &mut *raw.cast::<Self>() }.try_extend(keys);
        }
        // SAFETY: the caller's promise. The record has all that changes, and the copy is not dropped.
        ManuallyDrop::new(unsafe { Self::from_raw(raw) }).try_extend(keys)
    }

    /// The tack of a lease that somebody waits for, or that may be the last of its table.
    ///
    /// It takes the lease's fields, so that a lease can stay in registers.
    ///
    /// # Safety
    ///
    /// The caller gives up the lease that has `tenancy` of `record`.
    #[cold]
    #[inline(never)]
    unsafe fn end_and_tell(record: NonNull<Record<T>>, tenancy: Tenancy) {
        // SAFETY: the lease keeps its table, and then the keeper does.
        let record = unsafe { record.as_ref() };
        let home = record.home.keep();
        let flags = record.closing().close(tenancy);
        if flags & ORPHANED != 0 {
            // SAFETY: whoever set the flag added a count for this tenancy.
            drop(unsafe { Keeper::attach(&home) });
        }
        if flags & WATCHED != 0 {
            record.topic().wake_all();
        }
        home.written.ends.signal();
    }
}

/// Calls `step` with each key and its room, in order, until one is refused.
///
/// A step is about eight instructions, and the compiler does not unroll a loop that may stop early.
#[inline(always)]
fn try_each<R>(
    keys: &[Key],
    rooms: &[R],
    mut step: impl FnMut(Key, &R) -> Result<(), Refused>,
) -> Result<(), Denied> {
    /// More gains nothing, and a kernel's operands are often this many.
    const UNROLLED: usize = 4;
    let rooms = &rooms[..keys.len()];
    let mut step = |index: usize, key, room| step(key, room).map_err(|why| Denied { index, why });
    let mut done = 0;
    for (keys, rooms) in keys
        .chunks_exact(UNROLLED)
        .zip(rooms.chunks_exact(UNROLLED))
    {
        for offset in 0..UNROLLED {
            step(done + offset, keys[offset], &rooms[offset])?;
        }
        done += UNROLLED;
    }
    for index in keys.len() - keys.len() % UNROLLED..keys.len() {
        step(index, keys[index], &rooms[index])?;
    }
    Ok(())
}

/// # Safety
///
/// The caller's lease has put a slot in `room`.
#[inline]
unsafe fn slot_in<T>(room: &AtomicPtr<Slot<T>>) -> &Slot<T> {
    // SAFETY: slots live as long as records. Relaxed: the store is the lease's own.
    unsafe { &*room.load(Relaxed) }
}

impl<T> Drop for Lease<T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.in_ledger.end();
        let (record, start) = (self.record(), from_here());
        // The look at the table comes first: once the record is closed, it may be freed.
        if record.home.is_watched() || !record.closing().try_close(self.tenancy) {
            // SAFETY: the lease has not ended, and is not used again.
            unsafe { Self::end_and_tell(self.record, self.tenancy) };
        }
        start.keep_only(());
    }
}

impl<T> Clone for Lease<T> {
    /// Another lease of the same buffers. It never waits, and works on retired ones.
    ///
    /// # Panics
    ///
    /// Past [`Gate::MAX_OWNERS`](crate::Gate::MAX_OWNERS) threads.
    #[track_caller]
    fn clone(&self) -> Self {
        let (record, slots) = (self.record(), (self.slots(), self.len()));
        // SAFETY: this lease holds the slots until they have been handed over.
        let clone = unsafe { Self::of_held(&record.home, slots, record.summary(), Site::caller()) };
        self.slots().for_each(Slot::hand_over);
        (record.home).adopt_if_orphaned(clone.record(), clone.tenancy);
        clone
    }
}

impl<T: fmt::Debug> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lease ")?;
        f.debug_list().entries(self.places()).finish()
    }
}
