//! Data that only a gate protects.

use super::{Guard, Way};
use std::cell::UnsafeCell;
use std::hint::black_box;

/// A counter in plain memory, kept in several copies. Broken exclusion tears it or loses counts,
/// and ThreadSanitizer reports a missing ordering on it.
#[derive(Default)]
pub struct Plain(UnsafeCell<[u64; 4]>);

// SAFETY: the callers of its methods keep writes apart from every other access.
unsafe impl Sync for Plain {}

impl Plain {
    /// # Safety
    ///
    /// No `bump` runs at the same time: the caller holds a tick or a toe.
    #[track_caller]
    pub unsafe fn read(&self) -> u64 {
        // SAFETY: the caller's promise.
        let copies = unsafe { *self.0.get() };
        assert_eq!(copies, [copies[0]; 4], "a write is under way");
        copies[0]
    }

    /// # Safety
    ///
    /// No other access runs at the same time: the caller holds a toe.
    #[track_caller]
    pub unsafe fn bump(&self) {
        // SAFETY: the caller's promise.
        let (next, copies) = unsafe { (self.read() + 1, &mut *self.0.get()) };
        for copy in copies {
            *black_box(copy) = next;
        }
    }

    /// Reads under a tick, and bumps under a toe.
    ///
    /// # Safety
    ///
    /// `guard` is of the gate that protects this.
    #[track_caller]
    pub unsafe fn use_under(&self, guard: &Guard) {
        // SAFETY: the caller's promise.
        unsafe {
            self.read();
            if guard.way() != Way::Tick {
                self.bump();
            }
        }
    }
}
