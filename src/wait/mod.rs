//! Ways to wait: spinning, paced polling, and the queue in which threads and tasks sleep.

#[cfg(feature = "std")]
mod alarm;
mod backoff;
#[cfg(feature = "std")]
mod delay;
#[cfg(feature = "std")]
mod group;
#[cfg(feature = "std")]
pub(crate) mod queue;
#[cfg(feature = "std")]
mod throttle;

#[cfg(feature = "std")]
pub(crate) use alarm::Alarm;
pub use backoff::Backoff;
#[cfg(feature = "std")]
pub use {
    delay::{Delay, ReversedRange},
    group::ThrottleGroup,
    throttle::{Pause, Polled, Throttle},
};
