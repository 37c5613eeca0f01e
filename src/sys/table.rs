//! What only `Table` needs. The models make these limits small enough to reach.

pub(crate) use core::sync::atomic::{AtomicPtr, fence};

/// Slots that a table adds at a time. A million buffers then need a directory of 8 KiB, which stays
/// in the first-level cache, and a small table wastes some tens of kilobytes.
pub(crate) const SLOTS_PER_CHUNK: usize = 1024;

/// Records that a thread starts with. Every scan reads them all, so they are few, and even in number
/// so that two threads' records are seldom in one pair of cache lines.
pub(crate) const RECORDS_PER_CHUNK: usize = 4;

/// Threads that a table makes room for at a time, in 2 KiB.
pub(crate) const RINGS_PER_CHUNK: usize = 16;

/// The pointers in a record's first array: one cache line.
pub(crate) const FIRST_CAPACITY: usize = 8;

/// A slot is abandoned after this many tenants.
pub(crate) const LAST_GENERATION: u32 = u32::MAX;

/// How often a refused lease waits with nothing held, before it enters every word in order. That
/// costs ten times as much and pins buffers while it waits, so it is kept for a lease that has been
/// unlucky several times running. `Table`'s documentation gives the number.
pub(crate) const LEASE_ROUNDS: usize = 3;
