//! A `BiasedGate` that guards C's `free`, which glibc calls after a thread's last destructor.

#![cfg(all(feature = "biased", target_os = "linux", target_env = "gnu"))]

mod common;

use common::*;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use ticktacktoe::{BiasedGate, BiasedTick};

static HEAP: BiasedGate = BiasedGate::new();
static IS_GUARDED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn __libc_free(block: *mut c_void);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    let _tick = IS_GUARDED.load(SeqCst).then(|| HEAP.tick());
    // SAFETY: the caller's promise about `block`.
    unsafe { __libc_free(block) }
}

fn is_in_slot(tick: &BiasedTick) -> bool {
    format!("{tick:?}").contains("in_slot: true")
}

/// The first C thread arms its exit hook too late, so the second, which reuses its stack, runs it.
#[test]
fn a_hook_that_another_thread_armed_frees_no_row() {
    watched(|| {
        while !HEAP.is_biased() {
            HEAP.tick().tack();
        }
        assert!(is_in_slot(&HEAP.tick()), "this thread has the first row");
        IS_GUARDED.store(true, SeqCst);
        on_a_c_thread(&mut || {});
        IS_GUARDED.store(false, SeqCst);
        on_a_c_thread(&mut || {});

        let ticks = std::iter::repeat_with(|| HEAP.tick());
        let _whole_row: Vec<_> = ticks.take_while(is_in_slot).collect();
        let has_own_row = on_another_thread(|| is_in_slot(&HEAP.tick()));
        assert!(
            has_own_row,
            "another thread was given this thread's full row"
        );
    });
}
