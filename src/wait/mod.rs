//! Ways to wait: spinning, and the queue in which threads and tasks sleep.

mod backoff;
#[cfg(feature = "std")]
pub(crate) mod queue;

pub use backoff::Backoff;
