//! Every way in which src/gate changes the word, or admits a caller on seeing it.
//!
//! Each is one atomic access. A compare-and-swap succeeds only on the word that it examined, so it
//! is a single step however often it retries.

use crate::ghost::Ghost;
use crate::smt::{Fact, Term};
use crate::word::{
    Bits, DOWNGRADE, LEVEL, NO_OWNER, PARKED, QUEUE_FLAGS, RESERVED, RETIRED, SCHEDULED, Standing,
    Step, TICK, TOE_QUEUED, Word, toe_bits,
};

pub struct Transition {
    pub name: String,
    /// What the caller has: a guard, a count or a claim. Rust's types or its own past say so.
    pub caller: Fact,
    /// What the code checks of the word, and what the word becomes.
    pub step: Step<Term>,
    /// What is going on afterwards.
    pub after: Ghost,
    /// What the contract says of the moment before, beyond the invariant.
    pub promise: Fact,
}

/// The state that every transition starts from, and the transitions so far.
struct Table {
    word: Word<Term>,
    before: Ghost,
    /// The calling thread's id, or `NO_OWNER` if it has none or does not use it.
    me: Term,
    rows: Vec<Transition>,
}

pub fn transitions(word: Word<Term>, before: Ghost, me: Term) -> Vec<Transition> {
    let rows = Vec::new();
    let mut table = Table {
        word,
        before,
        me,
        rows,
    };
    table.counted_in_ticks();
    table.ticks();
    table.toes();
    table.toe_releases();
    table.flags();
    table.rows
}

const STANDINGS: [Standing; 3] = [Standing::Newcomer, Standing::Claimant, Standing::Woken];

impl Table {
    fn add(
        &mut self,
        name: impl Into<String>,
        caller: impl Into<Fact>,
        step: Step<Term>,
        change: impl FnOnce(&mut Ghost),
    ) -> &mut Transition {
        let mut after = self.before;
        change(&mut after);
        self.rows.push(Transition {
            name: name.into(),
            caller: caller.into(),
            step,
            after,
            promise: true.into(),
        });
        self.rows.last_mut().expect("a row was just added")
    }

    /// `Gate::release`.
    fn release(&self, bits: impl Into<Term>) -> Step<Term> {
        step(true, self.word.release(bits.into()))
    }

    /// Only the toe that has made the claim calls as the claimant.
    fn stands_as(&self, standing: Standing) -> Fact {
        Fact::from(standing != Standing::Claimant) | !self.before.claimants.is(0)
    }

    /// Whether nothing that should hold back a tick of this standing is there.
    fn is_ticks_turn(&self, standing: Standing) -> Fact {
        let g = self.before;
        let none_waits = g.claimants.is(0) & Word(g.queue_flags).lacks(TOE_QUEUED | RESERVED);
        g.schedules.is(0) & !g.is_retired & (none_waits | (standing == Standing::Woken).into())
    }

    /// `Gate::tick` adds, and then it and `tick_contended` sort the old word into four cases.
    fn counted_in_ticks(&mut self) {
        let (word, g, me) = (self.word, self.before, self.me);
        let added = Word(word.0.plus(TICK.into()));
        let is_my_turn = self.is_ticks_turn(Standing::Newcomer);

        let admitted = word.admits_new_tick();
        let owns = !admitted & word.is_owned_by(me) & !word.is_full();
        let stays = !admitted & !owns & word.lets_tick_stay();
        let backs_out = !admitted & !owns & !stays;
        let mut count_in = |case: &str, is_case, change: fn(&mut Ghost), promise| {
            let name = format!("count_tick_in, {case}");
            self.add(name, true, step(is_case, added), change).promise = promise;
        };
        count_in("admitted", admitted, |g| up(&mut g.ticks), is_my_turn);
        count_in("owner", owns, |g| up(&mut g.owners_ticks), g.is_owner(me));
        count_in("staying", stays, |g| up(&mut g.staying), is_my_turn);
        // This case is whatever is left, so it checks nothing that the invariant needs.
        self.add(
            "count_tick_in, refused",
            backs_out,
            step(true, added),
            |g| {
                up(&mut g.backing_out);
            },
        );

        self.add("stay_behind_toe", true, word.stay_behind_toe(), |g| {
            up(&mut g.staying);
        })
        .promise = is_my_turn;
        let sees_no_toe = step(!word.has_toe(), word);
        self.add(
            "a staying tick enters",
            !g.staying.is(0),
            sees_no_toe,
            |g| {
                down(&mut g.staying);
                up(&mut g.ticks);
            },
        );

        let back = self.release(TICK);
        self.add("a staying tick backs out", !g.staying.is(0), back, |g| {
            down(&mut g.staying);
        });
        self.add(
            "a refused tick backs out",
            !g.backing_out.is(0),
            back,
            |g| {
                down(&mut g.backing_out);
            },
        );
    }

