//! A lease that passes the moves which wait for its buffers.
//!
//! A move that waits for leases has its words already, so no lease can get by it there. Instead this one
//! rings the move's alarm. The move lets go, and starts again once the lease has been taken. Both register
//! under the books' lock, so whichever comes second sees the other.

use super::slot::Slot;
use super::wanted::Wanted;
use super::{Key, Lease, Table};
use crate::refused::{Denied, Refused};
use std::sync::Arc;

/// The addresses of the slots that each passing call asks for.
#[derive(Default)]
pub(super) struct Passers(Vec<Arc<[usize]>>);

/// What a waiting call is, to a lease that passes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiter {
    /// It asks for ticks only, and is left alone.
    Lease,
    /// Its alarm rings when a lease begins to pass it.
    Move,
    /// A move that has let go. Its alarm rings when that lease has been taken.
    Passed,
}

impl Passers {
    /// Whether the ring that `waiter` listens for is due already.
    pub(super) fn end_the_wait_of(&self, waiter: Waiter, wanted: &Wanted) -> bool {
        let is_passed = || self.0.iter().any(|slots| overlap(slots, wanted));
        match waiter {
            Waiter::Lease => false,
            Waiter::Move => is_passed(),
            Waiter::Passed => !is_passed(),
        }
    }
}

fn overlap(slots: &[usize], wanted: &Wanted) -> bool {
    slots.iter().any(|&slot| wanted.index_of(slot).is_some())
}

/// While it lives, moves do not wait for these slots.
struct Passing<'a, T> {
    table: &'a Table<T>,
    slots: Arc<[usize]>,
}

impl<'a, T> Passing<'a, T> {
    fn begin(table: &'a Table<T>, keys: &[Key]) -> Self {
        let slots = keys.iter().filter_map(|&key| table.0.slot_of(key));
        let slots = slots.map(Slot::address).collect();
        let this = Self { table, slots };
        this.tell(Waiter::Move, |all| all.push(Arc::clone(&this.slots)));
        this
    }

    /// Changes the list of passers, and rings each such `waiter` that asks for any of its slots.
    fn tell(&self, waiter: Waiter, change: impl FnOnce(&mut Vec<Arc<[usize]>>)) {
        let mut books = self.table.0.written.books.lock();
        change(&mut books.passers.0);
        let alarms =
            (books.alarms).take_if(|(wanted, is)| *is == waiter && overlap(&self.slots, wanted));
        drop(books);
        alarms.ring_all();
    }
}

impl<T> Drop for Passing<'_, T> {
    fn drop(&mut self) {
        let is_other = |slots: &Arc<_>| !Arc::ptr_eq(slots, &self.slots);
        self.tell(Waiter::Passed, |all| all.retain(is_other));
    }
}

impl<T> Table<T> {
    /// [`lease`](Self::lease), but it waits only for moves that are under way. Those that still wait
    /// for any of `keys` let go, and start again once this call has returned. A future does so when
    /// it is next polled.
    ///
    /// Use it where a lease that is held cannot end until this one has been taken, as
    /// [`Gate::tick_passing`](crate::Gate::tick_passing) explains. It is outside the fairness bound:
    /// leases that keep overlapping in this way starve a move.
    ///
    /// # Errors
    ///
    /// See [the table's](Self#errors).
    #[track_caller]
    pub fn lease_passing(&self, keys: &[Key]) -> Result<Lease<T>, Denied> {
        match self.try_lease(keys) {
            Err(denied) if denied.why == Refused::WouldBlock => {
                let _passing = Passing::begin(self, keys);
                self.lease(keys)
            }
            settled => settled,
        }
    }
}
