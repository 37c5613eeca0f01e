//! One acquisition of a set.
//!
//! Every set enters its gates in order of address, once each. A set that waits therefore holds only
//! lower gates than the one it waits for, and the waiters ahead of it there wait for that same
//! gate, so there is no cycle. Nothing is released and retried, so there is no livelock.

use super::sealed::Entered;
use super::{KEY, Member, Set, SetGuard, Slot};
use crate::gate::{Entry, Gate, Request};
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::{Denied, Refused};
use crate::waiter::{self, Alarm, Patience};
use crate::word::RETIRED;

/// An entry of a set: its gate's address and its own index.
pub(super) type Mention = (usize, usize);

/// The order in which `entries` are taken. The mentions of one member are next to each other.
pub(super) fn order_of<M: Member>(entries: &[(M, Mode)]) -> Box<[Mention]> {
    let addresses = entries.iter().map(|(member, _)| member.gate(KEY).address());
    let mut order: Box<[Mention]> = addresses.zip(0..).collect();
    order.sort_unstable_by_key(|&(address, _)| address);
    order
}

pub(super) enum Failure {
    Denied(Denied),
    /// This thread owns the reentrant toe of the member at this index.
    OwnToe(usize),
}

impl From<Failure> for Denied {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Denied(denied) => denied,
            Failure::OwnToe(index) => Self {
                index,
                why: Refused::WouldBlock,
            },
        }
    }
}

/// Dropping it gives back what it has entered.
pub(super) struct Taking<'a, M> {
    entries: &'a [(M, Mode)],
    /// The mentions of the members that it has not entered yet.
    rest: &'a [Mention],
    entered: Entered<'a>,
    site: Site,
}

/// The member that comes next.
struct Next<'a> {
    /// Its first mention, where its guard will be.
    index: usize,
    mentions: usize,
    gate: &'a Gate,
    request: Request,
}

// The path that does not wait is always inlined. Each call that was left would copy the vector through
// memory, and stall on that for as long as a member takes.
impl<'a, M: Member> Taking<'a, M> {
    #[inline(always)]
    pub(super) fn new(set: &'a Set<M>, site: Site) -> Self {
        let entries = &set.entries;
        Self {
            entries,
            rest: set.order.get_or_init(|| order_of(entries)),
            // Placeholders that are all zero would be allocated by `calloc`, which is slower.
            entered: Entered((0..entries.len()).map(Slot::SameAs).collect()),
            site,
        }
    }

    #[inline(always)]
    pub(super) fn take_as_thread(mut self, patience: Patience) -> Result<SetGuard<M>, Failure> {
        let entered = match self.advance() {
            Err(denied) if denied.why == Refused::WouldBlock && patience.may_wait() => {
                self.block(patience)
            }
            settled => settled.map_err(Failure::Denied),
        };
        self.finish(entered)
    }

    pub(super) async fn take_as_task(mut self) -> Result<SetGuard<M>, Failure> {
        let entered = match self.advance() {
            Err(denied) if denied.why == Refused::WouldBlock => self.wait(Patience::Task).await,
            settled => settled.map_err(Failure::Denied),
        };
        self.finish(entered)
    }

    #[inline]
    fn next(&self) -> Option<Next<'a>> {
        let (&(address, mut index), others) = self.rest.split_first()?;
        let (member, mut mode) = (&self.entries[index].0, self.entries[index].1);
        let mut mentions = 1;
        for &(_, other) in others.iter().take_while(|other| other.0 == address) {
            (index, mode) = (index.min(other), mode.max(self.entries[other].1));
            mentions += 1;
        }
        Some(Next {
            index,
            mentions,
            gate: member.gate(KEY),
            request: M::request(mode, KEY),
        })
    }

    #[inline]
    fn keep(&mut self, next: &Next<'a>, entry: Entry<&'a Gate, Request>) {
        let (same, rest) = self.rest.split_at(next.mentions);
        self.rest = rest;
        if same.len() > 1 {
            for &(_, index) in same {
                self.entered.0[index] = Slot::SameAs(next.index);
            }
        }
        self.entered.0[next.index] = Slot::Own(entry);
    }

    /// Enters members until one refuses.
    #[inline(always)]
    fn advance(&mut self) -> Result<(), Denied> {
        while let Some(next) = self.next() {
            let index = next.index;
            let entered = next.gate.try_enter(next.request, self.site);
            self.keep(&next, entered.map_err(|why| Denied { index, why })?);
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn block(&mut self, patience: Patience) -> Result<(), Failure> {
        waiter::as_thread(self.wait(patience.start()))
    }

    /// Enters the remaining members, waiting for each.
    async fn wait(&mut self, patience: Patience) -> Result<(), Failure> {
        let alarm = Alarm::new();
        for (member, _) in self.entries {
            member.watch(&alarm);
        }
        while let Some(next) = self.next() {
            let index = next.index;
            if !matches!(patience, Patience::Task) && self.entries[index].0.is_own_toe(KEY) {
                return Err(Failure::OwnToe(index));
            }
            let entered = (next.gate).enter_async(next.request, patience, Some(&alarm), self.site);
            let entered = entered.await;
            self.keep(
                &next,
                entered.map_err(|why| Failure::Denied(Denied { index, why }))?,
            );
        }
        Ok(())
    }

    #[inline(always)]
    fn finish(self, entered: Result<(), Failure>) -> Result<SetGuard<M>, Failure> {
        let retired = |index| {
            let why = Refused::Retired;
            Failure::Denied(Denied { index, why })
        };
        if let Err(failure) = entered {
            // A retirement is final, so it is the reason to give, whatever else was in the way.
            let is_retired = |(member, _): &(M, Mode)| member.gate(KEY).load().has(RETIRED);
            return Err(self
                .entries
                .iter()
                .position(is_retired)
                .map_or(failure, retired));
        }
        let slots = M::admit(self.entries, self.entered).map_err(retired)?;
        Ok(SetGuard { slots })
    }
}
