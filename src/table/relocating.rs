//! The calls that give a relocation.

use super::taking::Requests;
use super::{Key, Relocation, Table};
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::Denied;
use crate::waiter::Patience;
use std::time::{Duration, Instant};

#[inline]
fn toes(keys: &[Key]) -> impl Requests {
    keys.iter().map(|&key| (key, Mode::Toe))
}

impl<T> Table<T> {
    /// Takes the buffers of `keys` in order to move them: all of them, or none. It holds back new
    /// leases of them, and waits for those in flight. A key that repeats names one toe.
    ///
    /// A caller that has a lease of one of them waits for itself.
    ///
    /// # Errors
    ///
    /// See [the table's](Self#errors).
    #[track_caller]
    pub fn relocate(&self, keys: &[Key]) -> Result<Relocation<T>, Denied> {
        self.take_as_thread(toes(keys), Patience::Forever, Site::caller())
    }

    /// [`relocate`](Self::relocate), without waiting.
    #[track_caller]
    pub fn try_relocate(&self, keys: &[Key]) -> Result<Relocation<T>, Denied> {
        self.take_as_thread(toes(keys), Patience::None, Site::caller())
    }

    /// [`relocate`](Self::relocate), waiting at most `timeout` in all.
    #[track_caller]
    pub fn try_relocate_for(
        &self,
        keys: &[Key],
        timeout: Duration,
    ) -> Result<Relocation<T>, Denied> {
        self.take_as_thread(toes(keys), Patience::For(timeout).start(), Site::caller())
    }

    /// [`relocate`](Self::relocate), waiting until `deadline` at the latest.
    #[track_caller]
    pub fn try_relocate_until(
        &self,
        keys: &[Key],
        deadline: Instant,
    ) -> Result<Relocation<T>, Denied> {
        self.take_as_thread(toes(keys), Patience::Until(deadline), Site::caller())
    }

    /// [`relocate`](Self::relocate) as a future, for any runtime. Dropping it leaves nothing held. One
    /// that is no longer polled keeps what it has taken so far.
    #[track_caller]
    pub fn relocate_async(
        &self,
        keys: &[Key],
    ) -> impl Future<Output = Result<Relocation<T>, Denied>> {
        self.take(toes(keys), Patience::Task, Site::caller())
    }

    /// Takes those of `keys` that nobody holds, in order to move them. It never waits.
    ///
    /// The relocation lists each of them once, in the order given. Keys that are busy or retired are
    /// left out, and launches that use them are not held up.
    ///
    /// ```
    /// let table = ticktacktoe::Table::new();
    /// let (hot, cold) = (table.insert(Some(0_u64)), table.insert(Some(4096)));
    /// let _launch = table.lease(&[hot])?;
    ///
    /// let mut victims = table.relocate_idle(&[hot, cold]);
    /// assert_eq!((victims.len(), victims.key(0)), (1, cold));
    /// assert_eq!(victims.commit(0, None), Some(4096));
    /// # Ok::<(), ticktacktoe::Denied>(())
    /// ```
    #[track_caller]
    pub fn relocate_idle(&self, keys: &[Key]) -> Relocation<T> {
        self.take_idle(keys, Site::caller())
    }

    /// Takes ticks and toes together: all of them, or none. A key that repeats is taken once, in the
    /// stronger mode. That is how spilled operands come back with no gap for an evictor.
    ///
    /// ```
    /// use ticktacktoe::{Mode, Table};
    ///
    /// let table = Table::new();
    /// let (weights, spilled) = (table.insert(Some(0_u64)), table.insert(None));
    /// let mut operands = table.acquire(&[(weights, Mode::Tick), (spilled, Mode::Toe)])?;
    /// operands.commit(1, Some(4096)); // loaded
    /// let launch = operands.downgrade();
    /// assert!(launch.places().all(Option::is_some));
    /// # Ok::<(), ticktacktoe::Denied>(())
    /// ```
    ///
    /// # Errors
    ///
    /// See [the table's](Self#errors).
    #[track_caller]
    pub fn acquire(&self, requests: &[(Key, Mode)]) -> Result<Relocation<T>, Denied> {
        self.acquire_within(requests, Patience::Forever)
    }

    /// [`acquire`](Self::acquire), without waiting.
    #[track_caller]
    pub fn try_acquire(&self, requests: &[(Key, Mode)]) -> Result<Relocation<T>, Denied> {
        self.acquire_within(requests, Patience::None)
    }

    /// [`acquire`](Self::acquire), waiting at most `timeout` in all.
    #[track_caller]
    pub fn try_acquire_for(
        &self,
        requests: &[(Key, Mode)],
        timeout: Duration,
    ) -> Result<Relocation<T>, Denied> {
        self.acquire_within(requests, Patience::For(timeout).start())
    }

    /// [`acquire`](Self::acquire), waiting until `deadline` at the latest.
    #[track_caller]
    pub fn try_acquire_until(
        &self,
        requests: &[(Key, Mode)],
        deadline: Instant,
    ) -> Result<Relocation<T>, Denied> {
        self.acquire_within(requests, Patience::Until(deadline))
    }

    /// [`acquire`](Self::acquire) as a future, like [`relocate_async`](Self::relocate_async).
    #[track_caller]
    pub fn acquire_async(
        &self,
        requests: &[(Key, Mode)],
    ) -> impl Future<Output = Result<Relocation<T>, Denied>> {
        self.take(requests.iter().copied(), Patience::Task, Site::caller())
    }

    #[track_caller]
    fn acquire_within(
        &self,
        requests: &[(Key, Mode)],
        patience: Patience,
    ) -> Result<Relocation<T>, Denied> {
        self.take_as_thread(requests.iter().copied(), patience, Site::caller())
    }
}
