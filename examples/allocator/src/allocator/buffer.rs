//! A buffer: a gate, a place, and the order of its launches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ticktacktoe::{Mutex, Relocatable, State};

use crate::{Fence, Layout};

/// Where a buffer's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// In the arena, at this offset.
    Arena(u64),
    /// Spilled to [`Shared::spilled`].
    Host,
}

/// A handle to an allocation. It has no address: [`lease`](crate::Allocator::lease) it to get one.
///
/// Clones name the same allocation, which lasts until [`free`](crate::Allocator::free).
#[derive(Clone, Debug)]
pub struct Buffer(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    id: u64,
    /// The id of the allocator that made it.
    pub allocator: u64,
    layout: Layout,
    /// A launch holds a tick on this, and a move holds a toe.
    pub gate: Relocatable<Place>,
    /// The bytes, while the place is [`Place::Host`]. Only the holder of the toe locks it.
    pub spilled: Mutex<Vec<u8>>,
    pub launches: Mutex<Launches>,
    /// When it was last wanted, by the allocator's clock. Only a hint for eviction, so `Relaxed`.
    last_used: AtomicU64,
    /// Passes when the buffer has been freed and its last holder has left.
    pub gone: Fence,
}

/// Ticks are shared, so they do not order the launches on a buffer. This does.
#[derive(Debug, Default)]
pub(super) struct Launches {
    pub count: u64,
    pub latest: Option<Fence>,
}

impl Buffer {
    pub(super) fn new(allocator: u64, id: u64, layout: Layout, offset: u64, now: u64) -> Self {
        Self(Arc::new(Shared {
            id,
            allocator,
            layout,
            gate: Relocatable::new(Place::Arena(offset)),
            spilled: Mutex::default(),
            launches: Mutex::default(),
            last_used: AtomicU64::new(now),
            gone: Fence::default(),
        }))
    }

    /// A number that no other buffer of this allocator has.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Its size and alignment.
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.0.layout.size()
    }

    /// Where it was a moment ago, without waiting: `None` if it was spilled or freed.
    ///
    /// Good for planning, and never for reaching the bytes.
    pub fn peek_offset(&self) -> Option<u64> {
        match self.0.gate.peek() {
            Some((Place::Arena(offset), _generation)) => Some(offset),
            Some((Place::Host, _)) | None => None,
        }
    }

    /// Whether it was spilled, and not freed, a moment ago.
    pub(super) fn is_spilled(&self) -> bool {
        matches!(self.0.gate.peek(), Some((Place::Host, _)))
    }

    /// Whether nobody held it a moment ago.
    pub(super) fn is_idle(&self) -> bool {
        self.0.gate.state() == State::Tack
    }

    pub(super) fn touch(&self, now: u64) {
        self.0.last_used.fetch_max(now, Relaxed);
    }

    pub(super) fn last_used(&self) -> u64 {
        self.0.last_used.load(Relaxed)
    }
}
