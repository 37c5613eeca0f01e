//! Waiting in the queue: the one protocol under blocking, timed and async calls.
//!
//! A waiter *visits* the queue when it arrives, each time it is woken or polled, and when it gives
//! up. Under the queue lock it
//!
//! 1. tries to enter,
//! 2. goes to sleep in the line, or leaves it,
//! 3. writes the line's flags into the word, and
//! 4. wakes whomever the word from step 3 would let in, which may be itself.
//!
//! No wake-up is lost, because step 3 and a release are read-modify-writes of one word. If the
//! release comes first, step 4 sees it. If it comes second, it sees `PARKED` and takes the lock.
//!
//! A release never hands the gate over: it only wakes. So a waiter that gives up holds nothing,
//! and its last visit passes on a wake-up that it did not use.

use super::raw::{Request, refusal};
use super::{Gate, Patience};
use crate::ledger::{Site, Waiting};
use crate::mode::Mode;
use crate::refused::Refused;
use crate::sys::Parker;
use crate::wait::queue::{self, Node, Progress, Queue};
use crate::wait::{Alarm, Backoff};
use crate::word::{QUEUED, Standing};
use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::{Poll, Waker};

/// Why a waiter visits.
enum Purpose {
    /// To enter, or else sleep. A thread has no waker, unless it has an alarm.
    Wait(Option<Waker>),
    /// To enter, or else time out.
    LastTry,
    /// To leave without entering.
    Cancel,
}

struct Waiter<'a> {
    gate: &'a Gate,
    request: Request,
    /// Whether it still holds the claim that it made while spinning.
    is_claimant: bool,
    /// Whether `node` is in the line, and so must be removed before it is dropped.
    is_queued: bool,
    /// Whether it has reserved the gate, which then stands idle until it comes.
    has_reserved: bool,
    node: Node,
}

impl<'a> Waiter<'a> {
    fn new(gate: &'a Gate, request: Request, standing: Standing) -> Self {
        Self {
            gate,
            request,
            is_claimant: standing == Standing::Claimant,
            is_queued: false,
            has_reserved: false,
            node: Node::new(request.mode),
        }
    }

    fn visit(self: Pin<&mut Self>, purpose: Purpose) -> Poll<Result<(), Refused>> {
        // SAFETY: nothing is moved out of the waiter.
        let this = unsafe { self.get_unchecked_mut() };
        let (gate, node) = (this.gate, &this.node);

        let mut queue = Queue::lock(gate.address());
        if !this.is_queued && gate.load().lacks(QUEUED) {
            // SAFETY: the flag changes only under this lock, and is set while any waiter of this
            // gate is in the line. So these nodes borrowed an earlier gate, and are beyond reach.
            unsafe { queue.abandon_nodes() };
        }
        // SAFETY: a node is only ever used with its waiter's gate.
        let progress = unsafe { queue.progress(node) };
        let standing = match progress {
            Progress::NotWoken if core::mem::take(&mut this.is_claimant) => Standing::Claimant,
            Progress::NotWoken => Standing::Newcomer,
            Progress::Woken | Progress::Reserved => Standing::Woken,
        };

        let entered = match purpose {
            Purpose::Cancel => Err(Refused::WouldBlock),
            _ => (gate.enter(this.request, standing)).map_err(|w| refusal(w, this.request.mode)),
        };
        let (outcome, mut waker) = match (entered, purpose) {
            (Err(Refused::WouldBlock), Purpose::Wait(waker)) => (Poll::Pending, waker),
            (Err(Refused::WouldBlock), _) => (Poll::Ready(Err(Refused::TimedOut)), None),
            (entered, Purpose::Wait(unused)) => (Poll::Ready(entered), unused),
            (entered, _) => (Poll::Ready(entered), None),
        };

        this.is_queued = outcome.is_pending();
        this.has_reserved = progress != Progress::NotWoken;
        let old_waker = if this.is_queued {
            // SAFETY: the node is pinned, and `drop` removes it if no later visit has.
            unsafe { queue.sleep(node, standing == Standing::Claimant, waker.take()) }
        } else {
            // SAFETY: a node is only ever used with its waiter's gate.
            unsafe { queue.remove(node) }
        };

        // Entering has cleared the claim, and a claim that is there now is another toe's.
        let standing = if entered.is_ok() {
            Standing::Woken
        } else {
            standing
        };
        let flags = queue.flags();
        let (Ok(word) | Err(word)) = gate.adjust(|word| word.describe_queue(flags, standing));

        // Entering makes way for nobody, unless it ends a reservation.
        if entered.is_ok() && progress != Progress::Reserved {
            drop(queue);
        } else {
            queue.wake(word);
        }
        queue::discard(old_waker);
        queue::discard(waker);
        outcome
    }

    /// Blocks the thread until it is woken, or returns false when `patience` has run out.
    fn sleep(&self, parker: &Parker, patience: Patience) -> bool {
        let mut backoff = Backoff::steady();
        while !parker.is_notified() {
            if patience.has_run_out() {
                return false;
            }
            // The gate waits for whoever has reserved it, so that one is worth keeping awake.
            if !(self.has_reserved && backoff.spin()) {
                parker.park(patience.deadline());
            }
        }
        true
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if self.is_queued {
            // SAFETY: only a pinned waiter is queued, and it is not moved again.
            let _ = unsafe { Pin::new_unchecked(self) }.visit(Purpose::Cancel);
        }
    }
}

/// Waits in the queue as a thread. If `alarm` rings, it gives up with `Retired`.
pub(super) fn park(
    gate: &Gate,
    request: Request,
    standing: Standing,
    patience: Patience,
    alarm: Option<&Alarm>,
) -> Result<(), Refused> {
    #[cfg(feature = "timings")]
    let _stage = crate::timings::stage(crate::timings::PARK);
    let mut waiter = pin!(Waiter::new(gate, request, standing));
    let mut has_time = true;
    loop {
        let purpose = match alarm.map(Alarm::arm) {
            Some(None) => {
                let _ = waiter.as_mut().visit(Purpose::Cancel);
                return Err(Refused::Retired);
            }
            waker if has_time => Purpose::Wait(waker.flatten()),
            _ => Purpose::LastTry,
        };
        if let Poll::Ready(outcome) = waiter.as_mut().visit(purpose) {
            return outcome;
        }
        has_time = waiter.sleep(alarm.map_or(&waiter.node.parker, Alarm::parker), patience);
    }
}

impl Gate {
    /// Enters as a task: by compare-and-swap or through the queue, with no spinning.
    pub(crate) async fn acquire_async(&self, mode: Mode, site: Site) -> Result<(), Refused> {
        match self.try_enter(mode.into()) {
            Err(Refused::WouldBlock) => {}
            settled => return settled,
        }
        let mut waiting = Waiting::task(&self.word);
        let mut waiter = pin!(Waiter::new(self, mode.into(), Standing::Newcomer));
        // The waker is cloned before the visit takes the lock.
        poll_fn(|cx| {
            let purpose = Purpose::Wait(Some(cx.waker().clone()));
            let outcome = waiter.as_mut().visit(purpose);
            if outcome.is_pending() {
                waiting.task_is_queued(&self.word, mode, site);
            }
            outcome
        })
        .await
    }
}
