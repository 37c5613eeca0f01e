//! The hash by which an address picks a bucket or a stripe.

/// 2^64 divided by the golden ratio. Multiplying by it spreads values that lie at a regular stride.
pub(crate) const FACTOR: u64 = 0x9E37_79B9_7F4A_7C15;

/// Maps `value` to a number below `count`, which is at most 2^32.
#[inline]
pub(crate) fn spread(value: usize, count: usize) -> usize {
    let high_half = (value as u64).wrapping_mul(FACTOR) >> 32;
    ((high_half * count as u64) >> 32) as usize
}
