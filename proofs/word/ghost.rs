//! What is really going on at a gate, and the invariant that ties the word to it.
//!
//! Threads appear only as counts, which is why the proof holds for any number of them.

use crate::smt::{Fact, Term};
use crate::word::{
    Bits, CLAIMED, DEPTH_SHIFT, MAX_DEPTH, MAX_OWNER, MAX_TICKS, NO_OWNER, OWNER, OWNER_SHIFT,
    QUEUE_FLAGS, RETIRED, SCHEDULED, TICKS_SHIFT, Word,
};

/// The most threads that are inside a waiting tick call on one gate at once. A downgrade adds its
/// tick without looking, so the ticks that stay behind its toe must leave room for one.
pub const MAX_THREADS: u64 = MAX_TICKS - 1;

/// What a gate uses its owner field for. It never changes, and each use has a proof of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A `Gate` or the slot of a `Table`, where it names the thread of a reentrant toe.
    Plain,
    /// The gate of a `Relocatable`, where it counts unconfirmed entries. No toe is reentrant, no
    /// tick adds before it looks, and every staying tick is unconfirmed.
    Retirable,
}

#[derive(Clone, Copy)]
pub struct Ghost {
    pub kind: Kind,
    /// Ticks that are held, other than `owners_ticks` and `unconfirmed_ticks`.
    pub ticks: Term,
    /// Ticks that the owner took under the toe that it still holds, and their clones.
    pub owners_ticks: Term,
    /// Ticks that have been admitted, and whose call may yet be refused.
    pub unconfirmed_ticks: Term,
    /// Threads that have left their count in behind a toe, and are not admitted yet.
    pub staying: Term,
    /// Threads that have counted themselves in, and will take the count back.
    pub backing_out: Term,
    /// Callers that hold a toe of either kind.
    pub toes: Term,
    /// Those of `toes` whose call may yet be refused.
    pub unconfirmed_toes: Term,
    /// The toe's guards.
    pub guards: Term,
    /// The toe's thread, as an id in place.
    pub owner: Term,
    pub schedules: Term,
    pub claimants: Term,
    /// What the last visit to the queue wrote.
    pub queue_flags: Term,
    pub is_retired: Fact,
    /// Callers that have concluded from their own step that the clean-up is theirs to run.
    pub enders: Term,
}

impl Ghost {
    /// Any state. What a kind of gate does not have is zero, and the invariant checks that it stays so.
    pub fn unknown(kind: Kind) -> Self {
        let only_if = |wanted, name| match kind == wanted {
            true => Term::unknown(name),
            false => 0.into(),
        };
        Self {
            kind,
            ticks: Term::unknown("ticks"),
            owners_ticks: only_if(Kind::Plain, "owners_ticks"),
            unconfirmed_ticks: only_if(Kind::Retirable, "unconfirmed_ticks"),
            staying: Term::unknown("staying"),
            backing_out: only_if(Kind::Plain, "backing_out"),
            toes: Term::unknown("toes"),
            unconfirmed_toes: only_if(Kind::Retirable, "unconfirmed_toes"),
            guards: Term::unknown("guards"),
            owner: only_if(Kind::Plain, "owner"),
            schedules: Term::unknown("schedules"),
            claimants: Term::unknown("claimants"),
            queue_flags: Term::unknown("queue_flags"),
            is_retired: Fact::unknown("is_retired"),
            enders: only_if(Kind::Retirable, "enders"),
        }
    }

    pub fn idle(kind: Kind) -> Self {
        let zero = Term::from(0);
        Self {
            kind,
            ticks: zero,
            owners_ticks: zero,
            unconfirmed_ticks: zero,
            staying: zero,
            backing_out: zero,
            toes: zero,
            unconfirmed_toes: zero,
            guards: zero,
            owner: NO_OWNER.into(),
            schedules: zero,
            claimants: zero,
            queue_flags: zero,
            is_retired: false.into(),
            enders: zero,
        }
    }

    pub fn has_toe(self) -> Fact {
        !self.toes.is(0)
    }

    pub fn is_owner(self, thread: Term) -> Fact {
        self.has_toe() & !thread.is(NO_OWNER) & self.owner.equals(thread)
    }

    /// Whether it holds a toe that is neither reentrant nor unconfirmed.
    pub fn has_exclusive(self) -> Fact {
        self.has_toe() & self.owner.is(NO_OWNER) & self.unconfirmed_toes.is(0)
    }

    /// Whether a `Relocatable` has an `InUse` or a `Moving`.
    pub fn has_guard(self) -> Fact {
        !self.ticks.is(0) | self.has_exclusive()
    }

