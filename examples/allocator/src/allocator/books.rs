//! Who has which bytes of the arena.
//!
//! Every byte is in a hole, in a resident buffer, or in a [`Claim`]. A thread claims the part that
//! it wants to rearrange, unlocks the books while it copies, and then settles the claim.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use ticktacktoe::{Condvar, Key, Table};

use super::{Buffer, Effort, History, Holes, Place, Stats};
use crate::{Error, Layout, OutOfMemory};

#[derive(Debug)]
pub(super) struct Books {
    places: Table<Place>,
    pub capacity: u64,
    pub holes: Holes,
    /// By offset, each with its key in `by_age`.
    residents: BTreeMap<u64, (Buffer, Age)>,
    /// Their offsets. Launches do not lock the books, so a key may be older than the last use.
    by_age: BTreeMap<Age, u64>,
    open_claims: usize,
    /// Buffers that have been freed and not yet reaped.
    pub retiring: HashSet<Key>,
    /// Counts the times that bytes may have come back, to tell a request when to plan again.
    pub changes: u64,
    /// The requests that wait for room, by age, each with what tells it that it is the oldest.
    pub waiting: BTreeMap<u64, Arc<Condvar>>,
    pub stats: Stats,
    pub effort: Cell<Effort>,
    pub history: Option<History>,
}

/// A buffer's last use, and its id.
pub(super) type Age = (u64, u64);

/// A hole or a resident buffer.
pub(super) struct Block<'a> {
    pub range: Range<u64>,
    pub buffer: Option<&'a Buffer>,
}

/// Bytes and buffers that one thread has taken out of the books, so that no other plans with them.
#[derive(Debug, Default)]
pub(super) struct Claim {
    ranges: Vec<Range<u64>>,
    pub buffers: Vec<Claimed>,
    stats: Stats,
}

#[derive(Debug)]
pub(super) struct Claimed {
    pub buffer: Buffer,
    /// Its offset when it was claimed, if it was in the arena.
    was: Option<u64>,
    pub is: Place,
}

impl Claim {
    /// Notes that a new or reloaded buffer is now at `offset`, inside the claim.
    pub fn add_arrival(&mut self, buffer: &Buffer, offset: u64) {
        self.buffers.push(Claimed {
            buffer: buffer.clone(),
            was: None,
            is: Place::Arena(offset),
        });
    }

    /// Notes that buffer number `index` has gone to `place`.
    pub fn record_step(&mut self, index: usize, place: Place) {
        let claimed = &mut self.buffers[index];
        claimed.is = place;
        if place == Place::Host {
            self.stats.spills += 1;
            self.stats.spilled_bytes += claimed.buffer.size();
        } else {
            self.stats.moves += 1;
            self.stats.moved_bytes += claimed.buffer.size();
        }
    }
}

impl Books {
    pub fn new(places: Table<Place>, capacity: u64, keep_history: bool) -> Self {
        Self {
            places,
            capacity,
            holes: Holes::new(capacity),
            residents: BTreeMap::new(),
            by_age: BTreeMap::new(),
            open_claims: 0,
            retiring: HashSet::new(),
            changes: 0,
            waiting: BTreeMap::new(),
            effort: Cell::default(),
            stats: Stats::default(),
            history: keep_history.then(History::default),
        }
    }

    /// Whether nothing is under way that will give bytes back.
    pub fn is_settled(&self) -> bool {
        self.open_claims == 0 && self.retiring.is_empty()
    }

    /// Whether `buffer` has been freed and reaped, so that its bytes may be overwritten.
    pub fn is_gone(&self, buffer: &Buffer) -> bool {
        !self.places.contains(buffer.key()) && !self.retiring.contains(&buffer.key())
    }

