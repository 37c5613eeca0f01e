//! Choosing which buffers to move or evict.
//!
//! Planning asks the table which buffers are busy and takes none, so what it sees may be out of date.
//! That costs at most a wait: every step takes its buffer's toe. Each buffer examined costs O(log n).

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use super::books::{Block, Books, Claim};
use super::evict;
use super::{Buffer, Place, Policy};
use crate::Layout;

/// Compaction starts from this many of the largest holes. Each is another chance of a cheaper plan,
/// and another walk with the books locked.
const STARTING_HOLES: usize = 4;

/// Where eviction is allowed, a slide may copy this many times the request. An evicted byte is
/// copied twice, and over a slower link.
const SLIDE_BUDGET: u64 = 4;

/// One question to the table covers this many residents on each side of the one in hand. Each
/// question scans all launches in flight, and most walks end within a few buffers.
const LOOK_AROUND: usize = 8;

/// A buffer's index in the claim, and where it goes.
pub(super) type Step = (usize, Place);

/// A way to empty `room`, with all that it needs already claimed.
#[derive(Debug)]
pub(super) struct Plan {
    pub claim: Claim,
    pub steps: Vec<Step>,
    pub room: Range<u64>,
}

/// Which buffers a plan may disturb.
pub(super) enum Movable {
    All,
    /// With the table's answers so far: by id, whether the buffer is busy.
    Idle(RefCell<HashMap<u64, bool>>),
}

impl Movable {
    /// Asks the table about all of `buffers` at once.
    pub fn learn<'a>(&self, books: &Books, buffers: impl Iterator<Item = &'a Buffer> + Clone) {
        if let Self::Idle(known) = self {
            let mut known = known.borrow_mut();
            for (buffer, is_busy) in buffers.clone().zip(books.busy(buffers)) {
                // The first answer stands, so that two walks over one stretch agree.
                known.entry(buffer.id()).or_insert(is_busy);
            }
        }
    }

    pub fn allows(&self, books: &Books, block: &Block<'_>) -> bool {
        let (Self::Idle(known), Some(buffer)) = (self, block.buffer) else {
            return true;
        };
        if !known.borrow().contains_key(&buffer.id()) {
            self.learn(books, books.residents_near(block.range.start, LOOK_AROUND));
        }
        !known.borrow()[&buffer.id()]
    }
}

/// A plan that has nobody to wait for, as far as can be seen now.
pub(super) fn with_idle_buffers(books: &mut Books, layout: Layout, policy: Policy) -> Option<Plan> {
    if let Some(hole) = books.holes.find(layout) {
        return Some(evict_from(books, hole));
    }
    let idle = &Movable::Idle(RefCell::default());
    if policy.compact && books.holes.free() >= layout.size() {
        let budget = policy.spill.then(|| SLIDE_BUDGET * layout.size());
        let plan = scatter(books, layout, idle).or_else(|| slide(books, layout, idle, budget));
        if plan.is_some() {
            return plan;
        }
    }
    policy
        .spill
        .then(|| evict::choose(books, layout, idle))?
        .map(|room| evict_from(books, room))
}

/// A plan that may wait for launches. The books must be settled; `None` then means that no
/// arrangement has room.
pub(super) fn with_busy_buffers(books: &mut Books, layout: Layout, policy: Policy) -> Option<Plan> {
    if policy.spill {
        // The coldest busy buffers are those of the oldest launches.
        evict::choose(books, layout, &Movable::All).map(|room| evict_from(books, room))
    } else if policy.compact && books.holes.free() >= layout.size() {
        slide(books, layout, &Movable::All, None).or_else(|| Some(repack(books, layout)))
    } else {
        None
    }
}

/// Widens a large hole by moving its idle neighbours into other holes.
fn scatter(books: &mut Books, layout: Layout, idle: &Movable) -> Option<Plan> {
    let holes = books.holes.largest_first().take(STARTING_HOLES);
    let starts = holes.flat_map(|hole| [hole.start, hole.end.saturating_sub(layout.size())]);
    let rooms: Vec<_> = starts.map(|start| layout.at_or_after(start)).collect();

    rooms.into_iter().find_map(|room| {
        let mut blocks = upwards(books, room.start, idle);
        blocks.find(|block| block.range.end >= room.end)?;
        drop(blocks);

        let mut claim = books.claim(room.clone());
        let mut largest_first: Vec<_> = (0..claim.buffers.len()).collect();
        largest_first.sort_by_key(|&index| Reverse(claim.buffers[index].buffer.size()));
        let steps = largest_first.into_iter().map(|index| {
            let to = books.holes.find(claim.buffers[index].buffer.layout())?;
            books.extend(&mut claim, to.clone());
            Some((index, Place::Arena(to.start)))
        });
        let Some(steps) = steps.collect() else {
            books.settle(claim);
            return None;
        };
        Some(Plan { claim, steps, room })
    })
}

