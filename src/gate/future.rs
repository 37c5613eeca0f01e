//! The calls that wait as a task.

use super::{Exclusive, Gate, Tick, expect_entry};
use crate::ledger::Site;
use crate::mode::Mode;

/// Calls for async code, on any runtime.
///
/// Tasks wait in the same queue as threads, with the same fairness. A future takes its place when
/// it is first polled, and is never reentrant. It is Send, and does not allocate.
///
/// Dropping one at any point strands nobody. One that is forgotten, or woken and not polled, keeps
/// its place, so those behind it wait as they would for a leaked guard; a new gate at the same
/// address is not affected. A panic in a waker's `wake` or `drop` is reported by the panic hook and
/// goes no further.
///
/// ```
/// let gate = ticktacktoe::Gate::new();
/// pollster::block_on(async {
///     let in_use = gate.exclusive_async().await.downgrade();
///     let also_in_use = gate.tick_async().await;
///     assert_eq!(gate.ticks(), 2);
/// });
/// ```
impl Gate {
    /// [`tick`](Self::tick) as a future.
    ///
    /// # Panics
    ///
    /// When polled, past [`MAX_TICKS`](Self::MAX_TICKS).
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tick_async(&self) -> impl Future<Output = Tick<'_>> + Send {
        let site = Site::caller();
        async move {
            expect_entry(self.acquire_async(Mode::Tick, site).await);
            // SAFETY: the call has entered.
            unsafe { Tick::from_record(self, self.record(Mode::Tick, site)) }
        }
    }

    /// [`exclusive`](Self::exclusive) as a future.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn exclusive_async(&self) -> impl Future<Output = Exclusive<'_>> + Send {
        let site = Site::caller();
        async move {
            expect_entry(self.acquire_async(Mode::Toe, site).await);
            // SAFETY: the call has entered.
            unsafe { Exclusive::from_record(self, self.record(Mode::Toe, site)) }
        }
    }
}
