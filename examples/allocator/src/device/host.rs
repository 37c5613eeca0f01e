//! A device made of host memory and delayed queues.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ticktacktoe::Mutex;
use ticktacktoe::testing::DelayedQueue;

use super::{Device, DeviceError, Done, Kind, Move, Operand};
use crate::{memory, pattern};

/// Enough streams for kernels to overtake each other.
const STREAMS: u64 = 4;

/// Large enough to make its lock's cost vanish, and small enough to be staged in the cache.
const PAGE: usize = 64 << 10;

/// Runs each kernel on one of several threads, 200 to 700 µs after its launch. Copies run on the
/// calling thread, beside the kernels, as on a GPU's copy engine.
pub struct Host {
    arena: Arc<Arena>,
    streams: Vec<DelayedQueue>,
    /// Only spreads launches over the streams, so `Relaxed`.
    launches: AtomicUsize,
}

/// Each page has a lock so that a broken allocator gives wrong bytes, as on a GPU, and not undefined
/// behaviour. The locks do nothing to keep a buffer whole or in place.
struct Arena {
    pages: Vec<Mutex<Vec<u8>>>,
    capacity: u64,
    /// Read after a wait on each stream's fence, which orders it, so `Relaxed`.
    wrong_words: AtomicU64,
}

impl Host {
    /// A device with an arena of `capacity` bytes. `seed` draws its delays.
    pub fn new(capacity: u64, seed: u64) -> Result<Self, DeviceError> {
        memory::ensure_available(capacity, "an arena").map_err(|error| {
            DeviceError::Unavailable(format!("{error}; --device none needs no memory"))
        })?;
        let page = |_| {
            let mut page = memory::reserve(PAGE as u64).ok()?;
            page.extend_from_slice(&[0; PAGE]);
            Some(Mutex::new(page))
        };
        let pages: Option<_> = (0..capacity.div_ceil(PAGE as u64)).map(page).collect();
        let arena = Arena {
            pages: pages.ok_or(DeviceError::HostMemory(capacity))?,
            capacity,
            wrong_words: AtomicU64::new(0),
        };
        let delay = |stream| DelayedQueue::default_delay().seed(seed.wrapping_add(stream));
        Ok(Self {
            arena: Arc::new(arena),
            streams: (0..STREAMS)
                .map(delay)
                .map(DelayedQueue::in_order)
                .collect(),
            launches: AtomicUsize::new(0),
        })
    }
}

impl Arena {
    /// Calls `visit` on each page's share of a range, with that share's position in the range.
    fn visit(&self, offset: u64, size: u64, mut visit: impl FnMut(&mut [u8], usize)) {
        assert!(offset + size <= self.capacity, "outside the arena");
        let (offset, size, mut position) = (offset as usize, size as usize, 0);
        while position < size {
            let (page, skip) = ((offset + position) / PAGE, (offset + position) % PAGE);
            let length = (PAGE - skip).min(size - position);
            visit(&mut self.pages[page].lock()[skip..skip + length], position);
            position += length;
        }
    }

    fn append_to(&self, bytes: &mut Vec<u8>, offset: u64, size: u64) {
        self.visit(offset, size, |part, _| bytes.extend_from_slice(part));
    }

    fn run_kernel(&self, operand: Operand) {
        let (expect, mut wrong) = (operand.expect.unwrap_or_default(), 0);
        self.visit(operand.offset, operand.size, |part, position| {
            wrong += pattern::check_and_rewrite(part, position as u64, expect, operand.write);
        });
        if operand.expect.is_some() {
            self.wrong_words.fetch_add(wrong, Relaxed);
        }
    }
}

impl Device for Host {
    fn name(&self) -> String {
        "host".into()
    }

    fn capacity(&self) -> u64 {
        self.arena.capacity
    }

    fn alignment(&self) -> u64 {
        Kind::Host.alignment()
    }

    fn scratch_bytes(&self) -> u64 {
        PAGE as u64
    }

    fn launch(&self, operands: &[Operand], done: Done) {
        let (arena, operands) = (Arc::clone(&self.arena), operands.to_vec());
        let stream = self.launches.fetch_add(1, Relaxed) % self.streams.len();
        self.streams[stream].submit(move || {
            operands.into_iter().for_each(|it| arena.run_kernel(it));
            done(Ok(()));
        });
    }

    fn copy(&self, moves: &[Move]) -> Result<(), DeviceError> {
        let mut staging = memory::reserve(PAGE as u64)?;
        for piece in moves.iter().flat_map(|it| it.pieces(PAGE as u64)) {
            staging.clear();
            self.arena.append_to(&mut staging, piece.from, piece.size);
            self.write(piece.to, &staging)?;
        }
        Ok(())
    }

    fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = memory::reserve(size)?;
        self.arena.append_to(&mut bytes, offset, size);
        Ok(bytes)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.arena.visit(offset, bytes.len() as u64, |part, at| {
            part.copy_from_slice(&bytes[at..at + part.len()]);
        });
        Ok(())
    }

    fn wrong_words(&self) -> Result<u64, DeviceError> {
        for stream in &self.streams {
            stream.submit(|| ()).wait();
        }
        Ok(self.arena.wrong_words.load(Relaxed))
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("capacity", &self.arena.capacity)
            .finish_non_exhaustive()
    }
}
