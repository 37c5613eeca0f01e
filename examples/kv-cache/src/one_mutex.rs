//! The rival: pin counts in an array under one mutex, behind those calls of `Table` that the cache uses.
//!
//! Each call locks once for all its keys, and a lease copies its places out in the pass that pins them.
//! An end wakes nobody unless somebody waits. It does less than `Table`: a lease does not check for
//! stale keys, keys may not repeat, and a waiter can starve.

use parking_lot::Mutex;
use std::convert::Infallible;
use std::sync::Arc;
use ticktacktoe::{Key, Mode, Refused};
use tokio::sync::watch;

/// Flags above a slot's pin count.
const MOVING: u32 = 1 << 31;
const RETIRED: u32 = 1 << 30;

#[derive(Debug)]
struct Slot<T> {
    state: u32,
    place: T,
}

#[derive(Debug)]
struct Books<T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
    retired: Vec<u32>,
}

#[derive(Debug)]
struct Shared<T> {
    books: Mutex<Books<T>>,
    ends: watch::Sender<()>,
}

#[derive(Clone, Debug)]
pub struct Table<T>(Arc<Shared<T>>);

fn slot_of(key: Key) -> u32 {
    key.to_bits() as u32
}

impl<T> Books<T> {
    fn slot(&mut self, index: u32) -> &mut Slot<T> {
        &mut self.slots[index as usize]
    }
}

impl<T> Table<T> {
    pub fn notify_watchers(&self) {
        // With no receiver, this is one load.
        _ = self.0.ends.send(());
    }

    pub fn watch(&self) -> Watch {
        Watch(self.0.ends.subscribe())
    }

    /// Tries `attempt` under the lock, and again after each end, until it gives a result.
    async fn when<R>(&self, mut attempt: impl FnMut(&mut Books<T>) -> Option<R>) -> R {
        let mut watch = None;
        loop {
            if let Some(result) = attempt(&mut self.0.books.lock()) {
                return result;
            }
            match &mut watch {
                None => watch = Some(self.watch()),
                Some(watch) => watch.wait_async().await,
            }
        }
    }
}

impl<T: Copy> Table<T> {
    pub fn new() -> Self {
        let books = Mutex::new(Books {
            slots: Vec::new(),
            vacant: Vec::new(),
            retired: Vec::new(),
        });
        let ends = watch::Sender::new(());
        Self(Arc::new(Shared { books, ends }))
    }

    pub fn insert(&self, place: T) -> Key {
        let (mut books, slot) = (self.0.books.lock(), Slot { state: 0, place });
        let index = books.vacant.pop().unwrap_or(books.slots.len() as u32);
        match books.slots.get_mut(index as usize) {
            Some(vacant) => *vacant = slot,
            None => books.slots.push(slot),
        }
        Key::from_bits(index.into())
    }

    pub fn retire(&self, key: Key) -> Result<(), Refused> {
        let mut books = self.0.books.lock();
        books.slot(slot_of(key)).state |= RETIRED;
        books.retired.push(slot_of(key));
        drop(books);
        self.notify_watchers();
        Ok(())
    }

    pub fn reap(&self) -> Vec<(Key, T)> {
        let books = &mut *self.0.books.lock();
        let is_unheld = |index: &mut u32| books.slots[*index as usize].state == RETIRED;
        let reaped = books.retired.extract_if(.., is_unheld).map(|index| {
            books.vacant.push(index);
            (
                Key::from_bits(index.into()),
                books.slots[index as usize].place,
            )
        });
        reaped.collect()
    }

    pub async fn lease_async(&self, keys: &[Key]) -> Result<Lease<T>, Infallible> {
        // Allocated outside the lock, with room for a step to grow.
        let mut lease = Lease {
            table: self.clone(),
            slots: Vec::new(),
            places: Vec::with_capacity(keys.len() + 1),
        };
        let mut slots = Vec::with_capacity(keys.len() + 1);
        slots.extend(keys.iter().copied().map(slot_of));
        (self.when(|books| pin(books, &slots, &mut lease.places))).await;
        lease.slots = slots;
        Ok(lease)
    }

