//! A paged KV cache on tokio. `cache.rs` is the part to copy.
//!
//! The cache and its clients are compiled twice, on ticktacktoe's `Table` and on pin counts under one
//! mutex, so that nothing else differs between the two.

#![forbid(unsafe_code)]
#![allow(clippy::duplicate_mod, reason = "one cache runs on two tables")]

pub mod device;
mod one_mutex;
pub mod workload;

/// Any error.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The cache on ticktacktoe's `Table`.
#[path = "."]
pub mod on_table {
    use ticktacktoe::{Lease, Relocation, Table};
    pub mod cache;
    pub mod clients;
}

/// The same cache on pin counts under one mutex.
#[path = "."]
pub mod on_one_mutex {
    use crate::one_mutex::{Lease, Relocation, Table};
    pub mod cache;
    pub mod clients;
}
