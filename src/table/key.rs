//! The name of a buffer in a table.

use core::fmt;

/// Names one buffer of a [`Table`](super::Table), in 8 bytes.
///
/// Once its buffer is retired it is refused for good, even after the slot has a new tenant. A key of
/// another table, or an invented one, is refused or names some buffer of this table.
///
/// ```
/// use ticktacktoe::{Key, Table};
///
/// let table = Table::new();
/// let key = table.insert("weights");
/// assert_eq!(Key::from_bits(key.to_bits()), key);
/// assert!(!table.contains(Key::from_bits(0)));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Key(u64);

impl Key {
    pub(super) fn new(index: u32, generation: u32) -> Self {
        Self((u64::from(generation) << 32) | u64::from(index))
    }

    /// The key as a number, which is not 0 if a table gave it out.
    #[inline]
    #[must_use]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The key with this number. Any number is safe to use, and 0 names no buffer.
    #[inline]
    #[must_use]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// Which slot it names.
    #[inline]
    pub(super) fn index(self) -> u32 {
        self.0 as u32
    }

    /// Which of the slot's tenants it names, from 1.
    #[inline]
    pub(super) fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Its bit in the summary of a set of keys. Sets whose summaries do not meet have no key in common.
    #[inline]
    pub(super) fn summary(self) -> u64 {
        1 << (self.0 % u64::from(u64::BITS))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({}v{})", self.index(), self.generation())
    }
}
