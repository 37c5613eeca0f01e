//! What a run does, and what it counts.

use crate::device::Frame;
use std::time::Duration;

/// Clients that each keep a few conversations, and send one request at a time for one of them.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// How many blocks the device has room for.
    pub frames: Frame,
    /// How long a kernel or a copy is in flight.
    pub latency: Duration,
    /// How many clients there are.
    pub clients: usize,
    /// How many conversations each client keeps.
    pub conversations: usize,
    /// The blocks in each of the prefixes that conversations share.
    pub prefix: usize,
    /// The blocks of its own that a conversation starts with. It ends at half as many again.
    pub prompt: usize,
    /// How many requests each client sends.
    pub requests: usize,
    /// The steps in a request that is not cancelled.
    pub steps: usize,
}

impl Default for Workload {
    /// Steps of 3,000 to 4,000 blocks, with about a third more blocks than frames.
    fn default() -> Self {
        Self {
            frames: 100_000,
            latency: Duration::ZERO,
            clients: 16,
            conversations: 4,
            prefix: 1000,
            prompt: 2000,
            requests: 32,
            steps: 64,
        }
    }
}

/// What has happened in a cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Kernels that have run.
    pub steps: usize,
    /// Those that did not find what had been written to their blocks.
    pub wrong_steps: usize,
    /// Blocks copied to the host.
    pub evicted: usize,
    /// Blocks copied to the device.
    pub loaded: usize,
    /// Requests that were cancelled.
    pub cancelled: usize,
    /// Those that had a copy in flight.
    pub cancelled_in_copy: usize,
}
