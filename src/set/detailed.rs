//! The acquisitions that say which member was refused. A set's own are these, less that index.

use super::{Member, Set, SetGuard};
use crate::ledger::Site;
use crate::refused::Denied;
use crate::waiter::Patience;
use std::time::{Duration, Instant};

/// A view of a [`Set`], whose calls are the set's but fail with a [`Denied`]. Its index is that of the
/// member's first mention.
///
/// ```
/// # #[cfg(feature = "relocatable")] {
/// use ticktacktoe::{Refused, Relocatable, Set};
///
/// let buffers = [0_u64, 4096, 8192].map(Relocatable::new);
/// buffers[2].retire(drop).unwrap();
/// let denied = Set::ticks(&buffers).detailed().acquire().unwrap_err();
/// assert_eq!((denied.index, denied.why), (2, Refused::Retired));
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a set holds nothing until it is acquired"]
pub struct DetailedSet<'a, M>(pub(super) &'a Set<M>);

impl<'a, M: Member> DetailedSet<'a, M> {
    /// See [`Set::acquire`].
    ///
    /// # Panics
    ///
    /// If this thread owns a member's reentrant toe.
    #[inline(always)]
    #[track_caller]
    pub fn acquire(&self) -> Result<SetGuard<M>, Denied> {
        self.0.take_as_thread(Patience::Forever)
    }

    /// See [`Set::try_acquire`].
    #[inline]
    #[track_caller]
    pub fn try_acquire(&self) -> Result<SetGuard<M>, Denied> {
        self.0.take_as_thread(Patience::None)
    }

    /// See [`Set::try_acquire_for`].
    #[track_caller]
    pub fn try_acquire_for(&self, timeout: Duration) -> Result<SetGuard<M>, Denied> {
        self.0.take_as_thread(Patience::For(timeout))
    }

    /// See [`Set::try_acquire_until`].
    #[track_caller]
    pub fn try_acquire_until(&self, deadline: Instant) -> Result<SetGuard<M>, Denied> {
        self.0.take_as_thread(Patience::Until(deadline))
    }

    /// See [`Set::acquire_async`].
    #[track_caller]
    pub fn acquire_async(
        &self,
    ) -> impl Future<Output = Result<SetGuard<M>, Denied>> + Send + use<'a, M> {
        let (set, site) = (self.0, Site::caller());
        set.take_as_task(site)
    }
}
