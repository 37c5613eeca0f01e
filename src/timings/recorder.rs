//! Collects a thread's spans without allocating.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::time::Instant;

use super::{Span, Timings};
use crate::sys;

/// A thread's logs, as a list from the recorder installed last to the one installed first.
type Logs = Option<Box<Log>>;

struct Log {
    /// Greater than the id of every log further down the list.
    id: u64,
    /// Has room for `capacity` spans from the start, so that a push never allocates.
    spans: Vec<(&'static str, Span)>,
    capacity: usize,
    dropped: u64,
    earlier: Logs,
}

std::thread_local! {
    // Registering a thread-local's destructor can allocate, so this one has none: each `Recorder`
    // frees its own log. That also keeps it usable in the destructors of other thread-locals.
    static LOGS: RefCell<ManuallyDrop<Logs>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// Runs `f` on the thread's logs. `f` must not allocate or free, since the allocator may wait at a
/// gate, which would come back here.
fn with_logs<R>(f: impl FnOnce(&mut Logs) -> R) -> Option<R> {
    let run = |logs: &RefCell<ManuallyDrop<Logs>>| Some(f(&mut *logs.try_borrow_mut().ok()?));
    LOGS.try_with(run).ok().flatten()
}

/// Collects the spans of the thread that installed it, until it is finished or dropped.
///
/// Its memory is reserved when it is installed. Once that is full, it keeps the spans that it has
/// and counts the rest as [dropped](Timings::dropped). If a thread has several recorders, the one
/// installed last gets the spans.
///
/// # Examples
///
/// ```
/// use ticktacktoe::timings::{self, Recorder};
///
/// let recorder = Recorder::install(2);
/// for _ in 0..5 {
///     let _copy = timings::stage("copy");
/// }
/// let timings = recorder.finish();
/// assert_eq!((timings.spans("copy").len(), timings.dropped()), (2, 3));
/// ```
///
/// It stays on its thread:
///
/// ```compile_fail,E0277
/// let recorder = ticktacktoe::timings::Recorder::install(2);
/// std::thread::spawn(move || recorder.finish());
/// ```
#[derive(Debug)]
#[must_use = "recording stops when the recorder is dropped"]
pub struct Recorder {
    id: u64,
    not_send: PhantomData<*const ()>,
}

impl Recorder {
    /// Starts recording on this thread, with room for `capacity` spans of about 48 bytes each.
    ///
    /// # Panics
    ///
    /// If that much memory cannot be reserved.
    #[track_caller]
    pub fn install(capacity: usize) -> Self {
        let mut spans = Vec::new();
        if let Err(error) = spans.try_reserve_exact(capacity) {
            panic!("cannot reserve a recorder for {capacity} spans: {error}");
        }
        let mut log = Box::new(Log {
            id: 0,
            spans,
            capacity,
            dropped: 0,
            earlier: None,
        });
        let id = with_logs(|logs| {
            log.id = logs.as_ref().map_or(0, |latest| latest.id + 1);
            log.earlier = logs.take();
            logs.insert(log).id
        });
        Self {
            id: id.expect("this thread's thread-local storage is gone"),
            not_send: PhantomData,
        }
    }

    /// Stops recording, and gives what was recorded.
    #[must_use]
    pub fn finish(self) -> Timings {
        let mut timings = Timings::new();
        if let Some(log) = ManuallyDrop::new(self).uninstall() {
            timings.dropped = log.dropped;
            for (stage, span) in log.spans {
                timings.add(stage, span);
            }
        }
        timings
    }

    /// Takes this recorder's log out of the list, wherever it is.
    fn uninstall(&self) -> Logs {
        with_logs(|mut link| {
            while link.as_ref()?.id != self.id {
                link = &mut link.as_mut()?.earlier;
            }
            let earlier = link.as_mut()?.earlier.take();
            mem::replace(link, earlier)
        })?
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.uninstall();
    }
}

/// Adds `span` to `stage` in this thread's [`Recorder`], if it has one. It never allocates.
pub fn record(stage: &'static str, span: Span) {
    with_logs(|logs| match logs {
        Some(log) if log.spans.len() < log.capacity => log.spans.push((stage, span)),
        Some(log) => log.dropped += 1,
        None => {}
    });
}

/// Begins a span of the stage `name`, which ends when the result is dropped.
///
/// On a thread with no [`Recorder`] it does nothing, and does not read the clock.
pub fn stage(name: &'static str) -> Stage {
    let recording = with_logs(|logs| logs.is_some()) == Some(true);
    Stage {
        name,
        start: recording.then(sys::now),
    }
}

/// A span that is under way. Dropping it [records](record()) it, on the thread that drops it.
///
/// # Examples
///
/// ```
/// use ticktacktoe::timings::{self, Recorder};
///
/// let recorder = Recorder::install(16);
/// let fence = timings::stage("fence");
/// drop(fence);
/// assert_eq!(recorder.finish().spans("fence").len(), 1);
/// ```
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Stage {
    name: &'static str,
    start: Option<Instant>,
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(start) = self.start {
            record(self.name, Span::since(start));
        }
    }
}
