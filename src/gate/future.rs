//! The calls that wait as a task.

use super::{AsTick, AsToe, Exclusive, Gate, Tick, expect_entry};
use crate::ledger::Site;

/// Calls for async code, on any runtime.
///
/// Tasks wait in the same queue as threads, with the same fairness. A future takes its place when
/// it is first polled, and is never reentrant. It is Send, and does not allocate.
///
/// Dropping one at any point strands nobody. One that is forgotten, or woken and not polled, keeps
/// its place, so those behind it wait as they would for a leaked guard. A new gate at the same
/// address is not affected, but one that is moved there with a forgotten future of its own takes
/// over that line. A panic in a waker's `wake` or `drop` is reported by the panic hook and goes no
/// further.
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
    #[track_caller]
    pub fn tick_async(&self) -> impl Future<Output = Tick<'_>> + Send {
        let site = Site::caller();
        async move {
            let entered = self.enter_as_task(AsTick, None, site);
            Tick(expect_entry(entered.await))
        }
    }

    /// [`exclusive`](Self::exclusive) as a future.
    #[track_caller]
    pub fn exclusive_async(&self) -> impl Future<Output = Exclusive<'_>> + Send {
        let site = Site::caller();
        async move {
            let entered = self.enter_as_task(AsToe, None, site);
            Exclusive(expect_entry(entered.await))
        }
    }
}
