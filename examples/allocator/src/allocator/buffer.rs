//! A buffer: its key in the table of places, and the order of its launches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ticktacktoe::{Key, Mutex, Table};

use super::Allocator;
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
    /// The id of the allocator that made it. A key alone could name a buffer of any table.
    pub allocator: u64,
    layout: Layout,
    places: Table<Place>,
    key: Key,
    /// The bytes, while the place is [`Place::Host`]. Only the holder of the toe locks it.
    pub spilled: Mutex<Vec<u8>>,
    pub launches: Mutex<Launches>,
    /// When it was last wanted, by the allocator's clock. Only a hint for eviction, so `Relaxed`.
    last_used: AtomicU64,
}

/// Ticks are shared, so they do not order the launches on a buffer. This does.
#[derive(Debug, Default)]
pub(super) struct Launches {
    pub count: u64,
    pub latest: Option<Fence>,
}

impl Buffer {
    pub(super) fn new(allocator: &Allocator, layout: Layout, offset: u64, now: u64) -> Self {
        Self(Arc::new(Shared {
            id: allocator.next_id.fetch_add(1, Relaxed),
            allocator: allocator.id,
            layout,
            places: allocator.places.clone(),
            key: allocator.places.insert(Place::Arena(offset)),
            spilled: Mutex::default(),
            launches: Mutex::default(),
            last_used: AtomicU64::new(now),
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
        match self.0.places.peek(self.key())? {
            Place::Arena(offset) => Some(offset),
            Place::Host => None,
        }
    }

    /// Whether it was spilled, and not freed, a moment ago.
    pub(super) fn is_spilled(&self) -> bool {
        self.0.places.peek(self.key()) == Some(Place::Host)
    }

    pub(super) fn key(&self) -> Key {
        self.0.key
    }

    pub(super) fn touch(&self, now: u64) {
        self.0.last_used.fetch_max(now, Relaxed);
    }

    pub(super) fn last_used(&self) -> u64 {
        self.0.last_used.load(Relaxed)
    }
}
