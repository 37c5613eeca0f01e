//! A count of references, for the types that must act when their last handle goes but cannot free
//! their memory then, as `Arc` would.

use crate::sys::Ordering::{AcqRel, Relaxed};
use crate::sys::{self, AtomicU64};

/// It starts with one reference, and stores how many there are beyond that. No program lives long
/// enough to leak 2^64 of them.
pub(crate) struct RefCount(AtomicU64);

impl RefCount {
    pub(crate) const fn one() -> Self {
        Self(AtomicU64::new(0))
    }

    /// The caller has a reference.
    #[inline]
    pub(crate) fn add(&self) {
        sys::commuting(|| {
            // Relaxed: the caller's own reference keeps the count from ending.
            self.0.fetch_add(1, Relaxed);
            false
        });
    }

    /// Gives up a reference, and says whether it was the last.
    #[inline]
    pub(crate) fn remove(&self) -> bool {
        // AcqRel: pairs with itself, so that the last comes after the work of all the others.
        sys::commuting(|| self.0.fetch_sub(1, AcqRel) == 0)
    }
}
