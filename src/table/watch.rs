//! Waiting for room: until some lease or relocation has ended.
//!
//! A tack writes nothing shared unless somebody watches. A new watch counts itself, fences, and flags
//! every live record. So each lease either is flagged, or began late enough to see the count.

use super::Table;
use super::record::WATCHED;
use super::shared::Shared;
use crate::refused::Refused;
use crate::sys::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sys::{self, AtomicU64};
use crate::waiter::condition::{Condition, Topic};
use crate::waiter::{self, Patience};
use core::fmt;
use std::time::{Duration, Instant};

/// Somebody may be asleep until the next end.
const HAS_SLEEPER: u64 = 1;
const END: u64 = 2;

/// Counts the ends that watches are told of. A signal and a sleeper's flag are read-modify-writes of
/// this one word, so one of them sees the other.
pub(super) struct Ends(AtomicU64);

impl Ends {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    fn count(&self) -> u64 {
        // Acquire: pairs with the Release in `signal`, so that the watcher sees what has ended.
        self.0.load(Acquire) / END
    }

    #[inline]
    pub(super) fn signal(&self) {
        let next = |ends: u64| Some((ends & !HAS_SLEEPER) + END);
        let had_sleeper = sys::commuting(|| {
            // Release: pairs with the Acquire in `count`.
            let (Ok(before) | Err(before)) = self.0.fetch_update(Release, Relaxed, next);
            before & HAS_SLEEPER != 0
        });
        if had_sleeper {
            Topic::of(self).wake_all();
        }
    }
}

impl<T> Shared<T> {
    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.watches.load(Relaxed) != 0
    }
}

/// Waits until a lease or a relocation of a [`Table`] has ended, or a buffer has been retired.
///
/// Make the watch, *then* look for room, and wait if there is none. Whatever ends after the watch was
/// made is not missed, even if it ends before the wait begins. A wait may also return with nothing
/// freed, so look again in a loop.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let table = ticktacktoe::Table::new();
/// let candidates = [table.insert(0_u64), table.insert(4096)];
/// let launch = table.lease(&candidates)?;
/// std::thread::spawn(move || launch.tack()); // the device
///
/// let deadline = Instant::now() + Duration::from_secs(60);
/// let mut watch = table.watch();
/// let victims = loop {
///     match table.relocate_idle(&candidates) {
///         idle if idle.is_empty() => watch.wait_until(deadline)?,
///         idle => break idle,
///     }
/// };
/// assert!(candidates.contains(&victims.key(0)));
/// # Ok::<(), ticktacktoe::Refused>(())
/// ```
///
/// While one lives, every tack of its table writes a shared word, and each end wakes every watch. So
/// make one only after room has run out, and let one waiter of many do the watching.
#[must_use = "a watch slows tacks down, and does nothing unless it is waited on"]
pub struct Watch<T> {
    table: Table<T>,
    seen: u64,
}

impl<T> Table<T> {
    /// Begins to watch for ends. It makes one scan.
    pub fn watch(&self) -> Watch<T> {
        let seen = self.0.written.ends.count();
        self.0.watches.fetch_add(1, Relaxed);
        // Pairs with the fence in `Record::publish`.
        sys::fence(SeqCst);
        for record in self.0.records.view().iter() {
            if let Some((tenancy, _)) = record.live() {
                record.flag(tenancy, WATCHED);
            }
        }
        let table = self.clone();
        Watch { table, seen }
    }

    /// Ends the wait of every [`Watch`], for room that has come about in a way that the table cannot
    /// see, such as a reaped place going back to its pool.
    #[inline]
    pub fn notify_watchers(&self) {
        self.0.written.ends.signal();
    }
}

impl<T> Watch<T> {
    /// Returns once something has ended since the watch was made, or since it last returned.
    pub fn wait(&mut self) {
        let waited = waiter::as_thread(self.wait_within(Patience::Forever));
        waited.expect("a wait with no deadline does not give up");
    }

    /// [`wait`](Self::wait), for at most `timeout`.
    ///
    /// # Errors
    ///
    /// [`Refused::TimedOut`] if nothing has ended by then.
    pub fn wait_for(&mut self, timeout: Duration) -> Result<(), Refused> {
        waiter::as_thread(self.wait_within(Patience::For(timeout).start()))
    }

    /// [`wait`](Self::wait), until `deadline` at the latest.
    ///
    /// # Errors
    ///
    /// [`Refused::TimedOut`] if nothing has ended by then.
    pub fn wait_until(&mut self, deadline: Instant) -> Result<(), Refused> {
        waiter::as_thread(self.wait_within(Patience::Until(deadline)))
    }

    /// [`wait`](Self::wait) as a future. Dropping it misses nothing: the next wait sees the same ends.
    pub async fn wait_async(&mut self) {
        let waited = self.wait_within(Patience::Task).await;
        waited.expect("a wait with no deadline does not give up");
    }

    async fn wait_within(&mut self, patience: Patience) -> Result<(), Refused> {
        let ends = &self.table.0.written.ends;
        let ended = Condition {
            topic: Topic::of(ends),
            holds: || ends.count() != self.seen,
            // Relaxed: it is a read-modify-write, as a signal is.
            announce: || _ = ends.0.fetch_or(HAS_SLEEPER, Relaxed),
        };
        waiter::wait(ended, patience, None).await?;
        self.seen = ends.count();
        Ok(())
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.table.0.watches.fetch_sub(1, Relaxed);
    }
}

impl<T> fmt::Debug for Watch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
