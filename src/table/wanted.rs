//! The slots that a scan looks for.

use super::Key;
use super::slot::Slot;
use crate::spread::FACTOR;
use core::hash::{BuildHasherDefault, Hasher};
use std::collections::HashMap;

/// Up to this many are compared one by one, which is as fast as hashing and allocates nothing.
const FEW: usize = 4;

/// A sieve's words for each wanted slot. Another slot then passes once in 256 times, so that the
/// mispredicted branches cost less than the loop.
const WORDS_EACH: usize = 4;
/// A larger sieve would not stay in the first-level cache.
const MAX_WORDS: usize = 4096;
/// Clearing more would cost a move of one key more than it saves.
const WORDS_FOR_FEW: usize = 8;

/// Maps the address of each slot to the index that its first mention has in the caller's request.
#[derive(Clone)]
pub(super) struct Wanted {
    summary: u64,
    slots: Slots,
}

/// Each begins with a *sieve*, which has a bit for each address, at a place that its hash picks. Nearly
/// all that a scan reads is not wanted, and the sieve says so several times sooner than the map.
#[derive(Clone)]
enum Slots {
    Few([u64; WORDS_FOR_FEW], [(usize, usize); FEW], usize),
    Many(
        Box<[u64]>,
        HashMap<usize, usize, BuildHasherDefault<AddressHasher>>,
    ),
}

impl Wanted {
    /// It takes no more than `capacity` slots.
    #[inline]
    pub(super) fn with_capacity(capacity: usize) -> Self {
        let slots = if capacity <= FEW {
            Slots::Few([0; WORDS_FOR_FEW], [(0, 0); FEW], 0)
        } else {
            let map = HashMap::with_capacity_and_hasher(capacity, BuildHasherDefault::default());
            let words = capacity.saturating_mul(WORDS_EACH).min(MAX_WORDS);
            Slots::Many(vec![0; words.next_power_of_two()].into(), map)
        };
        Self { summary: 0, slots }
    }

    /// Adds the slot of `key` as `index`, unless it is there. Gives the index that it has.
    #[inline]
    pub(super) fn add<T>(&mut self, key: Key, slot: &Slot<T>, index: usize) -> usize {
        self.summary |= key.summary();
        match &mut self.slots {
            Slots::Few(sieve, ..) => mark(sieve, slot.address()),
            Slots::Many(sieve, _) => mark(sieve, slot.address()),
        }
        self.mention(slot, index)
    }

    /// [`add`](Self::add), for a slot that a scan need not find. It may all the same.
    #[inline]
    pub(super) fn mention<T>(&mut self, slot: &Slot<T>, index: usize) -> usize {
        let address = slot.address();
        match &mut self.slots {
            Slots::Many(_, map) => *map.entry(address).or_insert(index),
            Slots::Few(_, pairs, len) => find(&pairs[..*len], address).unwrap_or_else(|| {
                pairs[*len] = (address, index);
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
            Slots::Few(_, pairs, len) => find(&pairs[..*len], address),
            Slots::Many(_, map) => map.get(&address).copied(),
        }
    }

    /// Gives a quick test that every wanted address passes, and few others.
    #[inline]
    pub(super) fn sieve(&self) -> impl Fn(usize) -> bool + Copy {
        let words = match &self.slots {
            Slots::Few(sieve, ..) => &sieve[..],
            Slots::Many(sieve, _) => sieve,
        };
        // Also spares each test a check of its index.
        assert!(!words.is_empty());
        move |address| {
            let (word, bit) = place_in(words, address);
            words[word] & bit != 0
        }
    }
}

/// The word and the bit of `address` in a sieve, whose length is a power of two.
#[inline]
fn place_in(sieve: &[u64], address: usize) -> (usize, u64) {
    let hash = (address as u64).wrapping_mul(FACTOR);
    ((hash >> 46) as usize & (sieve.len() - 1), 1 << (hash >> 58))
}

#[inline]
fn mark(sieve: &mut [u64], address: usize) {
    let (word, bit) = place_in(sieve, address);
    sieve[word] |= bit;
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
