//! Where a buffer is: one copy for the gate's holders, and one that anybody can read.

use crate::sys::Ordering::{Acquire, Relaxed, Release};
use crate::sys::UnsafeCell;
use crate::sys::epoch::{self, Atomic, Owned};

pub(super) struct Place<T> {
    /// The place and its generation, guarded by the gate.
    current: UnsafeCell<(T, u64)>,
    /// The same, never null. A commit replaces the record, and the epoch frees the old one.
    published: Atomic<(T, u64)>,
}

// SAFETY: `current` is written only under the contract of `replace`, and read on many threads.
unsafe impl<T: Send + Sync> Sync for Place<T> {}

impl<T> Place<T> {
    /// The place and its generation.
    ///
    /// # Safety
    ///
    /// No `replace` runs while the reference lives, and the last one happened before this call.
    #[inline]
    pub(super) unsafe fn get(&self) -> (&T, u64) {
        // SAFETY: the caller's promise.
        let (place, generation) = self.current.with(|current| unsafe { &*current });
        (place, *generation)
    }
}

impl<T: Copy + Send + Sync + 'static> Place<T> {
    pub(super) fn new(place: T) -> Self {
        Self {
            current: UnsafeCell::new((place, 0)),
            published: Atomic::new((place, 0)),
        }
    }

    pub(super) fn peek(&self) -> (T, u64) {
        let pin = epoch::pin();
        // Acquire: pairs with the Release in `replace`, which publishes the record's contents.
        let record = self.published.load(Acquire, &pin);
        // SAFETY: it is never null, and the pin keeps it from being freed.
        *unsafe { record.deref() }
    }

    /// # Safety
    ///
    /// The caller has exclusive access, and no reference from `get` lives.
    pub(super) unsafe fn replace(&self, place: T) -> T {
        // Pinning runs other crates' deferred work, which may panic, so it comes before any change.
        let pin = epoch::pin();
        let (old, generation) = self.current.with_mut(|current| {
            // SAFETY: the caller's promise.
            let current = unsafe { &mut *current };
            core::mem::replace(current, (place, current.1 + 1))
        });
        // Release: pairs with the Acquire in `peek`.
        let record = self
            .published
            .swap(Owned::new((place, generation + 1)), Release, &pin);
        // SAFETY: no new reader can find the record, and `T` may be freed on any thread at any time.
        unsafe { pin.defer_destroy(record) };
        old
    }
}

impl<T> Drop for Place<T> {
    fn drop(&mut self) {
        // SAFETY: `&mut self` rules out a `peek`, and makes a Relaxed load see the last record.
        drop(unsafe {
            self.published
                .load(Relaxed, epoch::unprotected())
                .into_owned()
        });
    }
}
