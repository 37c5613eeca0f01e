//! Why an acquisition failed.

use core::fmt;

/// Why an acquisition failed. The caller holds nothing that it did not hold before.
///
/// ```
/// # #[cfg(feature = "relocatable")] {
/// use ticktacktoe::{Refused, Relocatable};
///
/// let buffer = Relocatable::new(0_u64);
/// let _in_use = buffer.tick().unwrap();
/// assert_eq!(buffer.try_relocate().unwrap_err(), Refused::WouldBlock);
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refused {
    /// A call that does not wait would have had to.
    WouldBlock,
    /// The deadline passed, or had passed before the call.
    TimedOut,
    /// The buffer is retired.
    Retired,
    /// The gate has as many ticks as it can count.
    Full,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WouldBlock => "the gate cannot be entered without waiting",
            Self::TimedOut => "the deadline passed before the gate could be entered",
            Self::Retired => "the buffer is retired",
            Self::Full => "the gate has reached its tick limit",
        })
    }
}

impl core::error::Error for Refused {}
