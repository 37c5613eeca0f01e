//! The queue of delayed jobs, and its worker.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::fence::{Fence, Unclaimed, lock};
use crate::{Delay, sys};

/// Runs jobs on a worker thread, each after a [`Delay`].
///
/// A job's delay counts from its submission, so the delays of queued jobs overlap. Jobs run one at
/// a time. The `n`th job submitted gets the delay's `n`th draw, so a seeded delay repeats.
///
/// Dropping the queue waits until every job has had its delay and has run.
///
/// # Panics
///
/// The constructors panic if the system cannot start a thread. Dropping the queue resumes the
/// panic of a job whose [`Fence`] was dropped, unless one of the queue's own jobs drops the queue.
/// A job's panic does not stop later jobs.
///
/// # Examples
///
/// ```
/// use ticktacktoe::{Gate, State, testing::DelayedQueue};
///
/// static BUFFER: Gate = Gate::new();
///
/// let stream = DelayedQueue::new();
/// let tick = BUFFER.tick();
/// let fence = stream.submit(move || tick.tack());
/// fence.wait();
/// assert_eq!(BUFFER.state(), State::Tack);
/// ```
pub struct DelayedQueue {
    shared: Arc<Shared>,
    /// `None` only during the drop.
    worker: Option<JoinHandle<()>>,
}

impl DelayedQueue {
    /// A queue that runs jobs in order, after the [default delay](Self::default_delay).
    #[must_use]
    pub fn new() -> Self {
        Self::in_order(Self::default_delay())
    }

    /// A queue like a GPU stream: a job also waits for all that were submitted before it.
    #[must_use]
    pub fn in_order(delay: Delay) -> Self {
        Self::start(delay, true)
    }

    /// A queue in which a job with a short delay overtakes those with longer ones.
    #[must_use]
    pub fn reordered(delay: Delay) -> Self {
        Self::start(delay, false)
    }

    /// From 200 to 700 µs, about as long as a small kernel. [`Delay::seed`] makes it repeat.
    #[must_use]
    pub fn default_delay() -> Delay {
        Delay::uniform(Duration::from_micros(200)..=Duration::from_micros(700))
            .expect("the range is in order")
    }

    /// Queues `job` and returns at once.
    pub fn submit<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Fence<T> {
        let shared = &*self.shared;
        let mut state = lock(&shared.state);
        let delay = state.delay.draw();
        let (fence, run) = Fence::around(job, delay, Arc::clone(&shared.unclaimed));

        let mut due = shared.age().saturating_add(delay);
        if shared.in_order {
            let last = state.jobs.last_key_value();
            due = last.map_or(due, |(&(last_due, _), _)| due.max(last_due));
        }
        let key = (due, state.submitted);
        state.submitted += 1;
        state.jobs.insert(key, Box::new(run));

        // The worker is already set to wake for any job that comes earlier.
        if state.jobs.keys().next() == Some(&key) {
            shared.changed.notify_one();
        }
        fence
    }

    fn start(delay: Delay, in_order: bool) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                jobs: BTreeMap::new(),
                delay,
                submitted: 0,
                closed: false,
            }),
            changed: Condvar::new(),
            unclaimed: Arc::new(Unclaimed::new()),
            started: sys::now(),
            in_order,
        });
        let for_worker = Arc::clone(&shared);
        let worker = thread::Builder::new()
            .name("delayed-queue".into())
            .spawn(move || for_worker.work())
            .expect("cannot start the delayed queue's worker thread");
        Self {
            shared,
            worker: Some(worker),
        }
    }
}

impl Default for DelayedQueue {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for DelayedQueue {
    fn drop(&mut self) {
        lock(&self.shared.state).closed = true;
        self.shared.changed.notify_one();

        // A job that drops its own queue cannot wait for itself. The worker still runs the rest.
        let this_thread = thread::current().id();
        if let Some(worker) = self.worker.take_if(|it| it.thread().id() != this_thread) {
            worker.join().expect("the worker catches every panic");
            self.shared.unclaimed.close();
        }
    }
}

impl fmt::Debug for DelayedQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queued = lock(&self.shared.state).jobs.len();
        f.debug_struct("DelayedQueue")
            .field("in_order", &self.shared.in_order)
            .field("queued", &queued)
            .finish_non_exhaustive()
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// What the queue shares with its worker.
struct Shared {
    state: Mutex<State>,
    /// Signalled when there is a new first job, and when the queue closes.
    changed: Condvar,
    unclaimed: Arc<Unclaimed>,
    started: Instant,
    in_order: bool,
}

struct State {
    /// Keyed by the queue's age at which the job is due, and then by order of submission. An age,
    /// unlike an `Instant`, can hold any delay.
    jobs: BTreeMap<(Duration, u64), Job>,
    delay: Delay,
    submitted: u64,
    closed: bool,
}

impl Shared {
    fn age(&self) -> Duration {
        sys::now().duration_since(self.started)
    }

    fn work(&self) {
        while let Some(job) = self.next_job() {
            // The fence takes the job's own panic. This catches one from dropping an unwanted result.
            if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(job)) {
                self.unclaimed.keep(panic);
            }
        }
    }

    /// Waits until a job is due. `None` when the queue is closed and empty.
    fn next_job(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        loop {
            let left = match state.jobs.keys().next() {
                Some((due, _)) => due.saturating_sub(self.age()),
                None if state.closed => return None,
                None => Duration::MAX,
            };
            if left.is_zero() {
                return state.jobs.pop_first().map(|(_, job)| job);
            }
            let waited = self.changed.wait_timeout(state, left);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
