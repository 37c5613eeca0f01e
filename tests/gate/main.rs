//! The public API on real threads, as one binary with a module for each topic.

#[path = "../common/mod.rs"]
mod common;
mod support;

// The gate's contract.
mod busy_host;
mod deadlines;
mod errno;
mod exclusion;
mod fairness;
mod limits;
mod owners;
mod passing;
mod queries;
mod reentrancy;
mod release;
mod scheduling;
mod tries;
mod unwinding;
mod waiting;

// What is built on the gate, and beside it.
mod backoff;
mod futures;
mod identity;
mod owned;
mod relocatable;
mod retirement;
mod runtimes;
mod set_futures;
mod set_members;
mod sets;
mod unguarded;
mod upgrades;
mod wakers;

// Checks that cut across the topics.
mod auto_traits;
mod known_faults;
mod model;
mod nd4j;
mod stress;