    pub async fn acquire_async(
        &self,
        requests: &[(Key, Mode)],
    ) -> Result<Relocation<T>, Infallible> {
        let mut held = self.relocation(requests.len());
        let slots = || requests.iter().map(|&(key, mode)| (slot_of(key), mode));
        let take = |books: &mut Books<T>| {
            let is_open = slots().all(|(index, _)| books.slot(index).state & MOVING == 0);
            is_open.then(|| slots().for_each(|(index, mode)| held.take(books, index, mode)))
        };
        self.when(take).await;
        // The flags hold back new leases while the old ones end.
        let toes = || slots().filter(|&(_, mode)| mode == Mode::Toe);
        let is_drained = |books: &mut Books<T>| toes().all(|(i, _)| books.slot(i).state == MOVING);
        self.when(|books| is_drained(books).then_some(())).await;
        Ok(held)
    }

    pub fn relocate_idle(&self, keys: &[Key]) -> Relocation<T> {
        let mut idle = self.relocation(keys.len());
        let mut books = self.0.books.lock();
        for index in keys.iter().copied().map(slot_of) {
            if books.slot(index).state == 0 {
                idle.take(&mut books, index, Mode::Toe);
            }
        }
        idle
    }

    fn relocation(&self, capacity: usize) -> Relocation<T> {
        let (table, parts) = (self.clone(), Vec::with_capacity(capacity));
        Relocation { table, parts }
    }
}

/// Pins all of `slots` and appends their places, or does neither.
fn pin<T: Copy>(books: &mut Books<T>, slots: &[u32], places: &mut Vec<T>) -> Option<()> {
    let (all, mut flags) = (&mut books.slots[..], 0);
    places.extend(slots.iter().map(|&index| {
        let slot = &mut all[index as usize];
        slot.state += 1;
        flags |= slot.state;
        slot.place
    }));
    if flags & MOVING != 0 {
        unpin(books, slots);
        places.truncate(places.len() - slots.len());
        return None;
    }
    Some(())
}

fn unpin<T>(books: &mut Books<T>, slots: &[u32]) {
    let all = &mut books.slots[..];
    slots.iter().for_each(|&i| all[i as usize].state -= 1);
}

pub struct Watch(watch::Receiver<()>);

impl Watch {
    pub async fn wait_async(&mut self) {
        self.0.changed().await.expect("the table is alive");
    }
}

pub struct Lease<T> {
    table: Table<T>,
    slots: Vec<u32>,
    places: Vec<T>,
}

impl<T: Copy> Lease<T> {
    pub fn places(&self) -> impl Iterator<Item = &T> {
        self.places.iter()
    }

    pub fn try_extend(&mut self, &[key]: &[Key; 1]) -> Result<(), Refused> {
        let mut books = self.table.0.books.lock();
        pin(&mut books, &[slot_of(key)], &mut self.places).ok_or(Refused::WouldBlock)?;
        self.slots.push(slot_of(key));
        Ok(())
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        unpin(&mut self.table.0.books.lock(), &self.slots);
        self.table.notify_watchers();
    }
}

/// Its commits reach the table when it ends, under one lock.
pub struct Relocation<T: Copy> {
    table: Table<T>,
    parts: Vec<(u32, Mode, T)>,
}

/// What a holder adds to a slot's state.
fn share(mode: Mode) -> u32 {
    if mode == Mode::Toe { MOVING } else { 1 }
}

impl<T: Copy> Relocation<T> {
    fn take(&mut self, books: &mut Books<T>, index: u32, mode: Mode) {
        books.slot(index).state += share(mode);
        self.parts.push((index, mode, books.slot(index).place));
    }

    /// Publishes the places, and leaves `pins` on each.
    fn end(&mut self, pins: u32) {
        if self.parts.is_empty() {
            return;
        }
        let mut books = self.table.0.books.lock();
        for (index, mode, place) in self.parts.drain(..) {
            let slot = books.slot(index);
            (slot.state, slot.place) = (slot.state - share(mode) + pins, place);
        }
        drop(books);
        self.table.notify_watchers();
    }

    pub fn len(&self) -> usize {
        self.parts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn mode(&self, index: usize) -> Mode {
        self.parts[index].1
    }

    pub fn place(&self, index: usize) -> &T {
        &self.parts[index].2
    }

    pub fn commit(&mut self, index: usize, place: T) -> T {
        std::mem::replace(&mut self.parts[index].2, place)
    }

    pub fn downgrade(mut self) -> Lease<T> {
        let table = self.table.clone();
        let (slots, places) = self.parts.iter().map(|part| (part.0, part.2)).unzip();
        self.end(1);
        Lease {
            table,
            slots,
            places,
        }
    }
}

impl<T: Copy> Drop for Relocation<T> {
    fn drop(&mut self) {
        self.end(0);
    }
}
