//! Who runs a retired buffer's clean-up.
//!
//! The gate's own count cannot say, because it includes calls that will yet be refused: a tick
//! that has counted itself in, or a set that has some of its members. So guards are counted here,
//! once their call can no longer fail, and only a guard or `retire` itself runs the clean-up.

use crate::refused::Refused;
use crate::sys::Ordering::{AcqRel, Acquire, Relaxed};
use crate::sys::{AtomicU64, Lock};

const RETIRED: u64 = 1;
const GUARD: u64 = 2;

pub(super) type CleanUp<T> = Box<dyn FnOnce(&T) + Send>;

pub(super) struct Retirement<T> {
    /// Guards, and `RETIRED`. Once that is set the count only falls, apart from clones of a live
    /// guard, so it reaches zero once.
    state: AtomicU64,
    /// `RETIRED` is set under this lock. No user code runs under it.
    clean_up: Lock<Option<CleanUp<T>>>,
}

impl<T> Retirement<T> {
    pub(super) fn new() -> Self {
        Self {
            state: AtomicU64::new(0),
            clean_up: Lock::new(None),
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
        let locked: Vec<_> = all.map(|each| (each, each.clean_up.lock())).collect();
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
        was_last.then(|| self.clean_up.lock().take()).flatten()
    }

    /// Retires the buffer. Gives `clean_up` back if there is no guard to leave it to.
    pub(super) fn retire(&self, clean_up: CleanUp<T>) -> Result<Option<CleanUp<T>>, Refused> {
        let mut slot = self.clean_up.lock();
        // Acquire: pairs with `remove_guard`, for the guards that have left already.
        match self.state.fetch_or(RETIRED, Acquire) {
            0 => Ok(Some(clean_up)),
            state if state & RETIRED == 0 => {
                *slot = Some(clean_up);
                Ok(None)
            }
            _ => {
                // The unused closure's captures are dropped outside the lock.
                drop(slot);
                Err(Refused::Retired)
            }
        }
    }
}
