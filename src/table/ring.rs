//! The records that a table has lent to one thread.
//!
//! A ring belongs to an owner id, and passes with it to a later thread. A tack only marks its record
//! as ended, on whichever thread, and the ring finds that out when it comes round.

use super::record::{Record, Tenancy};
use super::shared::Home;
use crate::owner::Owner;
use crate::sys::{RECORDS_PER_CHUNK, UnsafeCell};
use core::ptr::NonNull;

/// Aligned to two cache lines, since processors fetch them in pairs.
#[repr(align(128))]
pub(super) struct Ring<T>(UnsafeCell<State<T>>);

struct State<T> {
    records: Vec<NonNull<Record<T>>>,
    /// The record that was opened last. It is tried first, since its memory is warm.
    cursor: usize,
    /// Records that were passed in this lap because they were busy.
    misses: usize,
}

type Opened<T> = (NonNull<Record<T>>, Tenancy);

impl<T> State<T> {
    const EMPTY: Self = Self {
        records: Vec::new(),
        cursor: 0,
        misses: 0,
    };

    /// Gives `None` when the ring should grow: after a lap in which most records were busy. That
    /// keeps the search to a few steps a lease, and the ring within four times its busiest moment.
    #[inline(always)]
    fn open(&mut self) -> Option<Opened<T>> {
        let try_open = |record: NonNull<Record<T>>| {
            // SAFETY: a record lives as long as the table that this ring is part of.
            Some((record, unsafe { record.as_ref() }.try_open()?))
        };
        if let Some(opened) = try_open(*self.records.get(self.cursor)?) {
            return Some(opened);
        }
        loop {
            self.cursor += 1;
            if self.cursor == self.records.len() {
                if core::mem::take(&mut self.misses) * 2 > self.records.len() {
                    return None;
                }
                self.cursor = 0;
            }
            match try_open(self.records[self.cursor]) {
                Some(opened) => return Some(opened),
                None => self.misses += 1,
            }
        }
    }
}

impl<T> Ring<T> {
    fn new() -> Self {
        Self(UnsafeCell::new(State::EMPTY))
    }

    /// `edit` must not allocate, since the global allocator might lease from the same table.
    #[inline(always)]
    fn edit<R>(&self, _: &Owner, edit: impl FnOnce(&mut State<T>) -> R) -> R {
        // SAFETY: only the thread that has the ring's id comes here, and an id passes between threads
        // with Release and Acquire. `edit` does not come back in.
        self.0.with_mut(|state| edit(unsafe { &mut *state }))
    }

    /// Doubles the ring, and opens one of the new records.
    #[cold]
    #[inline(never)]
    fn grow(&self, owner: &Owner, home: &Home<T>) -> Opened<T> {
        let mut state = self.edit(owner, |state| core::mem::replace(state, State::EMPTY));
        state.cursor = state.records.len();
        for _ in 0..(state.cursor / RECORDS_PER_CHUNK).max(1) {
            let chunk = home.records.push(|| Record::new(home.clone()));
            state.records.extend(chunk.iter().map(NonNull::from));
        }
        let opened = state.open().expect("a new record is vacant");
        drop(self.edit(owner, |empty| core::mem::replace(empty, state)));
        opened
    }
}

impl<T> Home<T> {
    /// Begins a tenancy in one of this thread's records. Gives `None` if every owner id is taken.
    #[inline(always)]
    pub(super) fn open_record(&self) -> Option<Opened<T>> {
        let owner = Owner::new()?;
        let ring = self.rings.get_or_grow(owner.index(), Ring::new);
        Some(match ring.edit(&owner, State::open) {
            Some(opened) => opened,
            None => ring.grow(&owner, self),
        })
    }
}
