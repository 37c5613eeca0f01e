//! The public API on real threads, as one binary with a module for each topic.

#[path = "../common/mod.rs"]
mod common;
mod support;

// The gate's contract.
mod deadlines;
mod exclusion;
mod fairness;
mod limits;
mod owners;
mod queries;
mod reentrancy;
mod release;
mod scheduling;
mod tries;
mod unwinding;
mod waiting;

mod backoff;
mod nd4j;
