//! One slot: where a thread says that it holds a tick, and where a toe waits for the tack.
//!
//! Slots are static, so a tack can look for sleepers after the toe has freed the gate.

use crate::gate::Patience;
use crate::mode::Mode;
use crate::sys::Ordering::{Acquire, Relaxed, Release};
use crate::sys::{self, AtomicU64};
use crate::wait::Backoff;
use crate::wait::queue::{Node, Queue};
use crate::word::Word;
use std::time::Instant;

const VACANT: u64 = 0;

pub(super) struct Slot {
    /// The id of the gate that is ticked, or `VACANT`. It needs no read-modify-write, because it has
    /// one writer at a time: its row's thread while it is vacant, and then whoever has the tick.
    gate: AtomicU64,
    /// How many toes may be asleep on this slot. Relaxed: the fences order it.
    watchers: AtomicU64,
}

impl Slot {
    pub(super) const fn new() -> Self {
        Self {
            gate: AtomicU64::new(VACANT),
            watchers: AtomicU64::new(0),
        }
    }

    /// Whether the slot names the gate with this id.
    #[inline]
    pub(super) fn holds(&self, id: u64) -> bool {
        // Acquire: pairs with the Release in `vacate`, and in `occupy`.
        self.gate.load(Acquire) == id
    }

    #[inline]
    pub(super) fn is_vacant(&self) -> bool {
        // Acquire: pairs with the Release in `vacate` on another thread, for `occupy` to pass on.
        self.gate.load(Acquire) == VACANT
    }

    /// Only the row's thread calls it, on a slot that it has found vacant.
    #[inline]
    pub(super) fn occupy(&self, id: u64) {
        // Release: pairs with the Acquire in `holds`. A toe of the slot's previous gate may miss the
        // vacancy, and learn of the tack from this value alone.
        self.gate.store(id, Release);
    }

    /// Only the holder of the slot's tick calls it.
    #[inline]
    pub(super) fn vacate(&self) {
        // Release: pairs with the Acquire in `holds` and `is_vacant`.
        self.gate.store(VACANT, Release);
        // Pairs with the heavy fence in `sleep_while_held`: the toe sees the vacancy, or this sees the toe.
        sys::light_fence();
        if self.watchers.load(Relaxed) != 0 {
            self.wake_watchers();
        }
    }

    /// Watchers queue as ticks, all of which an idle word wakes.
    #[cold]
    #[inline(never)]
    fn wake_watchers(&self) {
        self.queue().wake(Word(0));
    }

    /// No gate can have the address of a slot.
    fn queue(&self) -> Queue {
        Queue::lock(core::ptr::from_ref(self).addr())
    }

    /// Waits until the slot no longer names `id`. Returns false if `patience`, which has been
    /// started, runs out first.
    pub(super) fn wait_while_held(&self, id: u64, patience: Patience) -> bool {
        if matches!(patience, Patience::None) {
            return !self.holds(id);
        }
        let deadline = patience.deadline();
        let mut backoff = Backoff::new();
        #[cfg(feature = "timings")]
        let mut spinning = Some(crate::timings::stage(crate::timings::SPIN));
        while self.holds(id) {
            if deadline.is_some_and(sys::has_passed) {
                return false;
            }
            // A yield can cost a whole time slice, which a deadline cannot spare.
            let has_waited = match deadline {
                Some(_) => backoff.spin(),
                None => backoff.snooze(),
            };
            if !has_waited {
                #[cfg(feature = "timings")]
                drop(spinning.take());
                self.sleep_while_held(id, deadline);
            }
        }
        true
    }

    /// Sleeps until the next tack or `deadline`, unless the slot no longer names `id`.
    fn sleep_while_held(&self, id: u64, deadline: Option<Instant>) {
        #[cfg(feature = "timings")]
        let _stage = crate::timings::stage(crate::timings::PARK);
        self.watchers.fetch_add(1, Relaxed);
        // Pairs with the light fence in `vacate`.
        sys::heavy_fence();

        let node = Node::new(Mode::Tick);
        let mut queue = self.queue();
        // Under the lock, so that a tack which this look misses finds the node.
        if self.holds(id) {
            // SAFETY: the node is used with this slot only, and stays in place until it is removed
            // below. Nothing in between can panic.
            unsafe { queue.sleep(&node, false, None) };
            drop(queue);
            while !node.parker.is_notified() && !deadline.is_some_and(sys::has_passed) {
                node.parker.park(deadline);
            }
            queue = self.queue();
            // SAFETY: the node is used with this slot only.
            unsafe { queue.remove(&node) };
        }
        drop(queue);
        self.watchers.fetch_sub(1, Relaxed);
    }
}
