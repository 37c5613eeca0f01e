//! One acquisition of toes, or of ticks and toes mixed: first the words, and then the leases.
//!
//! A call that waits for a word holds only those of lower slots. One that waits for a lease holds all
//! its words, but a lease never waits. So there is no cycle.

use super::passing::Waiter;
use super::relocation::Part;
use super::scan::Closed;
use super::slot::{Slot, SlotPointer};
use super::wanted::Wanted;
use super::{Key, Relocation, Table};
use crate::gate::{Entry, Gate, Request};
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::{Denied, Refused};
use crate::sys::from_here;
use crate::waiter::{self, Patience};
use core::pin::pin;

/// A relocation that is not yet fit for a user. Dropping it gives back what it has entered.
struct Taking<T> {
    relocation: Relocation<T>,
    wanted: Wanted,
    site: Site,
}

/// Keys, each with its mode.
pub(super) trait Requests: ExactSizeIterator<Item = (Key, Mode)> {}

impl<I: ExactSizeIterator<Item = (Key, Mode)>> Requests for I {}

impl<T> Table<T> {
    /// Takes all of `requests` as a thread, or none.
    #[inline]
    pub(super) fn take_as_thread(
        &self,
        requests: impl Requests,
        patience: Patience,
        site: Site,
    ) -> Result<Relocation<T>, Denied> {
        let mut taking = Taking::plan(self, requests, site)?;
        match taking.try_all(patience) {
            Ok(()) => Ok(taking.relocation),
            Err(denied) => taking.block(denied, patience),
        }
    }

    /// Takes all of `requests`, or none. `patience` has been started.
    pub(super) async fn take(
        &self,
        requests: impl Requests,
        patience: Patience,
        site: Site,
    ) -> Result<Relocation<T>, Denied> {
        let mut taking = Taking::plan(self, requests, site)?;
        match taking.try_all(patience) {
            Ok(()) => Ok(taking.relocation),
            Err(denied) => waiter::as_task(pin!(taking.wait(denied, patience))).await,
        }
    }

    /// Takes a toe on each of `keys` that nobody holds.
    pub(super) fn take_idle(&self, keys: &[Key], site: Site) -> Relocation<T> {
        let mut taking = Taking::new(self, keys.len(), site);
        for &key in keys {
            (self.0.find_idle(key)).inspect(|slot| taking.add(key, slot, Mode::Toe));
        }
        // A look before the words are taken, so that polling a buffer does not hold up its launches.
        let mut is_busy = vec![false; taking.relocation.len()];
        (self.0).look_for(&taking.wanted, |index| is_busy[index] = true);
        let mut has_any = false;
        for (index, is_busy) in is_busy.iter_mut().enumerate() {
            if !*is_busy && taking.relocation.parts[index].first == index {
                *is_busy = taking.try_enter(index).is_err();
                has_any |= !*is_busy;
            }
        }
        if has_any {
            (self.0).find_leased(taking.toes(), &taking.wanted, |index| is_busy[index] = true);
        }

        let mut relocation = taking.relocation;
        relocation.release_if(|index| is_busy[index]);
        relocation.parts.retain(|part| part.entry.is_some());
        (relocation.parts.iter_mut().enumerate()).for_each(|(index, part)| part.first = index);
        relocation
    }
}

impl<T> Taking<T> {
    #[inline]
    fn new(table: &Table<T>, capacity: usize, site: Site) -> Self {
        let (parts, table) = (Vec::with_capacity(capacity), table.clone());
        Self {
            relocation: Relocation { parts, table },
            wanted: Wanted::with_capacity(capacity),
            site,
        }
    }

    /// Adds a mention of `key`, whose `slot` is in this table.
    #[inline]
    fn add(&mut self, key: Key, slot: &Slot<T>, mode: Mode) {
        let parts = &mut self.relocation.parts;
        let first = match mode {
            Mode::Tick => self.wanted.mention(slot, parts.len()),
            Mode::Toe => self.wanted.add(key, slot, parts.len()),
        };
        parts.push(Part {
            key,
            // SAFETY: the relocation has a handle of the slot's table, and drops that last.
            slot: unsafe { SlotPointer::new(slot) },
            first,
            mode,
            entry: None,
        });
        parts[first].mode = parts[first].mode.max(mode);
    }

    #[inline]
    fn plan(table: &Table<T>, requests: impl Requests, site: Site) -> Result<Self, Denied> {
        let mut taking = Self::new(table, requests.len(), site);
        for (index, (key, mode)) in requests.enumerate() {
            let why = Refused::Retired;
            taking.add(key, table.0.find(key).ok_or(Denied { index, why })?, mode);
        }
        Ok(taking)
    }

    /// The first mentions.
    #[inline]
    fn distinct(&self) -> impl Iterator<Item = (usize, &Part<T>)> + Clone {
        let parts = self.relocation.parts.iter().enumerate();
        parts.filter(|(index, part)| part.first == *index)
    }

    fn keys(&self) -> impl Iterator<Item = Key> {
        self.relocation.parts.iter().map(|part| part.key)
    }

