//! What this binary's tests share.

mod plain;
mod process;
mod race;
mod task;
mod visitor;
mod waker;
mod way;

pub use crate::common::*;
pub use plain::Plain;
pub use process::{in_own_process, in_own_process_for};
pub use race::{dawdle, race};
pub use task::Task;
pub use visitor::Visitor;
pub use waker::{Use, hooked_waker, waker_that};
pub use way::{Guard, Way};

use std::thread;
use std::time::Duration;
use ticktacktoe::{Gate, Relocatable, Tick};

/// A timeout that is meant to expire, and is long enough for the waiter to park first.
pub const BRIEF: Duration = Duration::from_millis(3);

/// A timeout that is meant not to expire. The watchdog comes first.
pub const AGES: Duration = Duration::from_secs(3600);

/// Gives a value to any number of threads.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Runs `body` on `count` threads at once, and gives the results once they have all exited.
pub fn on_new_threads<R: Send>(count: usize, body: impl Fn() -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(&body)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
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

/// [`assert_idle`] for a buffer that is not retired.
#[track_caller]
pub fn assert_idle_buffer<T: Copy + Send + Sync + std::fmt::Debug + 'static>(
    buffer: &Relocatable<T>,
) {
    let shown = format!("{buffer:?}");
    assert!(
        shown.contains(&format!("{:?}", Gate::new())),
        "not idle: {shown}"
    );
    assert!(buffer.try_tick().is_ok() && buffer.try_relocate().is_ok());
}

/// Lets `timed_call` expire on another thread while it keeps ticks out of `gate`, and gives a tick
/// that queued behind it.
pub fn tick_behind_an_expiry<G>(
    gate: &Gate,
    timed_call: impl Fn(Duration) -> Option<G> + Copy + Send + 'static,
) -> Task<'_, Tick<'_>> {
    let mut timeout = BRIEF;
    loop {
        let call = Visitor::start(move || timed_call(timeout));
        wait_until("the call waits", || {
            gate.try_tick().is_none() || !call.is_waiting()
        });
        let mut tick = Task::new(gate.tick_async());
        let has_queued = tick.poll().is_none();
        assert!(!call.outcome());
        if has_queued {
            return tick;
        }
        // On a busy machine the call may expire before the tick has queued.
        timeout *= 2;
    }
}
