//! The allocator's tests, as one program so that they link once.

mod cli;
mod compaction;
mod devices;
mod eviction;
mod growth;
mod replay;
mod support;
mod trace;
