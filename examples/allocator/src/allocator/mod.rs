//! The allocator.
//!
//! Three rules keep it free of deadlock:
//!
//! 1. The lock on the [`Books`] is never held across a copy, a submission or a wait.
//! 2. A thread that waits for room holds no lease, no relocation and no other room.
//! 3. A thread that waits in the table holds nothing else in it. Several keys are taken in one call.

mod books;
mod buffer;
mod evict;
mod history;
mod holes;
mod lease;
mod moves;
mod plan;
mod room;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use ticktacktoe::{Mutex, MutexGuard, Table};

use self::books::Books;
pub use self::buffer::Buffer;
use self::buffer::Place;
pub use self::history::{History, Stay};
pub(crate) use self::holes::Holes;
pub use self::lease::{Lease, Leased};
use crate::device::Device;
use crate::{Error, Layout};

/// What an [`Allocator`] may do when no hole fits.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Move buffers within the arena.
    pub compact: bool,
    /// Evict buffers to host memory.
    pub spill: bool,
    /// What keeps launches away from a move.
    pub locking: Locking,
    /// How long any one wait may last.
    pub patience: Duration,
    /// Keep a [`History`], which grows with every allocation and move.
    pub keep_history: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            compact: true,
            spill: false,
            locking: Locking::Buffer,
            // Far longer than any kernel here runs, so that only a stuck device uses it up.
            patience: Duration::from_secs(30),
            keep_history: false,
        }
    }
}

/// What keeps launches away from a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Locking {
    /// A gate per buffer: a move stops only the launches on the buffer that moves
    Buffer,
    /// One RwLock over the arena, for comparison: a compaction stops all launches
    Arena,
}

/// What an [`Allocator`] has done to make room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Requests for which buffers were moved within the arena.
    pub compactions: u64,
    /// Buffers moved within the arena.
    pub moves: u64,
    /// Their bytes.
    pub moved_bytes: u64,
    /// Buffers evicted to host memory.
    pub spills: u64,
    /// Their bytes.
    pub spilled_bytes: u64,
}

/// The steps that an [`Allocator`] has taken to find room. They show how its work grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Effort {
    /// How often it looked up a buffer or a hole, by offset or by age.
    pub lookups: u64,
    /// Requests that queued for room.
    pub queued: u64,
    /// How often a queued request woke and looked at the books again.
    pub wake_ups: u64,
}

/// Hands out parts of a device's arena, and moves or evicts them to make room for more.
#[derive(Debug)]
pub struct Allocator {
    /// Tells its buffers from those of other allocators.
    id: u64,
    device: Arc<dyn Device>,
    policy: Policy,
    /// A launch leases its operands here, and a move relocates them.
    places: Table<Place>,
    books: Mutex<Books>,
    /// Only for [`Locking::Arena`]: launches read-lock it, and moves write-lock it.
    arena_lock: Option<Arc<RwLock<()>>>,
    /// Counts requests, which gives them an age. It guards no data, so `Relaxed`.
    clock: AtomicU64,
    /// The next buffer's id. Likewise `Relaxed`.
    next_id: AtomicU64,
}

impl Allocator {
    /// An allocator for the whole of `device`'s arena.
    pub fn new(device: Arc<dyn Device>, policy: Policy) -> Self {
        // Relaxed: it guards no data.
        static NEXT_ALLOCATOR: AtomicU64 = AtomicU64::new(0);
        let places = Table::new();
        let books = Books::new(places.clone(), device.capacity(), policy.keep_history);
        Self {
            id: NEXT_ALLOCATOR.fetch_add(1, Relaxed),
            books: Mutex::new(books),
            device,
            policy,
            places,
            arena_lock: (policy.locking == Locking::Arena).then(Arc::default),
            clock: AtomicU64::new(0),
            next_id: AtomicU64::new(0),
        }
    }

    /// Allocates a buffer, making room if no hole fits. Its bytes are unspecified.
    ///
    /// It may wait for any [`Lease`], so hand yours to the device first.
    pub fn allocate(&self, layout: Layout) -> Result<Buffer, Error> {
        let layout = layout.aligned_to(self.device.alignment());
        let now = self.now();
        let room = self.make_room(layout, now, || true)?;
        let mut room = room.expect("it is always wanted");
        let offset = room.range().start;
        let buffer = Buffer::new(self, layout, offset, now);
        room.give_to(&buffer, offset);
        Ok(buffer)
    }

    /// Frees a buffer without waiting. Its bytes can be reused once its last [`Lease`] has ended.
    pub fn free(&self, buffer: &Buffer) -> Result<(), Error> {
        self.check_is_own(buffer)?;
        self.books.lock().retire(buffer)
    }

    /// Waits until the device has finished with every buffer that has been freed.
    pub fn drain(&self) -> Result<(), Error> {
        loop {
            let books = self.books();
            if books.retiring.is_empty() {
                return Ok(());
            }
            let seen = books.changes;
            drop(books);
            self.wait_until(|books| books.changes != seen)?;
        }
    }

    /// The bytes that are in holes.
    pub fn free_bytes(&self) -> u64 {
        self.books().holes.free()
    }

    /// The number of requests that are queued for room.
    pub fn waiting_requests(&self) -> usize {
        self.books().waiting.len()
    }

    /// What has been done to make room so far.
    pub fn stats(&self) -> Stats {
        self.books().stats
    }

    /// The steps that finding room has taken so far.
    pub fn effort(&self) -> Effort {
        self.books().effort.get()
    }

    /// Where buffers have been so far, if [`Policy::keep_history`] is set.
    pub fn history(&self) -> Option<History> {
        self.books().history.clone()
    }

    /// Locks the books, and takes back the bytes of freed buffers whose launches have ended.
    fn books(&self) -> MutexGuard<'_, Books> {
        let mut books = self.books.lock();
        books.reap();
        books
    }

    /// Waits until `holds`, looking again whenever something ends in the table or a claim is settled.
    fn wait_until(&self, holds: impl Fn(&Books) -> bool) -> Result<(), Error> {
        // The watch comes before the look, so that no end falls between the look and the wait.
        let (mut watch, started) = (self.places.watch(), Instant::now());
        while !holds(&self.books()) {
            let left = self.policy.patience.checked_sub(started.elapsed());
            (left.and_then(|left| watch.wait_for(left).ok())).ok_or(self.stalled())?;
        }
        Ok(())
    }

    fn check_is_own(&self, buffer: &Buffer) -> Result<(), Error> {
        let is_own = buffer.0.allocator == self.id;
        is_own.then_some(()).ok_or(Error::Foreign)
    }

    fn now(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    fn stalled(&self) -> Error {
        Error::Stalled(self.policy.patience)
    }
}
