//! Where one lease says which slots it holds, and where a toe waits for its tack.
//!
//! A record serves one lease after another, and each such *tenancy* has a number. Records are never
//! freed before their table, so a toe may read any of them at any time. It may then see parts of
//! several tenancies. But every store here is Release and every load of a scan Acquire, and a tenancy
//! begins only once its thread has acquired the end of the one before. So a scan either sees all of a
//! lease that it must not miss, or something later, and in that case comes after that lease's tack.

use super::pointers::Pointers;
use super::shared::Home;
use super::slot::Slot;
use super::wanted::Wanted;
use crate::sys::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sys::{self, AtomicPtr, AtomicU64};
use crate::waiter::condition::Topic;

/// In `closed`: somebody waits for this tenancy to end or shrink.
pub(super) const WATCHED: u64 = 1 << 0;
/// In `closed`: the table has no handle, and this tenancy counts as one of its keepers.
pub(super) const ORPHANED: u64 = 1 << 1;

/// The most keys of one lease.
pub(super) const MAX_LEN: usize = u32::MAX as usize;

/// The number of a tenancy, in the high half as a record's words have it. It wraps, and is only ever
/// compared with the next or the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Tenancy(u64);

impl Tenancy {
    const ONE: u64 = 1 << 32;

    #[inline]
    fn of(word: u64) -> Self {
        Self(word & !(Self::ONE - 1))
    }

    #[inline]
    fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    fn next(self) -> Self {
        Self(self.0.wrapping_add(Self::ONE))
    }
}

/// A cache line to itself. The records of one chunk, and so both lines of a pair, are one thread's.
#[repr(align(64))]
pub(super) struct Record<T> {
    /// The union of [`Key::summary`](super::Key::summary) over the lease's keys, which lets a scan for
    /// a few keys pass most records with one load.
    summary: AtomicU64,
    /// The newest tenancy, above the length of its lease. Only that lease stores it.
    opened: AtomicU64,
    /// The last tenancy that has ended, above the flags of the next. It is written only by
    /// read-modify-writes, so a tack and a flag cannot miss each other.
    closed: AtomicU64,
    slots: Pointers<Slot<T>>,
    pub(super) home: Home<T>,
}

// SAFETY: its writer is whoever has its lease, and all else is atomic.
unsafe impl<T: Send + Sync> Sync for Record<T> {}

/// One slot that a scan has found in a record.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    pub(super) tenancy: Tenancy,
    /// Where it is in the lease.
    pub(super) position: usize,
    address: usize,
    /// What the scan's [`Wanted`] calls it.
    pub(super) index: usize,
}

/// The lease's side.
impl<T> Record<T> {
    pub(super) fn new(home: Home<T>) -> Self {
        Self {
            summary: AtomicU64::new(0),
            opened: AtomicU64::new(0),
            closed: AtomicU64::new(0),
            slots: Pointers::new(),
            home,
        }
    }

    /// Begins a tenancy with no slots, if the last has ended. Only the thread of the record's ring
    /// calls it.
    #[inline]
    pub(super) fn try_open(&self) -> Option<Tenancy> {
        // Acquire: pairs with the Release in `try_close` and `close`.
        let ended = Tenancy::of(self.closed.load(Acquire));
        // Relaxed: only the ring's thread changes the number.
        (Tenancy::of(self.opened.load(Relaxed)) == ended).then(|| {
            // Release: pairs with the Acquire in `live`.
            self.opened.store(ended.next().bits(), Release);
            ended.next()
        })
    }

    /// Room for `len` slots, of which the first `kept` are the lease's so far.
    ///
    /// # Safety
    ///
    /// The caller has the record's lease to itself.
    #[inline]
    pub(super) unsafe fn reserve(&self, kept: usize, len: usize) -> &[AtomicPtr<Slot<T>>] {
        // SAFETY: a tenancy begins after the last has ended, so there is one writer at a time.
        unsafe { self.slots.reserve(kept, len) }
    }

    /// The summary, for the lease itself, which wrote it.
    #[inline]
    pub(super) fn summary(&self) -> u64 {
        self.summary.load(Relaxed)
    }

    /// Shows the first `len` slots to every scan that the caller's later loads do not see.
    #[inline]
    pub(super) fn publish(&self, tenancy: Tenancy, len: usize, summary: u64) {
        // Release: pairs with the Acquire in `hits`.
        self.summary.store(summary, Release);
        // Release: pairs with the Acquire in `live`.
        self.opened.store(tenancy.bits() | len as u64, Release);
        // Pairs with the fence of a scan, a new watch or the last handle: either that sees this
        // record, or the lease sees its word, its count or its flag.
        sys::fence(SeqCst);
    }

    /// Takes back the slots from `len` on.
    pub(super) fn shrink(&self, tenancy: Tenancy, len: usize) {
        // Release: pairs with the Acquire in `live`.
        self.opened.store(tenancy.bits() | len as u64, Release);
        // Release: pairs with the Acquire in `flag`. Whoever is not seen here sees the new length.
        if self.closed.fetch_or(0, Release) & WATCHED != 0 {
            self.topic().wake_all();
        }
    }