    /// Whether it is retired, and no holder, waiter or schedule is left.
    pub fn is_vacant(self) -> Fact {
        let has_no_entry = !self.has_toe() & self.counted().is(0) & self.schedules.is(0);
        self.is_retired & has_no_entry & self.claimants.is(0) & self.queue_flags.is(0)
    }

    /// The entries that the owner field should count.
    pub fn unconfirmed(self) -> Term {
        match self.kind {
            Kind::Plain => 0.into(),
            Kind::Retirable => {
                (self.staying.plus(self.unconfirmed_ticks)).plus(self.unconfirmed_toes)
            }
        }
    }

    /// Ticks that are held, or will be with no further look at the limit.
    fn promised(self) -> Term {
        let held = self
            .ticks
            .plus(self.owners_ticks)
            .plus(self.unconfirmed_ticks);
        held.plus(self.staying)
    }

    /// What the ticks field should hold.
    pub fn counted(self) -> Term {
        self.promised().plus(self.backing_out)
    }

    /// The proof's one assumption about the world.
    pub fn has_few_enough_threads(self) -> Fact {
        self.staying.plus(self.backing_out).at_most(MAX_THREADS)
    }

    /// The invariant, clause by clause.
    pub fn invariant(self, word: Word<Term>) -> [(&'static str, Fact); 8] {
        let exclusion = self.toes.at_most(1)
            & self
                .has_toe()
                .implies(self.ticks.is(0) & self.unconfirmed_ticks.is(0))
            & self.owner.is(NO_OWNER).implies(self.owners_ticks.is(0));

        let owner_and_depth = is_within(self.owner, OWNER)
            & self.has_toe().iff(!self.guards.is(0))
            & (!self.has_toe()).implies(self.owner.is(NO_OWNER))
            & self.owner.is(NO_OWNER).implies(self.guards.at_most(1));

        // Bounding each count also keeps the sums of counts from wrapping.
        let limits = self.guards.at_most(MAX_DEPTH)
            & self.ticks.at_most(MAX_TICKS)
            & self.owners_ticks.at_most(MAX_TICKS)
            & self.unconfirmed_ticks.at_most(MAX_OWNER)
            & self.staying.at_most(MAX_THREADS)
            & self.backing_out.at_most(MAX_THREADS)
            & self.promised().at_most(MAX_TICKS);

        let flags = self.schedules.at_most(1)
            & self.claimants.at_most(1)
            & is_within(self.queue_flags, QUEUE_FLAGS);

        let own_kind = match self.kind {
            Kind::Plain => self.unconfirmed_ticks.is(0) & self.unconfirmed_toes.is(0),
            Kind::Retirable => {
                self.owner.is(NO_OWNER)
                    & self.backing_out.is(0)
                    & (self.unconfirmed_toes.is(0) | self.unconfirmed_toes.equals(self.toes))
                    & self.unconfirmed().at_most(MAX_OWNER)
            }
        };

        // No step lowers `enders`. So exactly one step leaves a retired word with no guard, its
        // caller knows that, and no guard comes after it.
        let has_ended = self.is_retired & !self.has_guard() & (self.kind == Kind::Retirable).into();
        let one_ender = self.enders.equals(has_ended.then_else(1.into(), 0.into()));

        let flag = |is_set: Fact, flag: u64| is_set.then_else(flag.into(), 0.into());
        let parts = [
            self.counted().shifted_left(TICKS_SHIFT),
            self.owner,
            self.unconfirmed().shifted_left(OWNER_SHIFT),
            self.guards.shifted_left(DEPTH_SHIFT),
            self.queue_flags,
            flag(!self.schedules.is(0), SCHEDULED),
            flag(!self.claimants.is(0), CLAIMED),
            flag(self.is_retired, RETIRED),
        ];
        let mut no_overflow = self.counted().at_most(u64::MAX >> TICKS_SHIFT);
        let mut whole = Term::from(0);
        for part in parts {
            no_overflow = no_overflow & (whole & part).is(0);
            whole = whole | part;
        }

        [
            ("exclusion", exclusion),
            ("one owner and its depth", owner_and_depth),
            ("the limits", limits),
            ("one schedule and one claim", flags),
            ("one use of the owner field", own_kind),
            ("exactly one clean-up", one_ender),
            ("each field within its bits", no_overflow),
            ("the word exact", word.0.equals(whole)),
        ]
    }
}

/// Whether `bits` has none outside `mask`.
pub fn is_within(bits: Term, mask: u64) -> Fact {
    (bits & (!mask).into()).is(0)
}