    fn ticks(&mut self) {
        let (word, g, me) = (self.word, self.before, self.me);
        for standing in STANDINGS {
            let name = format!("enter_tick, {standing:?}");
            self.add(name, true, word.enter_tick(standing), |g| up(&mut g.ticks))
                .promise = self.is_ticks_turn(standing);
        }

        let (has_tick, has_owners_tick) = (!g.ticks.is(0), !g.owners_ticks.is(0));
        self.add("add_tick, clone", has_tick, word.add_tick(), |g| {
            up(&mut g.ticks);
        });
        // The caller saw itself as the owner in an earlier load. Only it could change that.
        let may_add = has_owners_tick | word.is_owned_by(me);
        self.add("add_tick, owner", may_add, word.add_tick(), |g| {
            up(&mut g.owners_ticks);
        });

        let tack = self.release(TICK);
        self.add("release_tick", has_tick, tack, |g| down(&mut g.ticks));
        self.add("release_tick, owner", has_owners_tick, tack, |g| {
            down(&mut g.owners_ticks);
        });
    }

    fn toes(&mut self) {
        let (word, g, me) = (self.word, self.before, self.me);
        let no_count = g.counted().is(0);
        let is_unreserved = Word(g.queue_flags).lacks(RESERVED);

        let from_idle = step(word.0.is(0), Word(toe_bits(me)));
        self.add("enter_idle", true, from_idle, |g| start_toe(g, me))
            .promise = no_count & !g.is_retired & is_unreserved;

        for standing in STANDINGS {
            let (name, caller) = (format!("enter_toe, {standing:?}"), self.stands_as(standing));
            let may_pass = !g.schedules.is(0) | (standing == Standing::Woken).into();
            self.add(name, caller, word.enter_toe(me, standing), |g| {
                start_toe(g, me);
                drop_claim(g, standing);
            })
            .promise = no_count & !g.is_retired & (is_unreserved | may_pass);
        }

        // `Gate::nest` checks one word and adds to a later one, with the same owner and depth.
        let nested = word.nest_toe();
        let added = step(nested.allowed, Word(word.0.plus(LEVEL.into())));
        for (name, step) in [("nest_toe", nested), ("nest", added)] {
            self.add(name, word.is_owned_by(me), step, |g| up(&mut g.guards))
                .promise = g.is_owner(me);
        }

        let has_any_tick = !g.ticks.is(0) | !g.owners_ticks.is(0);
        self.add("upgrade", has_any_tick, word.upgrade(), |g| {
            down(&mut g.ticks);
            start_toe(g, NO_OWNER.into());
        })
        .promise = g.counted().is(1);
    }

    fn toe_releases(&mut self) {
        let (word, g, me) = (self.word, self.before, self.me);
        let (is_owner, is_last) = (g.is_owner(me), word.is_last_level());
        let has_exclusive = g.has_toe() & g.owner.is(NO_OWNER);

        // `Toe::drop` skips the look at the depth if the thread has no other guard of any gate.
        let last = self.release(toe_bits(me));
        let has_one_guard = is_owner & g.guards.is(1);
        self.add("release_toe, only use", has_one_guard, last, end_toe);
        self.add("release_toe", is_owner, step(is_last, last.next), end_toe)
            .promise = g.guards.is(1);
        let inner = step(!is_last, word.release(LEVEL.into()));
        self.add("release of an inner guard", is_owner, inner, |g| {
            down(&mut g.guards);
        });

        let unowned = self.release(toe_bits(Term::from(NO_OWNER)));
        self.add("release_toe, unowned", has_exclusive, unowned, end_toe);
        self.add("downgrade", has_exclusive, self.release(DOWNGRADE), |g| {
            end_toe(g);
            up(&mut g.ticks);
        });
    }

    fn flags(&mut self) {
        let (word, g) = (self.word, self.before);
        self.add("claim", true, word.claim(), |g| up(&mut g.claimants))
            .promise = Word(g.queue_flags).lacks(PARKED | RESERVED);
        self.add("schedule", true, word.schedule(), |g| up(&mut g.schedules))
            .promise = !g.is_retired;
        let has_schedule = !g.schedules.is(0);
        self.add("unschedule", has_schedule, self.release(SCHEDULED), |g| {
            down(&mut g.schedules);
        });
        self.add("retire", true, step(true, word.set(RETIRED)), |g| {
            g.is_retired = true.into();
        });

        for standing in STANDINGS {
            // Every subset of the queue's flags, whether or not a line can give it.
            for flags in (0..=QUEUE_FLAGS).filter(|flags| flags & !QUEUE_FLAGS == 0) {
                let name = format!("describe_queue, {standing:?}, {flags:#x}");
                let described = word.describe_queue(flags, standing);
                self.add(name, self.stands_as(standing), described, |g| {
                    g.queue_flags = flags.into();
                    drop_claim(g, standing);
                });
            }
        }
    }
}

fn step(allowed: impl Into<Fact>, next: Word<Term>) -> Step<Term> {
    let allowed = allowed.into();
    Step { allowed, next }
}

fn up(count: &mut Term) {
    *count = count.plus(1.into());
}

fn down(count: &mut Term) {
    *count = count.minus(1.into());
}

fn start_toe(ghost: &mut Ghost, owner: Term) {
    up(&mut ghost.toes);
    ghost.guards = 1.into();
    ghost.owner = owner;
}

/// The owner's ticks outlive its toe as ordinary ones.
fn end_toe(ghost: &mut Ghost) {
    down(&mut ghost.toes);
    down(&mut ghost.guards);
    ghost.owner = NO_OWNER.into();
    ghost.ticks = ghost.ticks.plus(ghost.owners_ticks);
    ghost.owners_ticks = 0.into();
}

fn drop_claim(ghost: &mut Ghost, standing: Standing) {
    if standing == Standing::Claimant {
        down(&mut ghost.claimants);
    }
}
