//! Who has which bytes of the arena.
//!
//! Every byte is in a hole, in a resident buffer, or in a [`Claim`]. A thread claims the part that
//! it wants to rearrange, unlocks the books while it copies, and then settles the claim.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use super::{Buffer, History, Holes, Place, Stats};
use crate::{Error, Layout, OutOfMemory};

#[derive(Debug)]
pub(super) struct Books {
    pub capacity: u64,
    pub holes: Holes,
    /// By offset, each with its key in `by_age`.
    residents: BTreeMap<u64, (Buffer, Age)>,
    /// Launches do not lock the books, so a key may be older than its buffer's last use.
    by_age: BTreeMap<Age, Buffer>,
    open_claims: usize,
    /// Buffers that have been freed and not yet reaped.
    pub retiring: usize,
    /// The ages of the requests that wait for room.
    pub waiting: BTreeSet<u64>,
    pub stats: Stats,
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
    is: Place,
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
    pub fn new(capacity: u64, keep_history: bool) -> Self {
        Self {
            capacity,
            holes: Holes::new(capacity),
            residents: BTreeMap::new(),
            by_age: BTreeMap::new(),
            open_claims: 0,
            retiring: 0,
            waiting: BTreeSet::new(),
            stats: Stats::default(),
            history: keep_history.then(History::default),
        }
    }

    /// Whether nothing is under way that will give bytes back.
    pub fn is_settled(&self) -> bool {
        self.open_claims == 0 && self.retiring == 0
    }

    /// The block that holds `offset`. `None` if that is claimed, or past the end.
    pub fn block_at(&self, offset: u64) -> Option<Block<'_>> {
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

    /// The coldest resident that is warmer than `after`, or the coldest of all.
    pub fn next_coldest(&mut self, after: Option<Age>) -> Option<(Age, Buffer)> {
        let from = after.map_or(Unbounded, Excluded);
        loop {
            let (&age, buffer) = self.by_age.range((from, Unbounded)).next()?;
            let buffer = buffer.clone();
            match buffer.peek_offset() {
                // Used since it was filed. Each launch pays for at most one refiling.
                Some(offset) if buffer.last_used() > age.0 => {
                    self.remove(offset);
                    self.insert(offset, buffer);
                }
                _ => return Some((age, buffer)),
            }
        }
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
            // `gone` passes before the clean-up posts its letter. So either the buffer is left out
            // here and `reap` does not find it, or it is put back before `reap` looks.
            let place = Some(is).filter(|_| !buffer.0.gone.has_passed());
            if let Some(history) = &mut self.history {
                history.record(&buffer, was, place);
            }
            if let Some(Place::Arena(offset)) = place {
                self.holes.take(offset..offset + buffer.size());
                self.insert(offset, buffer);
            }
        }
    }

    /// Takes back the bytes of a buffer whose clean-up has run, unless they are in a claim.
    pub fn reap(&mut self, buffer: &Buffer, place: Place) {
        self.retiring -= 1;
        if let Place::Arena(offset) = place
            && let Some((resident, _)) = self.residents.get(&offset)
            && resident.id() == buffer.id()
        {
            self.remove(offset);
            self.holes.release(offset..offset + buffer.size());
            if let Some(history) = &mut self.history {
                history.record(buffer, Some(offset), None);
            }
        }
    }

    pub fn out_of_memory(&self, layout: Layout) -> Error {
        let idle = self.by_age.values().filter(|buffer| buffer.is_idle());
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
        self.by_age.insert(age, buffer.clone());
        self.residents.insert(offset, (buffer, age));
    }

    fn remove(&mut self, offset: u64) -> Buffer {
        let (buffer, age) = self.residents.remove(&offset).expect("a resident is there");
        self.by_age.remove(&age);
        buffer
    }
}
