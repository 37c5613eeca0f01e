//! A buffer's life: it is inserted, retired, and reaped once nobody holds it.

use super::passing::{Passers, Waiter};
use super::shared::Shared;
use super::slot::Slot;
use super::wanted::Wanted;
use super::{Key, Table};
use crate::refused::{Denied, Refused};
use crate::sys::{self, LAST_GENERATION};
use crate::waiter::{Alarm, Alarms};
use crate::word::RETIRED;
use std::collections::VecDeque;

/// Which slots are in use. Words are opened and retired only under its lock, so a stale `retire`
/// cannot hit a new tenant. No place is dropped, and no waker run, under it.
pub(super) struct Books {
    limit: usize,
    /// Buffers that have been inserted and not reaped.
    len: usize,
    /// No slot from this one on has been used.
    fresh: u32,
    /// Slots to use again, from the back, where their memory is warm.
    vacant: VecDeque<u32>,
    retired: Vec<Key>,
    /// The calls that wait, each with the slots that it asks for and what it is.
    pub(super) alarms: Alarms<(Wanted, Waiter)>,
    pub(super) passers: Passers,
}

impl Books {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            len: 0,
            fresh: 0,
            vacant: VecDeque::new(),
            retired: Vec::new(),
            alarms: Alarms::default(),
            passers: Passers::default(),
        }
    }
}

impl<T> Table<T> {
    /// Adds an idle buffer at `place`.
    ///
    /// # Panics
    ///
    /// If the table is full.
    #[must_use = "the buffer stays until its key is retired"]
    #[track_caller]
    pub fn insert(&self, place: T) -> Key {
        match self.try_insert(place) {
            Ok(key) => key,
            Err(_) => panic!("the table is full: it has {} buffers", self.len()),
        }
    }

    /// [`insert`](Self::insert), for a table that may be full.
    ///
    /// # Errors
    ///
    /// Gives `place` back if the table has as many buffers as its limit. Retired ones count until
    /// they are reaped.
    pub fn try_insert(&self, mut place: T) -> Result<Key, T> {
        let mut books = self.0.written.books.lock();
        if books.len == books.limit {
            return Err(place);
        }
        let mut reused = books.vacant.pop_back();
        loop {
            let index = match reused.take() {
                Some(index) => index,
                None if books.fresh == u32::MAX => return Err(place),
                None => {
                    books.fresh += 1;
                    books.fresh - 1
                }
            };
            let slot = self.0.slots.get_or_grow(index as usize, Slot::vacant);
            // SAFETY: the books had the slot as vacant, and give it out once.
            match unsafe { slot.fill(place) } {
                Ok(generation) => {
                    books.len += 1;
                    return Ok(Key::new(index, generation));
                }
                Err(unused) => place = unused,
            }
            // Its waiters may be tasks that are not polled for long, so it goes last.
            if slot.generation() != LAST_GENERATION {
                books.vacant.push_front(index);
            }
        }
    }

    /// Frees a buffer without waiting for its holders. The caller may be one of them.
    ///
    /// From now on every call that names `key` fails with [`Refused::Retired`], and those that wait
    /// wake with it. Leases and relocations that exist may still be cloned, committed and
    /// downgraded. When the last has ended, [`reap`](Self::reap) gives the place.
    ///
    /// # Errors
    ///
    /// [`Refused::Retired`] if `key` is retired already, or was never this table's.
    pub fn retire(&self, key: Key) -> Result<(), Refused> {
        let mut books = self.0.written.books.lock();
        let slot = self.0.find(key).ok_or(Refused::Retired)?;
        books.retired.push(key);
        let word = slot.gate.retire();
        let alarms =
            (books.alarms).take_if(|(wanted, _)| wanted.index_of(slot.address()).is_some());
        drop(books);
        slot.gate.wake_sleepers(word);
        alarms.ring_all();
        self.notify_watchers();
        Ok(())
    }

