//! A clock on which expiry is an explored choice. Neither checker has time of its own.

use crate::model;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A timeout that may pass whenever the clock is read, or never. A thread that sleeps on it stays
/// asleep until it is woken, so a lost wake-up is a deadlock and cannot hide behind the timeout.
pub(crate) const LONG: Duration = Duration::from_secs(3600);
/// A timeout that may pass whenever the clock is read, and passes at the latest when its thread
/// sleeps. It is for waits that nobody will end.
pub(crate) const SHORT: Duration = Duration::from_secs(1);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn now() -> Instant {
    *START + model::this_thread().elapsed.get()
}

pub(crate) fn has_passed(deadline: Instant) -> bool {
    if now() < deadline && model::expire() {
        model::this_thread().elapsed.set(deadline - *START);
    }
    now() >= deadline
}

pub(crate) fn is_overdue(_due: Instant) -> bool {
    model::disturb(model::Disturbance::Overdue)
}

pub(crate) fn sleep(duration: Duration) {
    let elapsed = &model::this_thread().elapsed;
    elapsed.set(elapsed.get() + duration);
}

/// Lets a [`SHORT`] timeout pass in place of a sleep, and returns whether it did.
pub(super) fn sleep_through(timeout: Option<Duration>) -> bool {
    let short = timeout.filter(|&timeout| timeout <= SHORT);
    short.map(sleep).is_some()
}
