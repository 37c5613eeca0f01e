//! A stand-in for a device, to test an allocator without a GPU.
//!
//! [`DelayedQueue`] runs jobs late and on another thread, as a device does, which brings out code
//! that ends a tick too soon. The idea is from ND4J's delayed transport.

mod fence;
mod queue;

pub use fence::Fence;
pub use queue::DelayedQueue;