    /// Takes out every retired buffer that nobody holds, in order of retirement, and frees its slot.
    /// Each is given once. It makes one scan, and waits only for other calls of `reap`.
    ///
    /// A tack is often inside a driver's callback, where CUDA for one allows no call of its own. That
    /// is why the table frees nothing by itself.
    ///
    /// ```
    /// let table = ticktacktoe::Table::new();
    /// let key = table.insert(4096_u64);
    /// let lease = table.lease(&[key])?;
    /// table.retire(key).unwrap();
    /// assert_eq!(table.reap(), [], "the device still uses it");
    /// lease.tack();
    /// assert_eq!(table.reap(), [(key, 4096)]);
    /// # Ok::<(), ticktacktoe::Denied>(())
    /// ```
    #[must_use = "the places are dropped unless they are used"]
    pub fn reap(&self) -> Vec<(Key, T)> {
        let shared = &*self.0;
        let _reaping = shared.written.reaping.lock();
        let mut retired = core::mem::take(&mut shared.written.books.lock().retired);
        if retired.is_empty() {
            return Vec::new();
        }

        // The words come first, since a holder that downgrades fills a record before it leaves one.
        let mut wanted = Wanted::with_capacity(retired.len());
        let mut unheld = Vec::with_capacity(retired.len());
        for (index, &key) in retired.iter().enumerate() {
            let slot =
                (shared.slot_of(key)).filter(|slot| slot.gate.load_after_releases().is_free());
            slot.inspect(|slot| _ = wanted.add(key, slot, index));
            unheld.push(slot);
        }
        let slots = unheld.clone().into_iter().enumerate();
        let slots = slots.filter_map(|(index, slot)| Some((index, slot?)));
        shared.find_leased(slots, &wanted, |index| unheld[index] = None);

        let mut reaped = Vec::with_capacity(retired.len());
        let mut unheld = unheld.into_iter();
        retired.retain(|&key| {
            let slot = unheld.next().flatten();
            // SAFETY: the word is retired and free, and no lease has the slot, so nobody can come to
            // hold it. Its key is in no other list, and leaves this one.
            reaped.extend(slot.map(|slot| (key, unsafe { slot.take() })));
            slot.is_none()
        });

        let mut books = shared.written.books.lock();
        books.len -= reaped.len();
        // A slot that has used up its generations is abandoned, so that no stale key comes true.
        let keys = reaped.iter().map(|&(key, _)| key);
        let reusable = keys.filter(|key| key.generation() != LAST_GENERATION);
        books.vacant.extend(reusable.map(Key::index));
        retired.append(&mut books.retired);
        books.retired = retired;
        reaped
    }

    /// How many buffers the table has. Retired ones count until they are reaped.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.written.books.lock().len
    }

    /// Whether every buffer has been reaped.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Lives while a call waits for buffers, whose retirement rings its alarm.
pub(super) struct Waiting<'a, T> {
    shared: &'a Shared<T>,
    pub(super) alarm: Alarm,
}

impl<T> Shared<T> {
    /// Begins a wait for `keys`, whose slots are `wanted`. From here on a key that is retired rings the
    /// alarm, so the call cannot be left waiting for its slot's next tenant. A lease that passes rings
    /// it too, as `waiter` says.
    pub(super) fn begin_waiting(
        &self,
        keys: impl Iterator<Item = Key>,
        wanted: Wanted,
        waiter: Waiter,
    ) -> Result<Waiting<'_, T>, Denied> {
        let alarm = Alarm::new();
        let is_over = sys::commuting(|| {
            let mut books = self.written.books.lock();
            let is_over = books.passers.end_the_wait_of(waiter, &wanted);
            books.alarms.add(&alarm, (wanted, waiter));
            is_over
        });
        if is_over {
            alarm.ring();
        }
        match self.first_retired(keys) {
            Some(denied) => Err(denied),
            None => Ok(Waiting {
                shared: self,
                alarm,
            }),
        }
    }
}

impl<T> Drop for Waiting<'_, T> {
    /// A waiter's count or reservation in a word makes that buffer look busy to others.
    fn drop(&mut self) {
        self.shared.written.ends.signal();
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        let retired = core::mem::take(&mut self.written.books.get_mut().retired);
        let live = (self.slots.view().iter()).filter(|slot| slot.gate.load().lacks(RETIRED));
        for slot in live.chain(retired.into_iter().filter_map(|key| self.slot_of(key))) {
            // SAFETY: these are the slots with tenants, each once, and nobody holds anything.
            drop(unsafe { slot.take() });
        }
    }
}
