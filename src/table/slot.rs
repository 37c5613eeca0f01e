//! One buffer's word and place, and the tenants that follow one another in them.
//!
//! A vacant slot's word is retired. A new tenant's generation and place are written first, and then
//! the word is opened. So whoever sees an open word and *then* its own generation has the right tenant.

use super::Key;
use crate::gate::{Door, Gate};
use crate::refused::Refused;
use crate::stripes::Stripes;
use crate::sys::Ordering::{Acquire, Relaxed, Release};
use crate::sys::{self, AtomicU32, LockGuard, UnsafeCell};
use crate::word::{DEPTH, RETIRED, Word};
use core::mem::MaybeUninit;
use core::ops::Deref;
use core::ptr::NonNull;

sys::global! {
    /// Every write to a place holds its stripe, so that `peek` can read one with no lease.
    static PLACES: Stripes = Stripes::new();
}

sys::after_fork!(unlock_stripes);

/// A place that was being written stays behind that thread's toe. Only `peek` could read it half
/// written, which docs/platforms.md forbids to the child.
///
/// # Safety
///
/// The caller is the only thread, and holds no stripe.
unsafe fn unlock_stripes() {
    // SAFETY: the caller's promise.
    unsafe { PLACES.break_open() }
}

pub(super) struct Slot<T> {
    pub(super) gate: Gate,
    /// Relaxed: the word orders it.
    generation: AtomicU32,
    /// Whether a lease was cloned while a scan for this slot may have been under way.
    is_handed_over: AtomicU32,
    /// Initialised from the opening of the word until the tenant is reaped.
    place: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the word and the leases guard the place, which any thread may read, replace or take.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    pub(super) fn vacant() -> Self {
        let slot = Self {
            gate: Gate::new(),
            generation: AtomicU32::new(0),
            is_handed_over: AtomicU32::new(0),
            place: UnsafeCell::new(MaybeUninit::uninit()),
        };
        slot.gate.retire();
        slot
    }

    #[inline]
    pub(super) fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    /// Starts to fetch the slot into the cache, which a load after a fence could not do until then.
    #[inline]
    pub(super) fn prefetch(&self) {
        #[cfg(all(target_arch = "x86_64", target_feature = "sse", not(miri)))]
        // SAFETY: the target has SSE, and a prefetch accesses nothing.
        unsafe {
            use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(core::ptr::from_ref(&self.gate).cast());
        }
    }

    #[inline]
    pub(super) fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    /// The word, if `key` names the slot's tenant and that is not retired.
    #[inline]
    pub(super) fn word_for(&self, key: Key) -> Option<Word> {
        let word = self.gate.load_after_releases();
        (word.lacks(RETIRED) && self.generation() == key.generation()).then_some(word)
    }

    /// Whether a lease of `key` that is published and fenced holds the buffer.
    #[inline]
    pub(super) fn admits_lease(&self, key: Key) -> Result<(), Refused> {
        let word = self.gate.load_after_releases();
        if self.generation() != key.generation() {
            Err(Refused::Retired)
        } else if word.admits_new_tick() {
            Ok(())
        } else {
            Err(refusal(word))
        }
    }

    /// For a clone that is published and fenced. A toe or a reaper may have scanned the clone's
    /// record too early, and may come to the original's too late, so this tells it to scan again.
    #[inline]
    pub(super) fn hand_over(&self) {
        if self.gate.load().has(DEPTH | RETIRED) {
            // Release: pairs with the Acquire in `begin_scan`.
            self.is_handed_over.swap(1, Release);
        }
    }

    /// Only the slot's toe or its reaper calls it, so one scan at a time relies on the flag.
    #[inline]
    pub(super) fn begin_scan(&self) {
        if self.was_handed_over() {
            // Acquire: pairs with the Release in `hand_over`, so the scan sees those clones.
            self.is_handed_over.swap(0, Acquire);
        }
    }

    /// Relaxed: a scan that missed both records has acquired the original's tack, which came later.
    #[inline]
    pub(super) fn was_handed_over(&self) -> bool {
        self.is_handed_over.load(Relaxed) != 0
    }

    fn lock_place(&self) -> LockGuard<'static, ()> {
        PLACES.lock(self.address())
    }

    /// Takes a new tenant, and gives its generation. It gives `place` back while the last tenant's
    /// waiters have not all left.
    ///
    /// # Safety
    ///
    /// The slot is vacant, its generation is not the last, and only the caller may fill it.
    pub(super) unsafe fn fill(&self, place: T) -> Result<u32, T> {
        if self.gate.load().0 != RETIRED {
            return Err(place);
        }
        let generation = self.generation() + 1;
        let stripe = self.lock_place();
        self.generation.store(generation, Relaxed);
        // SAFETY: nobody holds a vacant slot, and the stripe keeps out `peek`.
        self.place.with_mut(|cell| unsafe { (*cell).write(place) });
        drop(stripe);
        if self.gate.reopen() {
            Ok(generation)
        } else {
            // SAFETY: it has just been written, and the word is still retired.
            Err(unsafe { self.take() })
        }
    }

    /// # Safety
    ///
    /// The place is initialised, nobody holds it or can come to, and it is taken once.
    pub(super) unsafe fn take(&self) -> T {
        // SAFETY: the caller's promise. A `peek` may still be reading it, as this does.
        self.place
            .with(|cell| unsafe { (*cell).assume_init_read() })
    }

    /// # Safety
    ///
    /// The caller holds the buffer while the reference lives, and does not replace the place.
    #[inline]
    pub(super) unsafe fn place(&self) -> &T {
        // SAFETY: the caller's promise.
        self.place.with(|cell| unsafe { (*cell).assume_init_ref() })
    }

    /// # Safety
    ///
    /// The caller holds the toe, no lease is left, and no reference from `place` lives.
    pub(super) unsafe fn replace(&self, place: T) -> T {
        let _stripe = self.lock_place();
        // SAFETY: the caller's promise, and the stripe keeps out `peek`.
        (self.place)
            .with_mut(|cell| core::mem::replace(unsafe { (*cell).assume_init_mut() }, place))
    }

    pub(super) fn peek(&self, key: Key) -> Option<T>
    where
        T: Copy,
    {
        let _stripe = self.lock_place();
        self.word_for(key)?;
        // SAFETY: the tenant's place was written before its word opened, and the stripe keeps out
        // every other write. Reaping a `Copy` place leaves it as it is.
        Some(*unsafe { self.place() })
    }
}

/// Out of line, or the compiler would work it out for every key of a lease that is let in.
#[cold]
#[inline(never)]
fn refusal(word: Word) -> Refused {
    if word.has(RETIRED) {
        Refused::Retired
    } else {
        Refused::WouldBlock
    }
}

/// A slot of a table that its owner keeps alive, through a handle.
pub(super) struct SlotPointer<T>(NonNull<Slot<T>>);

// SAFETY: it is a shared reference to a slot.
unsafe impl<T: Send + Sync> Send for SlotPointer<T> {}
// SAFETY: as for Send.
unsafe impl<T: Send + Sync> Sync for SlotPointer<T> {}

impl<T> SlotPointer<T> {
    /// # Safety
    ///
    /// The slot's table outlives the pointer and its clones.
    #[inline]
    pub(super) unsafe fn new(slot: &Slot<T>) -> Self {
        Self(slot.into())
    }
}

impl<T> Clone for SlotPointer<T> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<T> Deref for SlotPointer<T> {
    type Target = Slot<T>;

    #[inline]
    fn deref(&self) -> &Slot<T> {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Door for SlotPointer<T> {
    #[inline]
    fn gate(&self) -> &Gate {
        &self.gate
    }
}
