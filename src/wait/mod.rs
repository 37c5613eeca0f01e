//! The public tools for pacing a loop that polls.

mod backoff;
#[cfg(feature = "std")]
mod delay;
#[cfg(feature = "std")]
mod group;
#[cfg(feature = "std")]
mod throttle;

pub use backoff::Backoff;
#[cfg(feature = "std")]
pub use {
    delay::{Delay, ReversedRange},
    group::ThrottleGroup,
    throttle::{Pause, Polled, Throttle},
};
