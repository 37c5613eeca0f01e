//! A moving allocator built on `ticktacktoe`, and a replayer that tries to break it.
//!
//! [`Allocator`] hands out parts of one fixed arena, and keeps each [`Buffer`]'s place in a `Table`.
//! A launch holds ticks on its operands until the [device] has finished, and the allocator takes a
//! toe to move or evict one. [`replay()`] drives it with a [`Trace`] and checks every byte.
//!
//! To learn the design, read `allocator/` in this order: `buffer.rs`, `mod.rs`, `lease.rs`,
//! `room.rs`, `moves.rs`. The other files there are bookkeeping that any allocator has.
//!
//! ```
//! use std::sync::Arc;
//! use allocator::device::{Device, Host, Operand};
//! use allocator::{Allocator, Layout, Policy};
//!
//! let device = Arc::new(Host::new(4096, 0)?);
//! let allocator = Allocator::new(device.clone(), Policy::default());
//! let buffer = allocator.allocate(Layout::new(1000, 8)?)?;
//!
//! let lease = allocator.lease(&[buffer.clone()])?; // tick
//! let operands: Vec<_> = lease.buffers().iter().map(Operand::from).collect();
//! device.launch(&operands, Box::new(move |_| drop(lease))); // tack, on the device's thread
//!
//! allocator.free(&buffer)?; // returns at once; the bytes come back after the tack
//! allocator.drain()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocator;
mod capacity;
pub mod device;
mod error;
mod fence;
mod layout;
mod map;
mod memory;
mod pattern;
mod replay;
mod trace;

pub use allocator::{
    Allocator, Buffer, Effort, History, Lease, Leased, Locking, Policy, Stats, Stay,
};
pub use capacity::Capacity;
pub use error::{Error, OutOfMemory};
pub use fence::Fence;
pub use layout::{Layout, LayoutError};
pub use map::write_map;
pub use replay::{Options, Rate, Report, Stalls, replay};
pub use trace::{Lifetime, Recording, SnapshotError, Trace, TraceError};

/// Runs the tutorial's code.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/allocators.md")]
struct Tutorial;