/// Joins holes by sliding the buffers between them down, copying at most `budget` bytes.
fn slide(
    books: &mut Books,
    layout: Layout,
    movable: &Movable,
    budget: Option<u64>,
) -> Option<Plan> {
    let slider = Slider {
        books,
        layout,
        movable,
        budget: budget.unwrap_or(u64::MAX),
    };
    let holes = books.holes.largest_first().take(STARTING_HOLES);
    let starts = holes.flat_map(|hole| [hole.start, slider.start_for(hole.end)]);
    let slides = starts.filter_map(|start| slider.slide_from(start).ok());
    let cheapest = slides.min_by_key(|slide| slide.bytes);
    // With a budget there is eviction to fall back on, which is cheaper than searching everywhere.
    let slide = cheapest.or_else(|| budget.is_none().then(|| slider.anywhere())?)?;

    let claim = books.claim(slide.window);
    let Slide { steps, room, .. } = slide;
    Some(Plan { claim, steps, room })
}

struct Slider<'a> {
    books: &'a Books,
    layout: Layout,
    movable: &'a Movable,
    budget: u64,
}

struct Slide {
    /// All that it touches.
    window: Range<u64>,
    steps: Vec<Step>,
    room: Range<u64>,
    bytes: u64,
}

impl Slider<'_> {
    /// Packs buffers down to `start` until there is room above them, or says where it had to stop.
    fn slide_from(&self, start: u64) -> Result<Slide, u64> {
        let (mut packed, mut reached) = (start, start);
        let (mut steps, mut index, mut bytes) = (Vec::new(), 0, 0);
        for block in upwards(self.books, start, self.movable) {
            reached = block.range.end;
            if let Some(buffer) = block.buffer {
                let to = buffer.layout().at_or_after(packed);
                if to != block.range {
                    steps.push((index, Place::Arena(to.start)));
                    bytes += buffer.size();
                }
                (packed, index) = (to.end, index + 1);
                if bytes > self.budget {
                    break;
                }
            } else if let Some(room) = self.layout.fit(&(packed..reached)) {
                return Ok(Slide {
                    window: start..room.end.max(block.range.start),
                    steps,
                    room,
                    bytes,
                });
            }
        }
        Err(reached)
    }

    /// The highest hole from which there are enough free bytes below `end`, or else the lowest that
    /// can be reached.
    fn start_for(&self, end: u64) -> u64 {
        let (mut start, mut offset, mut free) = (end, end, 0);
        while free < self.layout.size()
            && end - offset - free <= self.budget
            && let Some(below) = offset.checked_sub(1)
            && let Some(block) = self.books.block_at(below)
            && self.movable.allows(self.books, &block)
        {
            if block.buffer.is_none() {
                free += offset - block.range.start;
                start = block.range.start;
            }
            offset = block.range.start;
        }
        start
    }

    /// Tries each run of movable blocks once, from the bottom of the arena.
    fn anywhere(&self) -> Option<Slide> {
        let mut start = self.books.holes.next_start(0)?;
        loop {
            match self.slide_from(start) {
                Ok(whole) => {
                    let shorter = self.slide_from(self.start_for(whole.window.end));
                    return Some(shorter.unwrap_or(whole));
                }
                Err(reached) => start = self.books.holes.next_start(reached)?,
            }
        }
    }
}

fn evict_from(books: &mut Books, room: Range<u64>) -> Plan {
    let claim = books.claim(room.clone());
    let steps = (0..claim.buffers.len()).map(|index| (index, Place::Host));
    let steps = steps.collect();
    Plan { claim, steps, room }
}

/// The last resort, when the free bytes are lost in padding: takes every buffer out to host memory
/// and puts them back in order of falling alignment, which needs none.
fn repack(books: &mut Books, layout: Layout) -> Plan {
    let mut plan = evict_from(books, 0..books.capacity);
    let buffers = plan.claim.buffers.iter().enumerate();
    let mut order: Vec<_> = buffers
        .map(|(index, it)| (Some(index), it.buffer.layout()))
        .chain([(None, layout)])
        .collect();
    order.sort_by_key(|(_, layout)| Reverse(layout.align()));

    let mut packed = 0;
    for (index, layout) in order {
        let range = layout.at_or_after(packed);
        packed = range.end;
        match index {
            Some(index) => plan.steps.push((index, Place::Arena(range.start))),
            None => plan.room = range,
        }
    }
    plan
}

/// The blocks from `offset` up to the first that is claimed or cannot move.
fn upwards<'a>(
    books: &'a Books,
    offset: u64,
    movable: &Movable,
) -> impl Iterator<Item = Block<'a>> {
    let next = |block: &Block<'_>| books.block_at(block.range.end);
    std::iter::successors(books.block_at(offset), next)
        .take_while(move |block| movable.allows(books, block))
}