    /// The slots whose toes it has.
    #[inline]
    fn toes(&self) -> impl Closed<'_, T> {
        let toes = (self.distinct()).filter(|(_, part)| part.mode == Mode::Toe);
        toes.filter_map(|(index, part)| Some((index, &**part.entry.as_ref()?.door())))
    }

    #[inline]
    fn is_toe(&self, index: usize) -> bool {
        self.relocation.parts[index].mode == Mode::Toe
    }

    /// Keeps what entering the word at `index` gave, and checks that it is the key's tenant.
    #[inline]
    fn keep(
        &mut self,
        index: usize,
        entered: Result<Entry<&Gate, Request>, Refused>,
    ) -> Result<(), Denied> {
        let part = &mut self.relocation.parts[index];
        let entry = entered.map_err(|why| Denied { index, why })?;
        part.entry = Some(entry.through(part.slot.clone()));
        if part.slot.generation() == part.key.generation() {
            return Ok(());
        }
        let why = Refused::Retired;
        Err(Denied { index, why })
    }

    #[inline]
    fn try_enter(&mut self, index: usize) -> Result<(), Denied> {
        let Part { slot, mode, .. } = &self.relocation.parts[index];
        let (slot, request) = (slot.clone(), Request::from(*mode));
        self.keep(index, slot.gate.try_enter(request, self.site))
    }

    /// Takes everything if that needs no waiting, in any order. If it is refused for a lease, it keeps
    /// all its words.
    #[inline]
    fn try_all(&mut self, patience: Patience) -> Result<(), Denied> {
        if !patience.may_wait() || patience.has_run_out() {
            self.look()?;
        }
        for index in 0..self.relocation.len() {
            if self.relocation.parts[index].first == index {
                self.try_enter(index)?;
            }
        }
        let (shared, mut leased, start) = (&self.relocation.table.0, None, from_here());
        if self.toes().next().is_some() {
            let found = |index| leased = leased.or(self.is_toe(index).then_some(index));
            shared.find_leased(self.toes(), &self.wanted, found);
        }
        would_block(start.keep_only(leased))
    }

    /// Refuses a try that would fail, before it has written anything.
    fn look(&self) -> Result<(), Denied> {
        let is_open = |part: &Part<T>| part.slot.gate.would_admit(part.mode);
        let closed = self.distinct().find(|(_, part)| !is_open(part));
        would_block(closed.map(|(index, _)| index))?;
        let mut leased = None;
        let found = |index| leased = leased.or(self.is_toe(index).then_some(index));
        self.relocation.table.0.look_for(&self.wanted, found);
        would_block(leased)
    }

    #[cold]
    #[inline(never)]
    fn block(self, denied: Denied, patience: Patience) -> Result<Relocation<T>, Denied> {
        waiter::as_thread(self.wait(denied, patience.start()))
    }

    /// The rest of an acquisition that was `denied`.
    async fn wait(mut self, denied: Denied, patience: Patience) -> Result<Relocation<T>, Denied> {
        let waited = match denied.why {
            Refused::WouldBlock if patience.has_run_out() => Err(Denied {
                why: Refused::TimedOut,
                ..denied
            }),
            Refused::WouldBlock if patience.may_wait() => self.wait_in_turn(patience).await,
            _ => Err(denied),
        };
        // A key that was retired during the wait is refused, whatever else happened first.
        match self.relocation.table.0.first_retired(self.keys()) {
            Some(retired) => Err(retired),
            None => waited.map(|()| self.relocation),
        }
    }

    /// Waits for everything, and lets go and starts again whenever a lease passes it.
    async fn wait_in_turn(&mut self, patience: Patience) -> Result<(), Denied> {
        let table = self.relocation.table.clone();
        loop {
            let waited = self.wait_for_all(patience).await;
            let is_live = || table.0.first_retired(self.keys()).is_none();
            let index = match waited {
                // The alarm has rung, and not for a retirement.
                Err(Denied { index, why }) if why == Refused::Retired && is_live() => index,
                settled => return settled,
            };
            self.relocation.release_if(|_| true);
            let aside =
                (table.0).begin_waiting(self.keys(), self.wanted.clone(), Waiter::Passed)?;
            if let Err(why @ Refused::TimedOut) = aside.alarm.wait(patience).await {
                return Err(Denied { index, why });
            }
        }
    }

    async fn wait_for_all(&mut self, patience: Patience) -> Result<(), Denied> {
        let table = self.relocation.table.clone();
        let has_toe = (0..self.relocation.len()).any(|index| self.is_toe(index));
        let waiter = if has_toe { Waiter::Move } else { Waiter::Lease };
        let waiting = (table.0).begin_waiting(self.keys(), self.wanted.clone(), waiter)?;
        let alarm = &waiting.alarm;

        // It may keep the words below the lowest that it lacks, and takes the rest again in order.
        let slot_at = |index: usize| self.relocation.parts[index].key.index();
        let mut order: Vec<_> = self.distinct().map(|(index, _)| index).collect();
        order.sort_unstable_by_key(|&index| slot_at(index));
        let has = |&&index: &&usize| self.relocation.parts[index].entry.is_some();
        let rest = &order[order.iter().take_while(has).count()..];
        for &index in rest {
            self.relocation.release(index);
        }
        for &index in rest {
            let Part { slot, mode, .. } = &self.relocation.parts[index];
            let (slot, request) = (slot.clone(), Request::from(*mode));
            let entered = (slot.gate).enter_async(request, patience, Some(alarm), self.site);
            let entered = entered.await;
            self.keep(index, entered)?;
        }

        let wanted = (&self.wanted, |index| self.is_toe(index));
        table.0.drain(self.toes(), wanted, patience, alarm).await
    }
}

#[inline]
fn would_block(index: Option<usize>) -> Result<(), Denied> {
    let why = Refused::WouldBlock;
    index.map_or(Ok(()), |index| Err(Denied { index, why }))
}
