//! What runs kernels and copies bytes: host threads, wgpu, CUDA or nothing.

#[cfg(feature = "cuda")]
mod cuda;
mod host;
mod none;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

pub use self::host::Host;
use crate::{Leased, pattern};

/// An arena of memory, and an asynchronous queue of kernels that use it.
///
/// A device knows nothing of gates. Kernels may run in any order, and while a copy runs.
///
/// # Panics
///
/// The methods may panic if a range is misaligned or outside the arena.
pub trait Device: Debug + Send + Sync {
    /// A name for reports.
    fn name(&self) -> String;

    /// The size of the arena in bytes.
    fn capacity(&self) -> u64;

    /// What every offset and size must be a multiple of.
    fn alignment(&self) -> u64;

    /// Device memory outside the arena that moves are staged through.
    fn scratch_bytes(&self) -> u64;

    /// Whether there is memory behind the arena. If not, `read` gives nothing and no word is checked.
    fn has_bytes(&self) -> bool {
        true
    }

    /// Starts a kernel that checks and rewrites `operands`, and returns without waiting for it.
    /// Calls `done` exactly once, on any thread, when the kernel has finished or failed.
    fn launch(&self, operands: &[Operand], done: Done);

    /// Carries out `moves` in order, and waits for them. A move may overlap itself.
    fn copy(&self, moves: &[Move]) -> Result<(), DeviceError>;

    /// Copies bytes from the arena to the host, and waits for them.
    fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, DeviceError>;

    /// Copies bytes from the host to the arena, and waits for them.
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError>;

    /// Waits for all kernels launched so far, and counts the wrong words that they have found.
    fn wrong_words(&self) -> Result<u64, DeviceError>;
}

/// The end of a launch. It must not wait, nor call the device.
pub type Done = Box<dyn FnOnce(Result<(), DeviceError>) + Send>;

/// One buffer of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// Where it is in the arena.
    pub offset: u64,
    /// Its size in bytes.
    pub size: u64,
    /// The key of the pattern that it should hold, unless this is its first launch.
    pub expect: Option<u32>,
    /// The key of the pattern to leave in it.
    pub write: u32,
}

impl From<&Leased> for Operand {
    fn from(buffer: &Leased) -> Self {
        let key = |launch| pattern::key(buffer.id, launch);
        Self {
            offset: buffer.offset,
            size: buffer.size,
            expect: buffer.earlier_launches.checked_sub(1).map(key),
            write: key(buffer.earlier_launches),
        }
    }
}

/// A copy within the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// The offset of the source.
    pub from: u64,
    /// The offset of the destination.
    pub to: u64,
    /// The size in bytes.
    pub size: u64,
}

impl Move {
    /// Splits the move for a staging buffer of `most` bytes, in an order in which no piece
    /// overwrites the source of a later one.
    fn pieces(self, most: u64) -> impl Iterator<Item = Self> {
        let count = self.size.div_ceil(most);
        (0..count).map(move |nth| {
            let skip = most
                * if self.to < self.from {
                    nth
                } else {
                    count - 1 - nth
                };
            Self {
                from: self.from + skip,
                to: self.to + skip,
                size: most.min(self.size - skip),
            }
        })
    }
}

/// Why a device cannot be opened, or has stopped working.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeviceError {
    /// The device is missing or too small. The text says what to do.
    #[error("{0}")]
    Unavailable(String),
    /// The host could not supply this many bytes.
    #[error("this machine cannot hold another {0} bytes in memory")]
    HostMemory(u64),
    /// The driver reported an error.
    #[error("the device failed: {0}")]
    Failed(String),
}

/// The kinds of device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Host memory, with threads for streams
    Host,
    /// Vulkan, Metal or Direct3D 12 (needs the `wgpu` feature)
    Wgpu,
    /// An NVIDIA GPU (needs the `cuda` feature)
    Cuda,
    /// No memory at all: shows whether a trace fits, and checks no byte
    None,
}

impl Kind {
    /// The [`Device::alignment`] of this kind. GPUs copy and check whole words.
    pub fn alignment(self) -> u64 {
        match self {
            Self::Host | Self::None => 1,
            Self::Wgpu | Self::Cuda => 4,
        }
    }

    /// Opens a device with an arena of `capacity` bytes, for buffers of up to `largest` bytes.
    /// `seed` draws the host device's delays.
    pub fn open(
        self,
        capacity: u64,
        largest: u64,
        seed: u64,
    ) -> Result<Arc<dyn Device>, DeviceError> {
        self.open_with_patience(capacity, largest, seed, GPU_TIMEOUT)
    }

    /// Like [`open`](Self::open), but a GPU fails once a submission has lasted `patience`, not 60 s.
    #[cfg_attr(not(feature = "wgpu"), expect(unused_variables))]
    pub fn open_with_patience(
        self,
        capacity: u64,
        largest: u64,
        seed: u64,
        patience: Duration,
    ) -> Result<Arc<dyn Device>, DeviceError> {
        match self {
            Self::None => Ok(Arc::new(none::NoBytes::new(capacity)?)),
            Self::Host => Ok(Arc::new(Host::new(capacity, seed)?)),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => Ok(Arc::new(wgpu::Wgpu::new(capacity, largest, patience)?)),
            #[cfg(not(feature = "wgpu"))]
            Self::Wgpu => Err(not_built("wgpu")),
            #[cfg(feature = "cuda")]
            Self::Cuda => Ok(Arc::new(cuda::Cuda::new(capacity, patience)?)),
            #[cfg(not(feature = "cuda"))]
            Self::Cuda => Err(not_built("cuda")),
        }
    }
}

#[cfg(not(all(feature = "wgpu", feature = "cuda")))]
fn not_built(feature: &str) -> DeviceError {
    DeviceError::Unavailable(format!(
        "this build has no {feature} device; run it as \
         `cargo run --release --features {feature} -- --device {feature}`"
    ))
}

/// The size of a GPU's staging buffer: enough for a copy to outlast the cost of starting it.
#[cfg(any(feature = "wgpu", feature = "cuda"))]
const STAGING_BYTES: u64 = 4 << 20;

/// How long a GPU may take over one submission before it counts as hung. Drivers reset much sooner.
const GPU_TIMEOUT: Duration = Duration::from_secs(60);
