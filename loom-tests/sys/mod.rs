//! The model of the library's `sys`: the same items, each of them visible to the checker.

mod atomic;
mod cell;
mod clock;
mod futex;
mod lock;
mod parker;
mod statics;
mod table;

/// The two files of the real `sys` that hold a protocol, over the model's atomics and futex.
#[path = "../../src/sys"]
pub(crate) mod shipped {
    use super::{AtomicU32, Ordering, futex, may_spin, now, pause};

    #[allow(dead_code, reason = "the scenarios only lock and unlock it")]
    pub(crate) mod lock;
    pub(crate) mod parker;
}

pub(crate) use crate::model::fence;
pub(crate) use atomic::{AtomicU32, AtomicU64};
pub(crate) use cell::UnsafeCell;
pub(crate) use clock::{LONG, SHORT, has_passed, is_overdue, now, sleep};
pub(crate) use lock::{Lock, LockGuard};
pub(crate) use parker::Parker;
pub(crate) use statics::{ExitHook, Global, LocalKey, global, model_thread_local as thread_local};
pub(crate) use std::sync::atomic::Ordering;
pub(crate) use table::*;

use crate::model::{self, Disturbance};

/// One, so that all gates share a bucket, whatever their addresses.
pub(crate) const BUCKETS: usize = 1;
/// One, so that no execution depends on an address.
pub(crate) const STRIPES: usize = 1;
/// Few enough to use up, and just over one group of the id table.
pub(crate) const OWNER_IDS: usize = 66;

/// Few enough to use up.
pub(crate) const SLOT_ROWS: usize = 2;
pub(crate) const SLOTS_PER_ROW: usize = 2;
/// One tick on a gate's word brings its bias back.
pub(crate) const BIAS_SAMPLE: u64 = 1;
pub(crate) const BIAS_DEBT: std::ops::RangeInclusive<u64> = 1..=1;

/// No model forks.
macro_rules! after_fork {
    ($mend:path) => {
        const _: unsafe fn() = $mend;
    };
}
pub(crate) use after_fork;

/// Only the child of a `fork` tells threads apart by it.
pub(crate) fn this_thread() -> usize {
    0
}

/// Neither checker can model `membarrier`, so both of a biased gate's fences are real.
pub(crate) fn has_membarrier() -> bool {
    false
}

pub(crate) fn light_fence() {
    fence(Ordering::SeqCst);
}

pub(crate) use light_fence as heavy_fence;

/// To the protocol, a yield is one more round of spinning.
pub(crate) const YIELDS: u32 = 0;

pub(crate) fn may_spin() -> bool {
    model::disturb(Disturbance::Spin)
}

/// The checker may switch threads at the next step anyway.
pub(crate) fn pause(_count: u32) {}

/// As for [`pause`]. loom's own yield would rule out the stale reads that a real one allows.
pub(crate) fn yield_now() {}
