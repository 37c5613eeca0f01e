//! What is really going on at a gate, and the invariant that ties the word to it.
//!
//! Threads appear only as counts, which is why the proof holds for any number of them.

use crate::smt::{Fact, Term};
use crate::word::{
    Bits, CLAIMED, DEPTH_SHIFT, MAX_DEPTH, MAX_TICKS, NO_OWNER, OWNER, QUEUE_FLAGS, RETIRED,
    SCHEDULED, TICKS_SHIFT, Word,
};

/// The most threads that are inside a waiting tick call on one gate at once. A downgrade adds its
/// tick without looking, so the ticks that stay behind its toe must leave room for one.
pub const MAX_THREADS: u64 = MAX_TICKS - 1;

#[derive(Clone, Copy)]
pub struct Ghost {
    /// Ticks that are held, other than `owners_ticks`.
    pub ticks: Term,
    /// Ticks that the owner took under the toe that it still holds, and their clones.
    pub owners_ticks: Term,
    /// Threads that have left their count in behind a toe, and are not admitted yet.
    pub staying: Term,
    /// Threads that have counted themselves in, and will take the count back.
    pub backing_out: Term,
    /// Callers that hold a toe of either kind.
    pub toes: Term,
    /// The toe's guards.
    pub guards: Term,
    /// The toe's thread, as an id in place.
    pub owner: Term,
    pub schedules: Term,
    pub claimants: Term,
    /// What the last visit to the queue wrote.
    pub queue_flags: Term,
    pub is_retired: Fact,
}

impl Ghost {
    pub fn unknown() -> Self {
        Self {
            ticks: Term::unknown("ticks"),
            owners_ticks: Term::unknown("owners_ticks"),
            staying: Term::unknown("staying"),
            backing_out: Term::unknown("backing_out"),
            toes: Term::unknown("toes"),
            guards: Term::unknown("guards"),
            owner: Term::unknown("owner"),
            schedules: Term::unknown("schedules"),
            claimants: Term::unknown("claimants"),
            queue_flags: Term::unknown("queue_flags"),
            is_retired: Fact::unknown("is_retired"),
        }
    }

    pub fn idle() -> Self {
        let zero = Term::from(0);
        Self {
            ticks: zero,
            owners_ticks: zero,
            staying: zero,
            backing_out: zero,
            toes: zero,
            guards: zero,
            owner: NO_OWNER.into(),
            schedules: zero,
            claimants: zero,
            queue_flags: zero,
            is_retired: false.into(),
        }
    }

    pub fn has_toe(self) -> Fact {
        !self.toes.is(0)
    }

    pub fn is_owner(self, thread: Term) -> Fact {
        self.has_toe() & !thread.is(NO_OWNER) & self.owner.equals(thread)
    }

    /// Ticks that are held, or will be with no further look at the limit.
    fn promised(self) -> Term {
        self.ticks.plus(self.owners_ticks).plus(self.staying)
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
    pub fn invariant(self, word: Word<Term>) -> [(&'static str, Fact); 6] {
        let exclusion = self.toes.at_most(1)
            & self.has_toe().implies(self.ticks.is(0))
            & self.owner.is(NO_OWNER).implies(self.owners_ticks.is(0));

        let owner_and_depth = is_within(self.owner, OWNER)
            & self.has_toe().iff(!self.guards.is(0))
            & (!self.has_toe()).implies(self.owner.is(NO_OWNER))
            & self.owner.is(NO_OWNER).implies(self.guards.at_most(1));

        // Bounding each count also keeps the sums of counts from wrapping.
        let limits = self.guards.at_most(MAX_DEPTH)
            & self.ticks.at_most(MAX_TICKS)
            & self.owners_ticks.at_most(MAX_TICKS)
            & self.staying.at_most(MAX_THREADS)
            & self.backing_out.at_most(MAX_THREADS)
            & self.promised().at_most(MAX_TICKS);

        let flags = self.schedules.at_most(1)
            & self.claimants.at_most(1)
            & is_within(self.queue_flags, QUEUE_FLAGS);

        let flag = |is_set: Fact, flag: u64| is_set.then_else(flag.into(), 0.into());
        let parts = [
            self.counted().shifted_left(TICKS_SHIFT),
            self.owner,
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
            ("each field within its bits", no_overflow),
            ("the word exact", word.0.equals(whole)),
        ]
    }
}

/// Whether `bits` has none outside `mask`.
pub fn is_within(bits: Term, mask: u64) -> Fact {
    (bits & (!mask).into()).is(0)
}
