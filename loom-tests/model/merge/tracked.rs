//! The objects that threads share, as parts of the state.

use super::digest::Digest;
use super::explorer::EXPLORER;
use super::turns::{TURNS, Turns};
use crate::model::atomic::Access;
use crate::model::execution::{Checker, Execution, execution, running_checker};
use std::cell::{Cell, OnceCell};
use std::panic::Location;

pub(super) fn is_on() -> bool {
    running_checker() == Some(Checker::Merging)
}

/// One object's part of the state. Under the other checkers its calls do nothing.
#[derive(Default)]
pub(crate) struct Tracked {
    /// The history of its first user, which unlike an address means the same in every execution.
    name: OnceCell<Digest>,
    value: Cell<Digest>,
}

impl Tracked {
    pub(crate) const fn new() -> Self {
        Self {
            name: OnceCell::new(),
            value: Cell::new(Digest::NOTHING),
        }
    }

    fn name(&self, turns: &Turns) -> Digest {
        *self.name.get_or_init(|| {
            turns.me().learn(Digest::NOTHING.then_static("names"));
            turns.me().history()
        })
    }

    fn set(&self, turns: &Turns, value: Digest) {
        let name = self.name(turns);
        let term = |value| match value {
            Digest::NOTHING => 0,
            _ => name.then(value).0,
        };
        let others = (turns.memory.get()).wrapping_sub(term(self.value.replace(value)));
        turns.memory.set(others.wrapping_add(term(value)));
    }

    fn if_on(&self, act: impl FnOnce(&Turns)) {
        if self.name.get().is_some() || is_on() {
            TURNS.with(act);
        }
    }

    pub(crate) fn set_flag(&self, is_set: bool) {
        self.if_on(|turns| self.set(turns, Digest(is_set.into())));
    }

    /// For plain data that the thread makes, or is about to write.
    pub(crate) fn write(&self) {
        self.read();
        self.if_on(|turns| {
            let stored = turns
                .me()
                .stored
                .get()
                .map(|new| self.value.get().then(new));
            self.set(turns, stored.unwrap_or(turns.plain_data()));
        });
    }

    pub(crate) fn read(&self) {
        self.if_on(|turns| turns.me().learn(self.name(turns).then(self.value.get())));
    }

    /// Waits until the lock is free, and reads its data.
    pub(crate) fn lock(&self, is_held: &Cell<bool>) {
        let execution = execution();
        TURNS.with(|turns| {
            turns.me().learn(self.name(turns));
            if execution.is_exploring.get() || is_held.get() {
                turns.wait_for_lock(is_held);
            }
            turns.me().learn(self.value.get());
            self.set(turns, Digest::NOTHING.then_static("held"));
            turns.me().has_turn.set(true);
        });
    }

    /// Data that `is_blank` has only one value, whoever left it so.
    pub(crate) fn unlock(&self, is_blank: bool) {
        TURNS.with(|turns| {
            let history = turns.plain_data();
            self.set(turns, if is_blank { Digest::NOTHING } else { history });
            turns.me().has_turn.set(false);
        });
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        if self.name.get().is_some() {
            TURNS.with(|turns| self.set(turns, Digest::NOTHING));
        }
    }
}

/// Runs `write`, which changes cells in a way that their old contents and `value` decide. They then
/// need not keep the writer's history.
pub(crate) fn storing<R>(value: u64, write: impl FnOnce() -> R) -> R {
    if !is_on() {
        return write();
    }
    let stored = Some(Digest::NOTHING.then(value));
    TURNS.with(|turns| turns.me().stored.set(stored));
    let result = write();
    TURNS.with(|turns| turns.me().stored.set(None));
    result
}

/// An atomic.
pub(crate) struct Word {
    tracked: Tracked,
    /// Whether it has one name in all executions: it is part of a static, or was used before the scope.
    is_always_named: bool,
}

impl Word {
    pub(crate) fn new(execution: &Execution, value: u64, address: usize) -> Self {
        let tracked = Tracked::new();
        let in_static = execution.globals.locate(address);
        if let Some((key, offset)) = in_static {
            let name = Digest::NOTHING.then(key as u64).then(offset as u64);
            tracked.name.get_or_init(|| name);
        }
        TURNS.with(|turns| tracked.set(turns, Digest(value.into())));
        Self {
            tracked,
            is_always_named: in_static.is_some() || !execution.is_exploring.get(),
        }
    }

    /// For a weak compare-and-swap, which may share the turn of the load before it.
    pub(crate) fn join_load_of(&self, expected: u64) {
        TURNS.with(|turns| {
            let load = Some((self.tracked.name(turns), expected));
            if turns.forgets.get() && turns.me().last_load.get() == load {
                turns.me().has_turn.set(true);
            }
        });
    }

    /// Returns the value that it found, or that it stored.
    pub(crate) fn access(
        &self,
        execution: &Execution,
        access: Access,
        place: &'static Location<'static>,
    ) -> u64 {
        TURNS.with(|turns| {
            let (me, is_write) = (turns.me(), !matches!(access, Access::Load));
            let name = self.tracked.name(turns);
            me.learn(name.then_static(place));
            let is_contended = || {
                let thread = turns.running.get();
                EXPLORER.with_borrow_mut(|search| search.is_contended(name, thread, is_write))
            };
            let may_race =
                execution.is_exploring.get() && (!self.is_always_named || is_contended());
            if may_race && !me.has_turn.take() {
                turns.wait_for_turn();
            }

            let old = self.tracked.value.get().0 as u64;
            let new = match access {
                Access::Load => {
                    me.learn(old);
                    me.last_load.set(may_race.then_some((name, old)));
                    return old;
                }
                Access::Store(value) | Access::Swap(value) => value,
                Access::Add(value) => old.wrapping_add(value),
                Access::And(value) => old & value,
                Access::Or(value) => old | value,
                Access::Max(value) => old.max(value),
                Access::CompareExchange(expected, new, _) if old == expected => new,
                Access::CompareExchange(..) => old,
            };
            self.tracked.set(turns, Digest(new.into()));
            let found = match access {
                Access::Store(value) => value,
                _ => old,
            };
            me.learn(found);
            found
        })
    }
}