    /// For each of `buffers`, whether it was held or freed a moment ago. It costs one scan.
    pub fn busy<'a>(&self, buffers: impl Iterator<Item = &'a Buffer>) -> Vec<bool> {
        self.places.busy(&Vec::from_iter(buffers.map(Buffer::key)))
    }

    pub fn count(&self, step: fn(&mut Effort) -> &mut u64) {
        let mut effort = self.effort.get();
        *step(&mut effort) += 1;
        self.effort.set(effort);
    }

    /// The block that holds `offset`. `None` if that is claimed, or past the end.
    pub fn block_at(&self, offset: u64) -> Option<Block<'_>> {
        self.count(|it| &mut it.lookups);
        let resident = self.residents.range(..=offset).next_back();
        let resident = resident.map(|(&start, (buffer, _))| Block {
            range: start..start + buffer.size(),
            buffer: Some(buffer),
        });
        resident.filter(|it| offset < it.range.end).or_else(|| {
            let range = self.holes.containing(offset)?;
            let buffer = None;
            Some(Block { range, buffer })
        })
    }

    /// Up to `each_way` residents below `offset`, and as many from there up.
    pub fn residents_near(
        &self,
        offset: u64,
        each_way: usize,
    ) -> impl Iterator<Item = &Buffer> + Clone {
        let below = self.residents.range(..offset).rev().take(each_way);
        let above = self.residents.range(offset..).take(each_way);
        below.chain(above).map(|(_, (buffer, _))| buffer)
    }

    /// The offset and handle of the coldest resident that is warmer than `after`, which it advances.
    pub fn next_coldest(&mut self, after: &mut Option<Age>) -> Option<(u64, Buffer)> {
        let from = after.map_or(Unbounded, Excluded);
        loop {
            self.count(|it| &mut it.lookups);
            let (&age, &offset) = self.by_age.range((from, Unbounded)).next()?;
            let (buffer, _) = &self.residents[&offset];
            if buffer.last_used() == age.0 {
                *after = Some(age);
                return Some((offset, buffer.clone()));
            }
            // Used since it was filed. Each launch pays for at most one refiling.
            let buffer = self.remove(offset);
            self.insert(offset, buffer);
        }
    }

    /// The last use of the resident that is filed as the warmest.
    pub fn latest_use(&self) -> u64 {
        self.by_age.last_key_value().map_or(0, |(age, _)| age.0)
    }

    /// Claims `window`, and the whole of every buffer that overlaps it. No part may be claimed yet.
    pub fn claim(&mut self, window: Range<u64>) -> Claim {
        self.open_claims += 1;
        let mut claim = Claim::default();
        self.extend(&mut claim, window);
        claim
    }

    /// Adds `window` to `claim`, as [`claim`](Self::claim) does.
    pub fn extend(&mut self, claim: &mut Claim, window: Range<u64>) {
        let mut offset = window.start;
        while offset < window.end {
            let block = self.block_at(offset).expect("the window is not claimed");
            let mut range = block.range;
            if block.buffer.is_some() {
                claim.buffers.push(Claimed {
                    buffer: self.remove(range.start),
                    was: Some(range.start),
                    is: Place::Arena(range.start),
                });
            } else {
                range = offset..range.end.min(window.end);
                self.holes.take(range.clone());
            }
            offset = range.end;
            claim.ranges.push(range);
        }
    }

    /// Puts a claim's buffers back where they now are, and makes holes of the rest.
    pub fn settle(&mut self, claim: Claim) {
        self.open_claims -= 1;
        self.stats.compactions += u64::from(claim.stats.moves > 0);
        self.stats.moves += claim.stats.moves;
        self.stats.moved_bytes += claim.stats.moved_bytes;
        self.stats.spills += claim.stats.spills;
        self.stats.spilled_bytes += claim.stats.spilled_bytes;

        for range in claim.ranges {
            self.holes.release(range);
        }
        for Claimed { buffer, was, is } in claim.buffers {
            // `reap` found nothing to take back for a buffer that was in a claim.
            let place = Some(is).filter(|_| !self.is_gone(&buffer));
            if let Some(history) = &mut self.history {
                history.record(&buffer, was, place);
            }
            if let Some(Place::Arena(offset)) = place {
                self.holes.take(offset..offset + buffer.size());
                self.insert(offset, buffer);
            }
        }
    }

    /// Refuses new launches on `buffer`. It is under the books' lock so that `is_gone` is exact.
    pub fn retire(&mut self, buffer: &Buffer) -> Result<(), Error> {
        self.places.retire(buffer.key()).map_err(|_| Error::Freed)?;
        self.retiring.insert(buffer.key());
        Ok(())
    }

    /// Takes back the bytes of the freed buffers that nobody holds, unless they are in a claim.
    pub fn reap(&mut self) {
        if self.retiring.is_empty() {
            return;
        }
        for (key, place) in self.places.reap() {
            self.retiring.remove(&key);
            self.changes += 1;
            if let Place::Arena(offset) = place
                && (self.residents.get(&offset)).is_some_and(|(it, _)| it.key() == key)
            {
                let buffer = self.remove(offset);
                self.holes.release(offset..offset + buffer.size());
                if let Some(history) = &mut self.history {
                    history.record(&buffer, Some(offset), None);
                }
            }
        }
    }

    pub fn out_of_memory(&self, layout: Layout) -> Error {
        let residents = self.residents.values().map(|(buffer, _)| buffer);
        let idle = residents.clone().zip(self.busy(residents));
        let idle = idle.filter_map(|(buffer, is_busy)| (!is_busy).then_some(buffer));
        let largest_hole = self.holes.largest_first().next();
        Error::from(OutOfMemory {
            requested: layout.size(),
            capacity: self.capacity,
            free: self.holes.free(),
            busy: self.capacity - self.holes.free() - idle.map(Buffer::size).sum::<u64>(),
            largest_hole: largest_hole.map_or(0, |hole| hole.end - hole.start),
        })
    }

    fn insert(&mut self, offset: u64, buffer: Buffer) {
        let age = (buffer.last_used(), buffer.id());
        self.by_age.insert(age, offset);
        self.residents.insert(offset, (buffer, age));
    }

    fn remove(&mut self, offset: u64) -> Buffer {
        let (buffer, age) = self.residents.remove(&offset).expect("a resident is there");
        self.by_age.remove(&age);
        buffer
    }
}
