//! `Table` on real threads, as one binary with a module for each topic.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/counting.rs"]
mod counting;
#[allow(unused, reason = "the gate's tests use the rest")]
#[path = "../gate/support/mod.rs"]
mod support;

mod allocation;
mod auto_traits;
mod keys;
mod leases;
mod lifetimes;
mod passing;
mod reference;
mod relocations;
mod stress;
mod waiting;
mod watching;

use ticktacktoe::{Denied, Key, Refused, Table};

/// A table whose places are 0, 1, 2 and so on.
fn table_of<const N: usize>() -> (Table<usize>, [Key; N]) {
    let table = Table::new();
    let keys = std::array::from_fn(|place| table.insert(place));
    (table, keys)
}

/// Which key an acquisition was refused for, and why.
#[track_caller]
fn refusal<G>(outcome: Result<G, Denied>) -> (usize, Refused) {
    match outcome {
        Ok(_) => panic!("the call was not refused"),
        Err(denied) => (denied.index, denied.why),
    }
}

/// Checks that nobody holds or waits for any of `keys`.
#[track_caller]
fn assert_all_idle<T>(table: &Table<T>, keys: &[Key]) {
    assert_eq!(table.busy(keys), vec![false; keys.len()]);
    assert!(table.try_lease(keys).is_ok(), "a lease was refused");
    assert!(table.try_relocate(keys).is_ok(), "a move was refused");
}
