//! A stand-in for a GPU.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// What a block holds. One word stands for its keys and values, so that a run times the manager.
pub type Contents = u32;

/// The index of a block-sized piece of the device's memory.
pub type Frame = u32;

/// Extends a checksum of blocks, in order, by one more.
#[inline]
pub fn checksum(before: u64, contents: Contents) -> u64 {
    before.rotate_left(7).wrapping_add(contents.into())
}

/// The device's memory and speed. Its accesses are Relaxed: leases and relocations order them.
#[derive(Debug)]
pub struct Device {
    memory: Box<[AtomicU32]>,
    latency: Duration,
}

impl Device {
    /// A device with room for `frames` blocks, on which each kernel or copy takes `latency`.
    pub fn new(frames: Frame, latency: Duration) -> Self {
        let memory = (0..frames).map(|_| AtomicU32::new(0)).collect();
        Self { memory, latency }
    }

    /// How many blocks it has room for.
    pub fn frames(&self) -> usize {
        self.memory.len()
    }

    /// Lets other tasks run while a kernel or a copy is in flight.
    pub async fn delay(&self) {
        match self.latency {
            Duration::ZERO => tokio::task::yield_now().await,
            latency => tokio::time::sleep(latency).await,
        }
    }

    /// Runs a kernel that gives the checksum of what `frames` hold when it ends.
    pub async fn run_kernel(&self, frames: &[Frame]) -> u64 {
        self.delay().await;
        let contents = frames.iter().map(|&frame| self.read(frame));
        contents.fold(0, checksum)
    }

    /// What `frame` holds.
    #[inline]
    pub fn read(&self, frame: Frame) -> Contents {
        self.memory[frame as usize].load(Relaxed)
    }

    /// Overwrites `frame`.
    #[inline]
    pub fn write(&self, frame: Frame, contents: Contents) {
        self.memory[frame as usize].store(contents, Relaxed);
    }
}
