//! Which objects a step reads and writes. Two steps that do not conflict give one state in either order.

use super::digest::Digest;

/// Each object has one of 128 bits. Objects that share one only make more steps conflict.
#[derive(Clone, Copy, Default)]
pub(super) struct Footprint {
    reads: u128,
    writes: u128,
}

impl Footprint {
    pub(super) const EVERYTHING: Self = Self {
        reads: !0,
        writes: !0,
    };

    pub(super) fn of(object: Digest, is_write: bool) -> Self {
        let reads = 1 << (object.0 % u128::from(u128::BITS));
        let writes = if is_write { reads } else { 0 };
        Self { reads, writes }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            reads: self.reads | other.reads,
            writes: self.writes | other.writes,
        }
    }

    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self.writes & other.reads | self.reads & other.writes != 0
    }
}
