//! The calls that give a lease.
//!
//! A lease that is refused withdraws, and waits with nothing held, so that one reload does not pin
//! thousands of other buffers. It waits for a tick in the word that refused it, and tries again while
//! it has that. If toes keep turning up elsewhere, it enters every word in order, as a set does.

use super::passing::Waiter;
use super::shared::Shared;
use super::wanted::Wanted;
use super::{Key, Lease, Table};
use crate::gate::AsTick;
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::{Denied, Refused};
use crate::sys::LEASE_ROUNDS;
use crate::waiter::{self, Patience};
use core::pin::pin;
use std::time::{Duration, Instant};

impl<T> Table<T> {
    /// Keeps the buffers of `keys` in place: all of them, or none. It waits while any is being moved,
    /// or a move waits for it.
    ///
    /// # Errors
    ///
    /// See [the table's](Self#errors).
    #[inline(always)]
    #[track_caller]
    pub fn lease(&self, keys: &[Key]) -> Result<Lease<T>, Denied> {
        self.lease_within(keys, Patience::Forever)
    }

    /// [`lease`](Self::lease), without waiting.
    #[inline(always)]
    #[track_caller]
    pub fn try_lease(&self, keys: &[Key]) -> Result<Lease<T>, Denied> {
        self.lease_within(keys, Patience::None)
    }

    /// [`lease`](Self::lease), waiting at most `timeout` in all.
    #[inline]
    #[track_caller]
    pub fn try_lease_for(&self, keys: &[Key], timeout: Duration) -> Result<Lease<T>, Denied> {
        self.lease_within(keys, Patience::For(timeout))
    }

    /// [`lease`](Self::lease), waiting until `deadline` at the latest.
    #[inline]
    #[track_caller]
    pub fn try_lease_until(&self, keys: &[Key], deadline: Instant) -> Result<Lease<T>, Denied> {
        self.lease_within(keys, Patience::Until(deadline))
    }

    /// [`lease`](Self::lease) as a future, for any runtime. Dropping it leaves nothing held.
    #[track_caller]
    pub fn lease_async(&self, keys: &[Key]) -> impl Future<Output = Result<Lease<T>, Denied>> {
        let site = Site::caller();
        async move {
            match self.lease_now(keys, site) {
                Err(denied) => {
                    let wait = pin!(self.wait_to_lease(keys, denied, Patience::Task, site));
                    waiter::as_task(wait).await
                }
                leased => leased,
            }
        }
    }

    /// All of the usual path is inlined, so that the lease stays in registers. A copy of it through
    /// memory stalls for as long as the fence takes.
    #[inline(always)]
    #[track_caller]
    fn lease_within(&self, keys: &[Key], patience: Patience) -> Result<Lease<T>, Denied> {
        let site = Site::caller();
        match self.lease_now(keys, site) {
            Ok(lease) => Ok(lease),
            // Unpacked, so that the two arms do not meet in memory.
            Err(denied) => Ok(self.refused(keys, denied, patience, site)?),
        }
    }

    #[inline(always)]
    fn lease_now(&self, keys: &[Key], site: Site) -> Result<Lease<T>, Denied> {
        // A withdrawal is an end, so a watcher that polled would wake itself again and again.
        if self.0.is_watched() {
            self.0.may_lease(keys)?;
        }
        self.publish(keys, None, site)
    }

    #[inline(always)]
    fn publish(&self, keys: &[Key], ticked: Option<Key>, site: Site) -> Result<Lease<T>, Denied> {
        let (index, why) = (0, Refused::Full);
        let mut lease = Lease::open(&self.0, site).ok_or(Denied { index, why })?;
        lease.append(keys, ticked)?;
        Ok(lease)
    }

    #[cold]
    #[inline(never)]
    fn refused(
        &self,
        keys: &[Key],
        denied: Denied,
        patience: Patience,
        site: Site,
    ) -> Result<Lease<T>, Denied> {
        waiter::as_thread(self.wait_to_lease(keys, denied, patience.start(), site))
    }

    /// The rest of a lease that was `denied`.
    async fn wait_to_lease(
        &self,
        keys: &[Key],
        mut denied: Denied,
        patience: Patience,
        site: Site,
    ) -> Result<Lease<T>, Denied> {
        let (shared, all) = (&*self.0, || keys.iter().copied());
        if denied.why != Refused::WouldBlock || !patience.may_wait() {
            return Err(shared.explain(all(), denied));
        }
        let waiting = shared.begin_waiting(all(), shared.slots_of(keys), Waiter::Lease)?;
        for _ in 0..LEASE_ROUNDS {
            let (index, key) = (denied.index, keys[denied.index]);
            let slot = shared.slot_of(key).expect("a busy key has a slot");
            let ticked = (slot.gate).enter_async(AsTick, patience, Some(&waiting.alarm), site);
            let tick =
                (ticked.await).map_err(|why| shared.explain(all(), Denied { index, why }))?;
            denied = match self.publish(keys, Some(key), site) {
                Err(denied) if denied.why == Refused::WouldBlock => denied,
                settled => return settled,
            };
            // A watcher may have found that buffer busy since the withdrawal woke it.
            drop(tick);
            self.notify_watchers();
        }
        drop(waiting);
        let ticks = all().map(|key| (key, Mode::Tick));
        let ticked = self.take(ticks, patience, site).await?;
        Ok(ticked.downgrade_at(site))
    }
}

impl<T> Shared<T> {
    /// Whether a lease of `keys` would be let in now. It writes nothing, and so holds nothing.
    #[inline(never)]
    pub(super) fn may_lease(&self, keys: &[Key]) -> Result<(), Denied> {
        keys.iter().enumerate().try_for_each(|(index, &key)| {
            let slot = self.slot_of(key).ok_or(Refused::Retired);
            let admitted = slot.and_then(|slot| slot.admits_lease(key));
            admitted.map_err(|why| self.explain(keys.iter().copied(), Denied { index, why }))
        })
    }

    fn slots_of(&self, keys: &[Key]) -> Wanted {
        let mut wanted = Wanted::with_capacity(keys.len());
        for (index, &key) in keys.iter().enumerate() {
            (self.slot_of(key)).inspect(|slot| _ = wanted.mention(slot, index));
        }
        wanted
    }
}
