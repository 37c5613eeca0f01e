//! What this binary's tests share.

mod plain;
mod process;
mod race;
mod task;
mod visitor;
mod way;

pub use crate::common::*;
pub use plain::Plain;
pub use process::{in_own_process, in_own_process_for};
pub use race::{dawdle, race};
pub use task::{Task, waker_that};
pub use visitor::Visitor;
pub use way::Way;

use std::time::Duration;
use ticktacktoe::Gate;

/// A timeout that is meant to expire, and is long enough for the waiter to park first.
pub const BRIEF: Duration = Duration::from_millis(3);

/// A timeout that is meant not to expire. The watchdog comes first.
pub const AGES: Duration = Duration::from_secs(3600);

/// Gives a value to any number of threads.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Runs `body` on a new gate under the watchdog, and checks that it leaves the gate idle.
#[track_caller]
pub fn with_gate(body: impl FnOnce(&'static Gate) + Send + 'static) {
    watched(|| {
        let gate = leak(Gate::new());
        body(gate);
        assert_idle(gate);
    });
}
