//! Wakers that run a test's own code.

use std::sync::Arc;
use std::task::{RawWaker, RawWakerVTable, Waker};

/// What is being done with a waker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Clone,
    Wake,
    Drop,
}

type Hook = Box<dyn Fn(Use) + Send + Sync>;

/// A waker that calls `hook` whenever it, or a clone of it, is cloned, woken or dropped.
pub fn hooked_waker(hook: impl Fn(Use) + Send + Sync + 'static) -> Waker {
    fn share(hook: Arc<Hook>) -> RawWaker {
        RawWaker::new(Arc::into_raw(hook).cast(), &VTABLE)
    }

    // Each waker owns one count of the `Arc`, which `wake` and `drop` give up.
    static VTABLE: RawWakerVTable = RawWakerVTable::new(
        // SAFETY: the waker's count keeps the hook alive, and the clone gets one of its own.
        |hook| unsafe {
            (*hook.cast::<Hook>())(Use::Clone);
            Arc::increment_strong_count(hook.cast::<Hook>());
            RawWaker::new(hook, &VTABLE)
        },
        // SAFETY: the waker is consumed.
        |hook| unsafe { Arc::from_raw(hook.cast::<Hook>())(Use::Wake) },
        // SAFETY: the waker's count keeps the hook alive.
        |hook| unsafe { (*hook.cast::<Hook>())(Use::Wake) },
        // SAFETY: the waker is consumed.
        |hook| unsafe { Arc::from_raw(hook.cast::<Hook>())(Use::Drop) },
    );

    // SAFETY: the table's functions work on any thread, as the hook is Send and Sync.
    unsafe { Waker::from_raw(share(Arc::new(Box::new(hook)))) }
}

/// A waker that runs `on_wake`.
pub fn waker_that(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    hooked_waker(move |used| {
        if used == Use::Wake {
            on_wake();
        }
    })
}
