//! Who runs a retired buffer's clean-up.
//!
//! The gate's own count cannot say, because it includes calls that will yet be refused: a tick
//! that has counted itself in, or a set that has some of its members. So guards are counted here,
//! once their call can no longer fail, and only a guard or `retire` itself runs the clean-up.

use crate::refused::Refused;
use crate::sys::Ordering::{AcqRel, Acquire, Relaxed};
use crate::sys::{AtomicU64, Lock};
use crate::wait::Alarm;

const RETIRED: u64 = 1;
const GUARD: u64 = 2;

pub(super) type CleanUp<T> = Box<dyn FnOnce(&T) + Send>;

pub(super) struct Retirement<T> {
    /// Guards, and `RETIRED`. Once that is set the count only falls, apart from clones of a live
    /// guard, so it reaches zero once.
    state: AtomicU64,
    /// `RETIRED` is set under this lock. No clean-up runs or is dropped under it.
    pending: Lock<Pending<T>>,
}

struct Pending<T> {
    clean_up: Option<CleanUp<T>>,
    /// The waiting sets that have this buffer as a member.
    alarms: Vec<Alarm>,
}

impl<T> Retirement<T> {
    pub(super) fn new() -> Self {
        Self {
            state: AtomicU64::new(0),
            pending: Lock::new(Pending {
                clean_up: None,
                alarms: Vec::new(),
            }),
        }
    }

    pub(super) fn is_retired(&self) -> bool {
        // Relaxed: it admits nobody.
        self.state.load(Relaxed) & RETIRED != 0
    }

    /// Counts a new guard, unless the buffer is retired.
    pub(super) fn admit(&self) -> Result<(), Refused> {
        let add = |state| (state & RETIRED == 0).then_some(state + GUARD);
        // Relaxed: the gate has ordered the entry.
        let added = self.state.fetch_update(Relaxed, Relaxed, add);
        added.map(drop).or(Err(Refused::Retired))
    }

    /// Counts a new guard on each of `all`, or on none. They are distinct, and every caller passes
    /// them in the same order.
    pub(super) fn admit_all<'a>(all: impl Iterator<Item = &'a Self>) -> Result<(), Refused>
    where
        T: 'a,
    {
        let locked: Vec<_> = all.map(|each| (each, each.pending.lock())).collect();
        if locked.iter().any(|(each, _)| each.is_retired()) {
            return Err(Refused::Retired);
        }
        locked.iter().for_each(|(each, _)| each.add_guard());
        Ok(())
    }

    /// Counts a guard for a caller that has one, or that holds off `retire`.
    pub(super) fn add_guard(&self) {
        // Relaxed: the caller's guard or lock keeps the clean-up from starting.
        self.state.fetch_add(GUARD, Relaxed);
    }

    /// Counts a guard out. Returns the clean-up if it was the last of a retired buffer.
    pub(super) fn remove_guard(&self) -> Option<CleanUp<T>> {
        // AcqRel: pairs with itself and with `retire`, so that the clean-up comes after the work
        // of every guard.
        let was_last = self.state.fetch_sub(GUARD, AcqRel) == GUARD | RETIRED;
        was_last
            .then(|| self.pending.lock().clean_up.take())
            .flatten()
    }

    /// Has `alarm` ring if the buffer is retired, now or before [`unwatch`](Self::unwatch).
    pub(super) fn watch(&self, alarm: &Alarm) {
        let mut pending = self.pending.lock();
        if self.is_retired() {
            alarm.ring();
        } else {
            pending.alarms.push(alarm.clone());
        }
    }

    pub(super) fn unwatch(&self, alarm: &Alarm) {
        self.pending.lock().alarms.retain(|each| !each.is(alarm));
    }

    /// Retires the buffer. Gives `clean_up` back if there is no guard to leave it to.
    pub(super) fn retire(&self, clean_up: CleanUp<T>) -> Result<Option<CleanUp<T>>, Refused> {
        let mut pending = self.pending.lock();
        // Acquire: pairs with `remove_guard`, for the guards that have left already.
        let before = self.state.fetch_or(RETIRED, Acquire);
        if before & RETIRED != 0 {
            // The unused closure's captures are dropped outside the lock.
            drop(pending);
            return Err(Refused::Retired);
        }
        let due = if before == 0 {
            Some(clean_up)
        } else {
            pending.clean_up = Some(clean_up);
            None
        };
        let alarms = core::mem::take(&mut pending.alarms);
        drop(pending);
        alarms.iter().for_each(Alarm::ring);
        Ok(due)
    }
}
