//! A lease that passes the moves which wait for its buffers.
//!
//! A move that waits for leases has its words already, so no lease can get by it there. Instead this one
//! rings the move's alarm. The move lets go, and starts again once the lease has been taken. Both register
//! under the books' lock, so whichever comes second sees the other.

use super::shared::Shared;
use super::slot::Slot;
use super::wanted::Wanted;
use super::{Key, Lease, Table};
use crate::mode::Mode;
use crate::refused::{Denied, Refused};
use std::sync::Arc;

/// The addresses of the slots that each passing call asks for.
#[derive(Default)]
pub(super) struct Passers(Vec<Arc<[usize]>>);

impl Passers {
    pub(super) fn want_any_of(&self, wanted: &Wanted) -> bool {
        self.0.iter().any(|slots| overlap(slots, wanted))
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
        let slots: Arc<[usize]> = slots.map(Slot::address).collect();
        let mut books = table.0.written.books.lock();
        books.passers.0.push(Arc::clone(&slots));
        let moves =
            (books.alarms).take_if(|(wanted, mode)| *mode == Mode::Toe && overlap(&slots, wanted));
        drop(books);
        moves.ring_all();
        Self { table, slots }
    }
}

impl<T> Drop for Passing<'_, T> {
    fn drop(&mut self) {
        let mut books = self.table.0.written.books.lock();
        (books.passers.0).retain(|slots| !Arc::ptr_eq(slots, &self.slots));
        drop(books);
        self.table.notify_watchers();
    }
}

impl<T> Shared<T> {
    pub(super) fn is_passed(&self, wanted: &Wanted) -> bool {
        self.written.books.lock().passers.want_any_of(wanted)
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