    /// The word that ends a tenancy. The record may be freed once that is written, so the tack must
    /// hold no reference to the rest.
    #[inline]
    pub(super) fn closing(&self) -> Closing<'_> {
        Closing(&self.closed)
    }

    pub(super) fn topic(&self) -> Topic {
        Topic::of(self)
    }
}

pub(super) struct Closing<'a>(&'a AtomicU64);

impl Closing<'_> {
    /// Ends `tenancy`, unless it has a flag.
    #[inline]
    pub(super) fn try_close(self, tenancy: Tenancy) -> bool {
        let (live, ended) = (tenancy.0.wrapping_sub(Tenancy::ONE), tenancy.bits());
        // Release: pairs with the Acquire in `live`, `flag` and `try_open`.
        (self.0.compare_exchange(live, ended, Release, Relaxed)).is_ok()
    }

    /// Ends `tenancy`, and gives its flags.
    pub(super) fn close(self, tenancy: Tenancy) -> u64 {
        // Release: as in `try_close`. Acquire: pairs with the Release in `flag`, so that an orphan
        // is counted as a keeper before it stops being one.
        self.0.swap(tenancy.bits(), AcqRel) & (WATCHED | ORPHANED)
    }
}

/// The side of those who scan.
impl<T> Record<T> {
    /// The tenancy that has not ended, if there is one, and the slots of its lease.
    #[inline]
    pub(super) fn live(&self) -> Option<(Tenancy, &[AtomicPtr<Slot<T>>])> {
        // Acquire: pairs with the Release in `try_open`, `publish` and `shrink`.
        let opened = self.opened.load(Acquire);
        // Acquire: pairs with the Release in `try_close` and `close`.
        let ended = Tenancy::of(self.closed.load(Acquire));
        // SAFETY: a lease reserves room before it publishes a length.
        let slots = || unsafe { self.slots.read(opened as u32 as usize) };
        (Tenancy::of(opened) == ended.next()).then(|| (ended.next(), slots()))
    }

    /// The slots of the live lease that are `wanted`.
    #[inline(always)]
    pub(super) fn hits(&self, wanted: &Wanted) -> impl Iterator<Item = Hit> {
        // Acquire: pairs with the Release in `publish`.
        let may_hit = self.summary.load(Acquire) & wanted.summary() != 0;
        let live = may_hit.then(|| self.live()).flatten();
        let (tenancy, slots) = live.unwrap_or((Tenancy(0), &[]));
        let mut from = 0;
        core::iter::from_fn(move || {
            while from < slots.len() {
                let (position, address) = sift(slots, from, wanted)?;
                from = position + 1;
                if let Some(index) = wanted.index_of(address) {
                    return Some(Hit {
                        tenancy,
                        position,
                        address,
                        index,
                    });
                }
            }
            None
        })
    }

    pub(super) fn still_has(&self, hit: Hit) -> bool {
        self.live().is_some_and(|(tenancy, slots)| {
            tenancy == hit.tenancy && slots.get(hit.position).map(address_in) == Some(hit.address)
        })
    }

    /// Sets `flag` on `tenancy`. Returns false if that has ended, or has the flag already.
    pub(super) fn flag(&self, tenancy: Tenancy, flag: u64) -> bool {
        let set = |closed| {
            let is_live = Tenancy::of(closed).next() == tenancy;
            (is_live && closed & flag == 0).then_some(closed | flag)
        };
        // Acquire: pairs with the Release of a tack or of `shrink`. Release: pairs with `close`.
        self.closed.fetch_update(AcqRel, Acquire, set).is_ok()
    }

    /// The ledger knows a lease by this.
    #[inline]
    pub(super) fn name_in_ledger(&self) -> &AtomicU64 {
        &self.closed
    }
}

/// The position and address of the first of `slots`, from `from` on, that may be `wanted`.
///
/// A scan spends its time here. Out of line its loop has the registers to itself, and the loop over the
/// records stays small. It is unrolled because the compiler does not do that to one that may stop early.
#[inline(never)]
fn sift<T>(slots: &[AtomicPtr<Slot<T>>], from: usize, wanted: &Wanted) -> Option<(usize, usize)> {
    const UNROLLED: usize = 4;
    let (may_be_wanted, mut position) = (wanted.sieve(), from);
    let mut first_of = |group: &[_]| {
        for address in group.iter().map(address_in) {
            if may_be_wanted(address) {
                return Some((position, address));
            }
            position += 1;
        }
        None
    };
    let mut groups = slots[from..].chunks_exact(UNROLLED);
    (groups.find_map(&mut first_of)).or_else(|| first_of(groups.remainder()))
}

#[inline]
fn address_in<T>(slot: &AtomicPtr<Slot<T>>) -> usize {
    // Acquire: pairs with the Release in `put`, for a pointer of a later tenancy.
    slot.load(Acquire).addr()
}

/// Writes one slot of a lease.
#[inline]
pub(super) fn put<T>(room: &AtomicPtr<Slot<T>>, slot: &Slot<T>) {
    // Release: pairs with the Acquire in `address_in`.
    room.store(core::ptr::from_ref(slot).cast_mut(), Release);
}
