//! The slots that a scan looks for.

use super::Key;
use super::slot::Slot;
use crate::spread::FACTOR;
use core::hash::{BuildHasherDefault, Hasher};
use std::collections::HashMap;

/// Up to this many are compared one by one, which is as fast as hashing and allocates nothing.
const FEW: usize = 4;

/// Maps the address of each slot to the index that its first mention has in the caller's request.
#[derive(Clone)]
pub(super) struct Wanted {
    summary: u64,
    slots: Slots,
}

#[derive(Clone)]
enum Slots {
    Few([(usize, usize); FEW], usize),
    Many(HashMap<usize, usize, BuildHasherDefault<AddressHasher>>),
}

impl Wanted {
    /// It takes no more than `capacity` slots.
    #[inline]
    pub(super) fn with_capacity(capacity: usize) -> Self {
        let slots = if capacity <= FEW {
            Slots::Few([(0, 0); FEW], 0)
        } else {
            // Most probes miss, and in a sparse map the first group of tags settles those.
            let hasher = BuildHasherDefault::default();
            Slots::Many(HashMap::with_capacity_and_hasher(capacity * 2, hasher))
        };
        Self { summary: 0, slots }
    }

    /// Adds the slot of `key` as `index`, unless it is there. Gives the index that it has.
    #[inline]
    pub(super) fn add<T>(&mut self, key: Key, slot: &Slot<T>, index: usize) -> usize {
        self.summary |= key.summary();
        match &mut self.slots {
            Slots::Many(map) => *map.entry(slot.address()).or_insert(index),
            Slots::Few(pairs, len) => find(&pairs[..*len], slot.address()).unwrap_or_else(|| {
                pairs[*len] = (slot.address(), index);
                *len += 1;
                index
            }),
        }
    }

    #[inline]
    pub(super) fn summary(&self) -> u64 {
        self.summary
    }

    #[inline]
    pub(super) fn index_of(&self, address: usize) -> Option<usize> {
        match &self.slots {
            Slots::Few(pairs, len) => find(&pairs[..*len], address),
            Slots::Many(map) => map.get(&address).copied(),
        }
    }
}

#[inline]
fn find(pairs: &[(usize, usize)], address: usize) -> Option<usize> {
    let pair = pairs.iter().find(|pair| pair.0 == address);
    pair.map(|pair| pair.1)
}

/// One multiplication. The addresses are the allocator's choice, so nobody can aim collisions.
#[derive(Clone, Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("only addresses are hashed")
    }

    #[inline]
    fn write_usize(&mut self, address: usize) {
        self.0 = (address as u64).wrapping_mul(FACTOR);
    }

    /// The map uses both ends of a hash, and a product's good bits are its high ones.
    #[inline]
    fn finish(&self) -> u64 {
        self.0 ^ (self.0 >> 32)
    }
}
