//! A table with plain data behind each of its places.

use crate::model::{self, note};
use crate::refused::{Denied, Refused};
use crate::scenarios::buffer::{Data, assert_queue_is_empty};
use crate::table::{Key, Lease, Relocation, Table};
use std::cell::RefCell;

/// Enough for a thread to make its first ring and record, or for the table to add a chunk.
const ATOMICS_TO_GROW: usize = 12;

/// Each half can be checked against the data: whose it is, and how often that has been written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Place {
    buffer: usize,
    writes: u32,
}

pub(super) struct Arena {
    pub(super) table: Table<Place>,
    /// The first two buffers, in order of slot.
    pub(super) a: Key,
    pub(super) b: Key,
    data: [Data; 5],
    /// By buffer. The checker does not see it.
    lives: RefCell<Vec<Life>>,
}

#[derive(Default)]
struct Life {
    /// `None` until its insert has returned.
    key: Option<Key>,
    is_reaped: bool,
}

pub(super) fn slot_of(key: Key) -> u32 {
    key.to_bits() as u32
}

/// The key that the next tenant of `key`'s slot will have.
pub(super) fn successor(key: Key) -> Key {
    Key::from_bits(key.to_bits() + (1 << 32))
}

/// Gives each of the first `threads` owner ids a ring of `records`, with room for `keys` in each.
pub(super) fn warm<T>(table: &Table<T>, threads: usize, records: usize, keys: &[Key]) {
    if threads > 0 {
        model::as_new_thread(|| {
            let leases: Vec<_> = (0..records).map(|_| table.try_lease(keys)).collect();
            drop(leases);
            warm(table, threads - 1, records, keys);
        });
    }
}

/// Notes how an acquisition ended.
pub(super) fn acquired<Guard>(result: Result<Guard, Denied>) -> Option<Guard> {
    note(match result.as_ref().map_err(|denied| denied.why) {
        Ok(_) => "entered",
        Err(Refused::Retired) => "retired",
        Err(Refused::WouldBlock) => "refused",
        Err(Refused::TimedOut) => "timed out",
        Err(Refused::Full) => panic!("nothing here is full"),
    });
    result.ok()
}

impl Arena {
    /// Two buffers, of which no thread has had a lease.
    pub(super) fn cold() -> Self {
        let nothing = Key::from_bits(0);
        let mut arena = Self {
            table: Table::new(),
            a: nothing,
            b: nothing,
            data: Default::default(),
            lives: RefCell::default(),
        };
        (arena.a, arena.b) = (arena.insert(), arena.insert());
        model::reserve_atomics(ATOMICS_TO_GROW);
        arena
    }

    /// As many threads can each lease both buffers, and nothing has to grow.
    pub(super) fn warm(threads: usize) -> Self {
        Self::with_records(threads, 1)
    }

    /// [`warm`](Self::warm), for threads that each have this many leases in flight.
    pub(super) fn with_records(threads: usize, records: usize) -> Self {
        let arena = Self::cold();
        warm(&arena.table, threads, records, &[arena.a, arena.b]);
        arena
    }

    /// Uses the atomics and locks that a move, a wait or a watched tack needs. An object is named by its
    /// first user, and states in which that was another thread do not merge.
    pub(super) fn touch(&self, leasers: usize) {
        drop(self.table.try_relocate(&[self.a, self.b]).unwrap());
        assert_queue_is_empty();
        if leasers > 0 {
            let _watch = self.table.watch();
            drop(self.leased(&[self.a]));
        }
    }

    /// A lease from before the scope. It is in the ring of the first thread that is spawned with an id.
    pub(super) fn leased(&self, keys: &[Key]) -> Lease<Place> {
        model::as_new_thread(|| self.table.try_lease(keys).unwrap())
    }

    pub(super) fn insert(&self) -> Key {
        let buffer = self.lives.borrow().len();
        self.lives.borrow_mut().push(Life::default());
        let writes = self.data[buffer].write();
        let key = self.table.insert(Place { buffer, writes });
        let mut lives = self.lives.borrow_mut();
        let is_new = lives.iter().all(|life| life.key != Some(key));
        assert!(is_new, "{key:?} is given out twice");
        lives[buffer].key = Some(key);
        key
    }

    /// `place` must be one that `key` has had.
    pub(super) fn assert_names(&self, key: Key, place: Place) {
        let lives = self.lives.borrow();
        let named = lives.iter().position(|life| life.key == Some(key));
        let is_right = match named {
            Some(buffer) => buffer == place.buffer,
            None => lives[place.buffer].key.is_none(),
        };
        assert!(is_right, "{key:?} gave another buffer's {place:?}");
    }

