//! What a search keeps from one execution to the next: its path, and the states that it has seen.

use super::digest::{Digest, Digests, LowBits};
use super::turns;
use shuttle::scheduler::{Schedule, Scheduler, Task, TaskId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasherDefault;

/// Executions at random before the search, to learn who uses each atomic. What they miss costs a
/// fresh start.
const SCOUTS: usize = 50;

#[derive(Default)]
pub(super) struct Explorer {
    seen: Digests,
    /// For each branch of the current execution, the way taken and how many there are.
    path: Vec<(usize, usize)>,
    depth: usize,
    /// The execution has met a state that was seen before, and only runs to its end.
    is_merged: bool,
    scout: Option<fastrand::Rng>,
    /// For each atomic that has one name in all executions.
    users: HashMap<Digest, Users, BuildHasherDefault<LowBits>>,
    /// An atomic has turned out to have more users, so orders may have been left out.
    must_start_again: bool,
}

/// A bit for each thread that has done so in any execution.
#[derive(Clone, Copy, Default, PartialEq)]
struct Users {
    touch: u8,
    write: u8,
}

thread_local! {
    pub(super) static EXPLORER: RefCell<Explorer> = RefCell::default();
}

/// How many states the last search saw. It frees them.
pub(crate) fn states() -> usize {
    EXPLORER.take().seen.len()
}

/// What an execution was for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Scout,
    /// It was searched up to a state that had been seen.
    Merged,
    /// It was searched to its end.
    Whole,
}

pub(crate) fn role() -> Role {
    EXPLORER.with_borrow(|explorer| match explorer {
        Explorer { scout: Some(_), .. } => Role::Scout,
        Explorer {
            is_merged: true, ..
        } => Role::Merged,
        _ => Role::Whole,
    })
}

impl Explorer {
    /// Each of `0..ways` in turn, unless the execution is in a `state` that has been seen.
    pub(super) fn branch(&mut self, ways: usize, state: impl FnOnce() -> Option<Digest>) -> usize {
        if let Some(scout) = &mut self.scout {
            return scout.usize(..ways);
        }
        if !self.is_merged && self.depth == self.path.len() {
            self.is_merged = state().is_some_and(|state| !self.seen.insert(state));
            self.path.extend((!self.is_merged).then_some((0, ways)));
        }
        if self.is_merged {
            return 0;
        }
        let (taken, ways_before) = self.path[self.depth];
        assert_eq!(ways, ways_before, "the scenario is not deterministic");
        self.depth += 1;
        taken
    }

    pub(super) fn stop_branching(&mut self) {
        self.is_merged = true;
    }

    /// Whether the order of this access and some other thread's could matter.
    ///
    /// A search ends only if it finds no new user. If it had left out an order that shows one, the
    /// first such access would have been reached all the same.
    pub(super) fn is_contended(&mut self, atomic: Digest, thread: usize, is_write: bool) -> bool {
        let (me, users) = (1 << thread, self.users.entry(atomic).or_default());
        let before = *users;
        users.touch |= me;
        users.write |= if is_write { me } else { 0 };
        let is_contended = (if is_write { users.touch } else { users.write }) & !me != 0;
        if is_contended && *users != before {
            (self.must_start_again, self.is_merged) = (true, true);
        }
        is_contended
    }

    /// Returns false if every way has been taken.
    fn advance(&mut self, executions: usize) -> bool {
        let was_scout = self.scout.is_some();
        self.scout = (executions < SCOUTS).then(|| fastrand::Rng::with_seed(executions as u64));
        (self.depth, self.is_merged) = (0, false);
        if std::mem::take(&mut self.must_start_again) || was_scout || executions == 0 {
            self.seen.clear();
            self.path.clear();
            return true;
        }
        let open = |&(taken, ways): &(usize, usize)| taken + 1 < ways;
        let Some(last_open) = self.path.iter().rposition(open) else {
            return false;
        };
        self.path.truncate(last_open + 1);
        self.path[last_open].0 += 1;
        true
    }
}

/// Has shuttle run the thread whose turn it is.
pub(crate) struct Replayer {
    limit: usize,
    executions: usize,
}

impl Replayer {
    /// It stops after `limit` executions, so a search with fewer was complete.
    pub(crate) fn new(limit: usize) -> Self {
        let executions = 0;
        Self { limit, executions }
    }
}

impl Scheduler for Replayer {
    fn new_execution(&mut self) -> Option<Schedule> {
        let has_more = EXPLORER.with_borrow_mut(|explorer| explorer.advance(self.executions));
        self.executions += 1;
        turns::reset();
        (has_more && self.executions <= self.limit).then(|| Schedule::new(0))
    }

    fn next_task(&mut self, runnable: &[&Task], _: Option<TaskId>, _: bool) -> Option<TaskId> {
        // After the main thread, shuttle may still have to wind up the others.
        let mut ids = runnable.iter().map(|task| task.id());
        let running = ids.clone().find(|&id| usize::from(id) == turns::running());
        running.or(ids.next())
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!("choices go to the explorer")
    }
}
