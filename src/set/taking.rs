//! One acquisition of a set.
//!
//! A set enters its gates in order of address, once each. One that waits therefore holds only lower
//! gates than the one it waits for, and the waiters ahead of it there wait for that same gate, so there
//! is no cycle.
//!
//! `acquire`, which cannot give up, first tries the members as they were given, which needs no sorting, and
//! lets go of them if one refuses or repeats. It starts again only that once, so there is no livelock.

use super::sealed::Entered;
use super::{KEY, Member, Set, SetGuard, Slot};
use crate::gate::{Entry, Gate, Request, self_deadlock};
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::{Denied, Refused};
use crate::waiter::{self, Alarm, Patience};
use crate::word::RETIRED;
use core::pin::pin;

/// An entry of a set: its gate's rank and its own index.
type Mention = (usize, usize);

/// The order in which a set that may wait takes its entries.
#[derive(Clone)]
pub(super) struct Order {
    /// Those of one member are next to each other.
    mentions: Box<[Mention]>,
    has_repeats: bool,
}

impl Order {
    fn of<M: Member>(entries: &[(M, Mode)]) -> Self {
        let ranks = entries.iter().map(|(member, _)| member.gate(KEY).rank());
        let mut mentions: Box<[Mention]> = ranks.zip(0..).collect();
        mentions.sort_unstable_by_key(|&(rank, _)| rank);
        Self {
            has_repeats: mentions.windows(2).any(|pair| pair[0].0 == pair[1].0),
            mentions,
        }
    }
}

enum Failure {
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

// The path that does not wait is always inlined, and makes its caller's result directly. Each call or
// conversion that was left would copy the vector through memory, and stall for as long as a member takes.
impl<M: Member> Set<M> {
    #[inline(always)]
    #[track_caller]
    pub(super) fn take_as_thread<E: From<Denied>>(
        &self,
        patience: Patience,
    ) -> Result<SetGuard<M>, E> {
        let mut entered = Entered(Vec::with_capacity(self.entries.len()));
        // Two tries in opposite orders could refuse each other, where in order one of them gets in.
        let may_start_again = matches!(patience, Patience::Forever);
        if !(may_start_again && self.enter_as_given(&mut entered, Site::caller())) {
            self.block(&mut entered, patience)?;
        }
        self.admit(entered)
    }

    pub(super) async fn take_as_task(&self, site: Site) -> Result<SetGuard<M>, Denied> {
        let mut entered = Entered(Vec::with_capacity(self.entries.len()));
        // In order from the start, since a future that is dropped after one poll is a try.
        let mut taking = self.start_in_order(&mut entered, site);
        let tried = taking.advance();
        waiter::as_task(pin!(taking.finish(tried, Patience::Task))).await?;
        self.admit(entered)
    }

    fn order(&self) -> &Order {
        self.order.get_or_init(|| Order::of(&self.entries))
    }

    /// Gives false as soon as a member refuses, or may have been mentioned before.
    #[inline(always)]
    fn enter_as_given<'a>(&'a self, entered: &mut Entered<'a>, site: Site) -> bool {
        for (member, mode) in &self.entries {
            let gate = member.gate(KEY);
            // An earlier mention has left its trace in the word. With none, nothing need be sorted.
            if gate.load().has(M::trace(KEY)) && self.order().has_repeats {
                return false;
            }
            let Ok(entry) = gate.try_enter(M::request(*mode, KEY), site) else {
                return false;
            };
            entered.0.push(Slot::Own(entry));
        }
        true
    }

    #[inline(never)]
    #[track_caller]
    fn block<'a>(&'a self, entered: &mut Entered<'a>, patience: Patience) -> Result<(), Denied> {
        let patience = patience.start();
        let mut taking = self.start_in_order(entered, Site::caller());
        let mut take = || {
            let tried = taking.advance();
            waiter::as_thread(taking.finish(tried, patience))
        };
        // A user's model sees each call's first try step by step. `acquire` has made that already.
        let taken = match patience {
            Patience::Forever => crate::sys::slow_path(take),
            _ => take(),
        };
        match taken {
            Err(Failure::OwnToe(_))
                if matches!(patience, Patience::Forever | Patience::Passing) =>
            {
                entered.0.clear();
                self_deadlock()
            }
            settled => Ok(settled?),
        }
    }

    /// Lets go of what it has `entered`, to start again.
    fn start_in_order<'a, 'e>(
        &'a self,
        entered: &'e mut Entered<'a>,
        site: Site,
    ) -> Taking<'a, 'e, M> {
        entered.0.clear();
        entered.0.extend((0..self.entries.len()).map(Slot::SameAs));
        Taking {
            entries: &self.entries,
            rest: &self.order().mentions,
            entered,
            site,
        }
    }

    #[inline(always)]
    fn admit<E: From<Denied>>(&self, entered: Entered<'_>) -> Result<SetGuard<M>, E> {
        match M::admit(&self.entries, entered) {
            Ok(slots) => Ok(SetGuard { slots }),
            Err(index) => Err(retired(index).into()),
        }
    }
}

fn retired(index: usize) -> Denied {
    let why = Refused::Retired;
    Denied { index, why }
}

/// Enters a set's members in order.
struct Taking<'a, 'e, M> {
    entries: &'a [(M, Mode)],
    /// The mentions of the members that it has not entered yet.
    rest: &'a [Mention],
    entered: &'e mut Entered<'a>,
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

impl<'a, M: Member> Taking<'a, '_, M> {
    #[inline]
    fn next(&self) -> Option<Next<'a>> {
        let (&(rank, mut index), others) = self.rest.split_first()?;
        let (member, mut mode) = (&self.entries[index].0, self.entries[index].1);
        let mut mentions = 1;
        for &(_, other) in others.iter().take_while(|other| other.0 == rank) {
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
    fn advance(&mut self) -> Result<(), Denied> {
        while let Some(next) = self.next() {
            let index = next.index;
            let entered = next.gate.try_enter(next.request, self.site);
            self.keep(&next, entered.map_err(|why| Denied { index, why })?);
        }
        Ok(())
    }

    /// Goes on from what [`Taking::advance`] gave.
    async fn finish(
        &mut self,
        tried: Result<(), Denied>,
        patience: Patience,
    ) -> Result<(), Failure> {
        let taken = match tried {
            Err(denied) if denied.why == Refused::WouldBlock && patience.may_wait() => {
                self.wait(patience).await
            }
            settled => settled.map_err(Failure::Denied),
        };
        // A retirement is final, so it is the reason to give, whatever else was in the way.
        let is_retired = |(member, _): &(M, Mode)| member.gate(KEY).load().has(RETIRED);
        taken.map_err(|failure| {
            let first = self.entries.iter().position(is_retired);
            first.map(retired).map_or(failure, Failure::Denied)
        })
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
}
