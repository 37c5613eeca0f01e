//! Locks for short sections that many threads run and few must exclude.

use crate::spread::spread;
use crate::sys::{Lock, LockGuard, STRIPES};

/// Aligned to two cache lines, since processors fetch them in pairs.
#[repr(align(128))]
struct Stripe(Lock<()>);

pub(crate) struct Stripes([Stripe; STRIPES]);

impl Stripes {
    pub(crate) const fn new() -> Self {
        Self([const { Stripe(Lock::new(())) }; STRIPES])
    }

    /// Locks the one stripe that `key` picks.
    #[inline]
    pub(crate) fn lock(&self, key: usize) -> LockGuard<'_, ()> {
        self.0[spread(key, STRIPES)].0.lock()
    }

    /// Returns once every section that began before the call has ended. One that begins after its
    /// stripe was passed sees what the caller did before the call.
    #[cfg(feature = "relocatable")]
    pub(crate) fn pass_through(&self) {
        for stripe in &self.0 {
            drop(stripe.0.lock());
        }
    }

    /// Ends the sections of threads that a `fork` has left behind.
    ///
    /// # Safety
    ///
    /// The caller is the only thread, and is in no section.
    pub(crate) unsafe fn break_open(&self) {
        for stripe in &self.0 {
            // SAFETY: the caller's promise. A stripe has no value to mend.
            unsafe { stripe.0.break_open() };
        }
    }
}
