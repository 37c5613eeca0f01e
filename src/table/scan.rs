//! Finding out which slots are leased.
//!
//! A lease writes its record, fences, and reads the words. A toe or a reaper closes the words, fences,
//! and reads the records. So at least one of them sees the other. The idea is that of hazard pointers
//! (Michael, 2004), with one fence for a whole launch.

use super::record::{Record, WATCHED};
use super::shared::Shared;
use super::slot::Slot;
use super::wanted::Wanted;
use super::{Key, Table};
use crate::refused::{Denied, Refused};
use crate::sys::{self, Ordering::SeqCst};
use crate::waiter::condition::Condition;
use crate::waiter::{self, Alarm, Patience};

/// The slots whose words a scan's caller has closed, each with its index in the `Wanted`.
pub(super) trait Closed<'a, T: 'a>: Iterator<Item = (usize, &'a Slot<T>)> + Clone {}

impl<'a, T: 'a, I: Iterator<Item = (usize, &'a Slot<T>)> + Clone> Closed<'a, T> for I {}

#[inline]
fn begin_scan<'a, T: 'a>(closed: impl Closed<'a, T>) {
    closed.for_each(|(_, slot)| slot.begin_scan());
    // Pairs with the fence in `Record::publish`.
    sys::fence(SeqCst);
}

#[inline]
fn handed_over<'a, T: 'a>(closed: impl Closed<'a, T>) -> impl Iterator<Item = usize> {
    closed.filter_map(|(index, slot)| slot.was_handed_over().then_some(index))
}

impl<T> Shared<T> {
    /// Calls `found` with each `wanted` slot that it sees in a lease. It may miss one that begins now.
    #[inline]
    pub(super) fn look_for(&self, wanted: &Wanted, mut found: impl FnMut(usize)) {
        if wanted.summary() != 0 {
            for record in self.records.view().iter() {
                for hit in record.hits(wanted) {
                    found(hit.index);
                }
            }
        }
    }

    /// Calls `found` with each `wanted` slot that may be leased. Of those that are `closed`, the rest
    /// are not, and the work of their leases happened before this returns.
    #[inline]
    pub(super) fn find_leased<'a>(
        &'a self,
        closed: impl Closed<'a, T>,
        wanted: &Wanted,
        mut found: impl FnMut(usize),
    ) {
        begin_scan(closed.clone());
        self.look_for(wanted, &mut found);
        handed_over(closed).for_each(found);
    }

    /// Waits until no lease has any of the `closed` slots, which are those of the `wanted` ones for
    /// which `is_closed` holds.
    ///
    /// One pass is enough unless a lease is cloned meanwhile: any other that begins will back out.
    pub(super) async fn drain<'a>(
        &'a self,
        closed: impl Closed<'a, T>,
        (wanted, is_closed): (&Wanted, impl Fn(usize) -> bool),
        patience: Patience,
        alarm: &Alarm,
    ) -> Result<(), Denied> {
        loop {
            begin_scan(closed.clone());
            for record in self.records.view().iter() {
                wait_for(record, (wanted, &is_closed), patience, alarm).await?;
            }
            let Some(index) = handed_over(closed.clone()).next() else {
                return Ok(());
            };
            if patience.has_run_out() {
                let why = Refused::TimedOut;
                return Err(Denied { index, why });
            }
        }
    }
}

/// Waits until the lease that `record` has now has ended, or has taken back the closed slots.
async fn wait_for<T>(
    record: &Record<T>,
    (wanted, is_closed): (&Wanted, impl Fn(usize) -> bool),
    patience: Patience,
    alarm: &Alarm,
) -> Result<(), Denied> {
    let next_hit = || {
        let start = sys::from_here();
        let hit = record.hits(wanted).find(|hit| is_closed(hit.index));
        start.keep_only(hit.map(|hit| (hit.tenancy, hit.position, hit.index)));
        hit
    };
    let mut in_the_way = next_hit();
    while let Some(hit) = in_the_way {
        let gone = Condition {
            topic: record.topic(),
            holds: || !record.still_has(hit),
            announce: || _ = record.flag(hit.tenancy, WATCHED),
        };
        let (waited, index) = (waiter::wait(gone, patience, Some(alarm)).await, hit.index);
        waited.map_err(|why| Denied { index, why })?;
        in_the_way = next_hit().filter(|next| next.tenancy == hit.tenancy);
    }
    Ok(())
}

impl<T> Table<T> {
    /// For each of `keys`, whether it is held or retired, so that a move could not start now. It
    /// makes one scan for all of them, writes nothing shared, and is out of date as soon as it returns.
    ///
    /// ```
    /// let table = ticktacktoe::Table::new();
    /// let keys = [table.insert(0_u64), table.insert(4096)];
    /// let _lease = table.lease(&keys[1..])?;
    /// assert_eq!(table.busy(&keys), [false, true]);
    /// # Ok::<(), ticktacktoe::Denied>(())
    /// ```
    #[must_use]
    pub fn busy(&self, keys: &[Key]) -> Vec<bool> {
        let mut wanted = Wanted::with_capacity(keys.len());
        let first_mention = |(index, &key)| Some(wanted.add(key, self.0.find_idle(key)?, index));
        let mut firsts: Vec<_> = keys.iter().enumerate().map(first_mention).collect();
        self.0.look_for(&wanted, |index| firsts[index] = None);
        let is_busy = |first: &Option<usize>| first.and_then(|first| firsts[first]).is_none();
        firsts.iter().map(is_busy).collect()
    }

    /// The gate of `key`, which may be retired, and what the ledger calls the leases that have it.
    #[cfg(feature = "diagnostics")]
    pub(crate) fn holders_of(
        &self,
        key: Key,
    ) -> Option<(&crate::gate::Gate, impl Iterator<Item = &sys::AtomicU64>)> {
        let slot = (self.0.slot_of(key)).filter(|slot| slot.generation() == key.generation())?;
        let mut wanted = Wanted::with_capacity(1);
        wanted.add(key, slot, 0);
        let records = self.0.records.view().iter();
        let leases = records.filter(move |record| record.hits(&wanted).next().is_some());
        Some((&slot.gate, leases.map(Record::name_in_ledger)))
    }
}
