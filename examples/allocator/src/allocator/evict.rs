//! Choosing which buffers to evict: cold ones that, with the holes between them, are in one piece.
//!
//! Buffers are only marked, coldest first, until some touch widely enough. The other marked ones stay,
//! since their bytes would not help. Where age has nothing to do with address, half the arena would be
//! marked before sixteen buffers touched. So after the first few, a marked run is grown instead.

use std::iter;
use std::ops::Range;

use super::Holes;
use super::books::{Block, Books};
use super::plan::Movable;
use crate::Layout;

/// This many of the coldest buffers get the chance to make room by themselves. More would spare some
/// warm buffers, and every eviction that fails to would pay for them with the books locked.
const COLDEST: usize = 32;

/// The table is asked about this many cold buffers at once. Often the first is enough.
const BATCH: usize = 8;

/// The range to empty. `None` if the buffers that are `movable` leave no stretch wide enough.
pub(super) fn choose(books: &mut Books, layout: Layout, movable: &Movable) -> Option<Range<u64>> {
    let (mut marked, mut count, mut after) = (Holes::default(), 0, None);
    let mut passed = Vec::new();
    loop {
        let cold = iter::from_fn(|| books.next_coldest(&mut after));
        let cold: Vec<_> = cold.take(BATCH).collect();
        cold.first()?;
        movable.learn(books, cold.iter().map(|(_, buffer)| buffer));
        for (offset, buffer) in &cold {
            passed.push(buffer.clone());
            let block = Block {
                range: *offset..offset + buffer.size(),
                buffer: Some(buffer),
            };
            // It may be part of a run that has grown, or have come round again after a launch.
            if marked.containing(*offset).is_some() || !movable.allows(books, &block) {
                continue;
            }
            let mut run = mark(books, &mut marked, block.range);
            count += 1;
            if count == COLDEST && layout.fit(&run).is_none() {
                run = marked.largest_first().next()?;
            }
            let cold_end = run.end;
            while count >= COLDEST
                && layout.fit(&run).is_none()
                && let Some(neighbour) = colder_neighbour(books, &run, movable)
            {
                run = mark(books, &mut marked, neighbour);
            }
            // The room reaches the cold end. A warm neighbour that is wide enough by itself would
            // otherwise go alone, and so would each buffer that took its place.
            let start = cold_end.saturating_sub(layout.size()).max(run.start);
            let start = if count >= COLDEST { start } else { run.start };
            if let Some(room) = layout.fit(&(start..run.end)).or(layout.fit(&run)) {
                // A longer search has passed buffers that are busy, or hemmed in by busy ones. Left
                // cold, they would be passed again by every eviction while a long launch lasts.
                if passed.len() > COLDEST {
                    let now = books.latest_use();
                    passed.iter().for_each(|buffer| buffer.touch(now));
                }
                return Some(room);
            }
        }
    }
}

/// Marks a buffer's `range` and the holes that touch it. Gives the run that it is now part of.
fn mark(books: &Books, marked: &mut Holes, range: Range<u64>) -> Range<u64> {
    let run = marked.release(range);
    let wide = books.holes.widen(run.clone());
    marked.release(wide.start..run.start);
    marked.release(run.end..wide.end)
}

/// Of the movable buffers just below and just above `run`, the one that was used longer ago.
fn colder_neighbour(books: &Books, run: &Range<u64>, movable: &Movable) -> Option<Range<u64>> {
    let sides = run.start.checked_sub(1).into_iter().chain([run.end]);
    let blocks = sides.filter_map(|offset| books.block_at(offset));
    let movable = blocks.filter(|block| movable.allows(books, block));
    let colder = movable.min_by_key(|block| block.buffer.map(|it| it.last_used()));
    colder.map(|block| block.range)
}