    fn data_at(&self, key: Key, place: Place) -> &Data {
        self.assert_names(key, place);
        let is_reaped = self.lives.borrow()[place.buffer].is_reaped;
        assert!(!is_reaped, "{key:?} is used after it was reaped");
        &self.data[place.buffer]
    }

    pub(super) fn read_at(&self, key: Key, place: Place) {
        let writes = self.data_at(key, place).read();
        assert_eq!(writes, place.writes, "the place is stale");
    }

    fn write_at(&self, key: Key, place: Place) -> Place {
        let writes = self.data_at(key, place).write();
        assert_eq!(writes, place.writes + 1, "the place is stale");
        Place { writes, ..place }
    }

    /// Reads every buffer of `lease`, which must be those of `keys`.
    pub(super) fn read(&self, lease: &Lease<Place>, keys: &[Key]) {
        assert_eq!(lease.len(), keys.len());
        for (&key, &place) in keys.iter().zip(lease.places()) {
            self.read_at(key, place);
        }
    }

    /// Writes the buffer at `index`, commits, and gives the new place.
    pub(super) fn write(&self, relocation: &mut Relocation<Place>, index: usize) -> Place {
        let old = *relocation.place(index);
        let new = self.write_at(relocation.key(index), old);
        let commit = || relocation.commit(index, new);
        assert_eq!(model::storing(new.writes.into(), commit), old);
        new
    }

    pub(super) fn write_all(&self, mut relocation: Relocation<Place>) {
        for index in 0..relocation.len() {
            self.write(&mut relocation, index);
        }
    }

    /// Reads `keys` if `lease` gets them.
    pub(super) fn launch(
        &self,
        keys: &[Key],
        lease: impl FnOnce(&Table<Place>, &[Key]) -> Result<Lease<Place>, Denied>,
    ) {
        acquired(lease(&self.table, keys)).inspect(|lease| self.read(lease, keys));
    }

    /// Writes `keys` if `relocate` gets them.
    pub(super) fn shift(
        &self,
        keys: &[Key],
        relocate: impl FnOnce(&Table<Place>, &[Key]) -> Result<Relocation<Place>, Denied>,
    ) {
        if let Some(relocation) = acquired(relocate(&self.table, keys)) {
            assert_eq!(relocation.len(), keys.len());
            self.write_all(relocation);
        }
    }

    /// Waits until `a` is idle or retired. It looks with no fence, so whatever makes `a` busy must
    /// tell the watch when it stops, and only the watch shows that it has.
    pub(super) fn watch_a(&self) {
        let mut watch = self.table.watch();
        while self.table.busy(&[self.a])[0] && self.table.contains(self.a) {
            watch.wait();
        }
    }

    pub(super) fn retire(&self, key: Key) {
        note(self.table.retire(key).map_or("too late", |()| "retires"));
        assert!(!self.table.contains(key));
    }

    /// Frees what can be reaped, which counts as a write, and says whether there was any.
    pub(super) fn reap(&self) -> bool {
        let reaped = self.table.reap();
        for &(key, place) in &reaped {
            self.write_at(key, place);
            self.lives.borrow_mut()[place.buffer].is_reaped = true;
        }
        note(if reaped.is_empty() { "none" } else { "reaps" });
        !reaped.is_empty()
    }

    /// For after the scope. Every buffer can be reaped, so no lease or entry is left. And every slot
    /// takes a new tenant, so no word has a flag left.
    pub(super) fn assert_idle(&self) {
        let keys: Vec<_> = (self.lives.borrow().iter().flat_map(|life| life.key)).collect();
        keys.iter().for_each(|&key| _ = self.table.retire(key));
        let last = self.table.reap();
        let mut lives = self.lives.borrow_mut();
        for (key, place) in last {
            let life = &mut lives[place.buffer];
            assert_eq!((life.key, life.is_reaped), (Some(key), false));
            assert_eq!(self.data[place.buffer].read(), place.writes);
            life.is_reaped = true;
        }
        let is_held = lives.iter().any(|life| !life.is_reaped);
        assert!(!is_held && self.table.is_empty(), "a buffer is still held");

        let slots = keys.iter().map(|&key| slot_of(key) + 1).max().unwrap_or(0);
        for _ in 0..slots {
            let (buffer, writes) = (0, 0);
            let key = self.table.insert(Place { buffer, writes });
            assert!(slot_of(key) < slots, "a word is not idle");
        }
        assert_queue_is_empty();
    }
}
