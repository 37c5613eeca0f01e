//! The free ranges of an arena.
//!
//! A moving allocator must take a range at an offset of its choice and look at a hole's neighbours.
//! `range-alloc` does neither, and scans a list to allocate.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::Layout;

/// Holes, indexed by offset and by size. No two touch.
#[derive(Debug, Default)]
pub(crate) struct Holes {
    /// Start to end.
    by_offset: BTreeMap<u64, u64>,
    /// Size and start.
    by_size: BTreeSet<(u64, u64)>,
    free: u64,
}

impl Holes {
    pub fn new(capacity: u64) -> Self {
        let mut holes = Self::default();
        holes.insert(0..capacity);
        holes
    }

    /// The bytes in all holes.
    pub fn free(&self) -> u64 {
        self.free
    }

    /// A place for `layout`, in the smallest hole that is sure to fit.
    pub fn find(&self, layout: Layout) -> Option<Range<u64>> {
        let at_least = |size| {
            let holes = self.by_size.range((size, 0)..);
            holes.map(|&(size, start)| layout.fit(&(start..start + size)))
        };
        // If the best fit is misaligned, skip to the holes that fit however they are aligned. Only
        // when there is none, and the alternative is to move buffers, try each hole in between.
        (at_least(layout.size()).next()?)
            .or_else(|| at_least(layout.size() + layout.align() - 1).next()?)
            .or_else(|| at_least(layout.size()).flatten().next())
    }

    /// Takes `range`, which must be inside a hole.
    pub fn take(&mut self, range: Range<u64>) {
        let hole = self
            .containing(range.start)
            .filter(|it| range.end <= it.end);
        let hole = hole.expect("the range is free");
        self.remove(&hole);
        self.insert(hole.start..range.start);
        self.insert(range.end..hole.end);
    }

    /// Frees `range`, and returns the hole that it is now part of.
    pub fn release(&mut self, range: Range<u64>) -> Range<u64> {
        let hole = self.widen(range.clone());
        self.remove(&(hole.start..range.start));
        self.remove(&(range.end..hole.end));
        self.insert(hole.clone());
        hole
    }

    /// `range` together with the holes that touch it.
    pub fn widen(&self, range: Range<u64>) -> Range<u64> {
        let below = range
            .start
            .checked_sub(1)
            .and_then(|it| self.containing(it));
        let above = self.by_offset.get(&range.end);
        below.map_or(range.start, |hole| hole.start)..*above.unwrap_or(&range.end)
    }

    pub fn containing(&self, offset: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.by_offset.range(..=offset).next_back()?;
        (offset < end).then_some(start..end)
    }

    /// The start of the first hole at or after `offset`.
    pub fn next_start(&self, offset: u64) -> Option<u64> {
        self.by_offset.range(offset..).next().map(|(&it, _)| it)
    }

    pub fn largest_first(&self) -> impl Iterator<Item = Range<u64>> {
        let holes = self.by_size.iter().rev();
        holes.map(|&(size, start)| start..start + size)
    }

    fn insert(&mut self, hole: Range<u64>) {
        if !hole.is_empty() {
            self.by_offset.insert(hole.start, hole.end);
            self.by_size.insert((hole.end - hole.start, hole.start));
            self.free += hole.end - hole.start;
        }
    }

    fn remove(&mut self, hole: &Range<u64>) {
        if !hole.is_empty() {
            self.by_offset.remove(&hole.start);
            self.by_size.remove(&(hole.end - hole.start, hole.start));
            self.free -= hole.end - hole.start;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_byte_map() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut holes, mut used, mut taken) = (Holes::new(256), [false; 256], Vec::new());
        let indexes = |range: &Range<u64>| range.start as usize..range.end as usize;
        for _ in 0..5000 {
            if rng.u8(..3) == 0 && !taken.is_empty() {
                let range = taken.swap_remove(rng.usize(..taken.len()));
                used[indexes(&range)].fill(false);
                holes.release(range);
            }
            let layout = Layout::new(rng.u64(1..24), 1 << rng.u8(..5)).unwrap();
            let is_free = |range: &Range<u64>| {
                let bytes = used.get(indexes(range));
                bytes.is_some_and(|bytes| !bytes.contains(&true))
            };
            match holes.find(layout) {
                Some(range) => {
                    assert!(is_free(&range) && range.start % layout.align() == 0);
                    used[indexes(&range)].fill(true);
                    holes.take(range.clone());
                    taken.push(range);
                }
                None => assert!(!(0..256).any(|offset| is_free(&layout.at_or_after(offset)))),
            }
            assert_eq!(holes.free(), used.iter().filter(|it| !**it).count() as u64);
        }
    }

    #[test]
    fn picks_the_smallest_hole() {
        let mut holes = Holes::default();
        for hole in [0..30, 40..50, 60..80] {
            holes.release(hole);
        }
        assert_eq!(holes.find(Layout::new(11, 1).unwrap()), Some(60..71));
    }
}
