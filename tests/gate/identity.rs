//! Which buffer a `Relocatable` names, and which generation of it a guard holds.

use crate::support::*;
use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use ticktacktoe::{InUse, Moving, Relocatable, Set};

#[test]
fn handles_are_equal_if_they_name_one_buffer_whatever_its_place() {
    // The place has none of the traits.
    #[derive(Clone, Copy)]
    struct Opaque;

    let buffers = [Opaque; 50].map(Relocatable::new);
    for (i, a) in buffers.iter().enumerate() {
        for (j, b) in buffers.clone().iter().enumerate() {
            assert_eq!((a == b, a.cmp(b).is_eq()), (i == j, i == j));
            assert_eq!(a.partial_cmp(b), Some(b.cmp(a).reverse()));
        }
    }
    let twice = || buffers.iter().chain(&buffers).cloned();
    assert_eq!(HashSet::<_>::from_iter(twice()).len(), 50);
    assert_eq!(BTreeSet::from_iter(twice()).len(), 50);
}

#[test]
fn a_move_or_a_retirement_changes_neither_hash_nor_order() {
    let mut buffers = Vec::from_iter((0..50_u64).map(Relocatable::new));
    buffers.sort();
    let hasher = RandomState::new();
    let hashes = || Vec::from_iter(buffers.iter().map(|each| hasher.hash_one(each.clone())));
    let before = hashes();
    assert_eq!(HashSet::<_>::from_iter(&before).len(), 50);
    for (rank, buffer) in (0..).zip(&buffers) {
        buffer.relocate().unwrap().commit(1000 - rank);
        if rank % 2 == 0 {
            buffer.retire(drop).unwrap();
        }
    }
    assert!(hashes() == before && buffers.is_sorted());
}

#[test]
fn every_guard_counts_commits_as_peek_does() {
    let buffer = Relocatable::new(0_u64);
    assert_eq!(InUse::generation(&buffer.tick().unwrap()), 0);
    drop(buffer.relocate().unwrap());
    let mut moving = buffer.relocate().unwrap();
    assert_eq!(Moving::generation(&moving), 0, "nothing was committed");
    moving.commit(64);
    moving.commit(0);
    assert_eq!(Moving::generation(&moving), 2);
    assert_eq!(InUse::generation(&moving.downgrade().clone()), 2);
    assert_eq!(buffer.peek(), Some((0, 2)));

    let other = Relocatable::new(0);
    let set = Set::new().tick(&buffer).tick(&other).toe(&buffer);
    let mut guard = set.acquire().unwrap();
    guard.commit(2, 128);
    assert_eq!([0, 1, 2].map(|index| guard.generation(index)), [3, 0, 3]);
}

#[test]
fn a_guards_generation_belongs_to_its_place_while_others_commit() {
    watched(|| {
        let buffer = Relocatable::new(0_u64);
        on_new_threads(3, || {
            for _ in 0..1000 {
                let in_use = buffer.tick().unwrap();
                assert_eq!(InUse::generation(&in_use), *in_use);
                in_use.tack();
                let mut moving = buffer.relocate().unwrap();
                moving.commit(Moving::generation(&moving) + 1);
            }
        });
        assert_eq!(buffer.peek(), Some((3000, 3000)));
    });
}

#[test]
fn the_guards_own_calls_hide_no_method_of_the_place() {
    #[derive(Clone, Copy)]
    struct Place;

    impl Place {
        fn generation(self) -> u64 {
            7
        }

        fn try_upgrade(self) -> u64 {
            8
        }
    }

    let moving = Relocatable::new(Place).relocate().unwrap();
    assert_eq!(moving.generation(), 7);
    let in_use = moving.downgrade();
    assert_eq!((in_use.generation(), in_use.try_upgrade()), (7, 8));
}
