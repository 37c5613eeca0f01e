//! The `diagnostics` feature, while its table has room.
#![cfg(all(feature = "diagnostics", feature = "relocatable"))]

#[path = "../common/mod.rs"]
mod common;
mod holders;
mod leaks;
mod self_waits;
mod tables;
mod waiters;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ticktacktoe::diagnostics::{Diagnose, Entry, Role};

const BRIEFLY: Duration = Duration::from_millis(1);

/// A value, and the line on which it was made.
#[track_caller]
fn at<T>(value: T) -> (T, u32) {
    (value, std::panic::Location::caller().line())
}

/// The role and line of each entry, all of which must name a call in these tests.
#[track_caller]
fn summary(entries: &[Entry]) -> Vec<(Role, u32)> {
    for entry in entries {
        assert!(entry.site().file().contains("tests"), "{entry}");
    }
    Vec::from_iter(entries.iter().map(|it| (it.role(), it.site().line())))
}

#[track_caller]
fn holders(gate: &impl Diagnose) -> Vec<(Role, u32)> {
    let report = gate.diagnose();
    assert_eq!(report.unlisted_holders(), 0);
    summary(report.holders())
}

#[track_caller]
fn waiters(gate: &impl Diagnose) -> Vec<(Role, u32)> {
    summary(gate.diagnose().waiters())
}

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}
