//! [`Relocatable`]: a buffer's gate, and where the buffer is.

mod guards;
mod hold;
mod member;
mod place;
mod retirement;

pub use guards::{InUse, Moving, ScheduledMove};

use crate::gate::{Gate, Patience, State};
use crate::ledger::{Record, Site};
use crate::mode::Mode;
use crate::refused::Refused;
use core::fmt;
use core::panic::{RefUnwindSafe, UnwindSafe};
use place::Place;
use retirement::{CleanUp, Retirement};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A buffer's gate and its place, such as an offset and a length. A clone is another handle to the
/// same buffer.
///
/// Its guards own a handle, so they are `Send + 'static`, and they deref to the place. It waits
/// like a [`Gate`], is never reentrant, and may allocate.
///
/// ```
/// use ticktacktoe::Relocatable;
///
/// let buffer = Relocatable::new(4096_u64);
///
/// let in_use = buffer.tick()?;
/// std::thread::spawn(move || assert_eq!(*in_use, 4096)); // the kernel; the drop is the tack
///
/// let mut moving = buffer.relocate()?; // waits for the tack
/// let old = moving.commit(0);
/// assert_eq!((old, buffer.peek()), (4096, Some((0, 1))));
/// # Ok::<(), ticktacktoe::Refused>(())
/// ```
///
/// # Errors
///
/// Every acquisition fails with [`Refused::Retired`] once the buffer is retired, and a tick with
/// [`Refused::Full`] past [`Gate::MAX_TICKS`]. Try calls add [`Refused::WouldBlock`], and calls
/// with a deadline [`Refused::TimedOut`].
pub struct Relocatable<T>(Arc<Shared<T>>);

struct Shared<T> {
    gate: Gate,
    retirement: Retirement<T>,
    place: Place<T>,
}

// A panic cannot leave the place half written, and there is no poisoning.
impl<T> RefUnwindSafe for Shared<T> {}
impl<T> UnwindSafe for Shared<T> {}

impl<T> Shared<T> {
    /// Finishes an acquisition that the gate has settled. On `Ok` the caller owes a guard.
    fn admit(&self, mode: Mode, entered: Result<(), Refused>) -> Result<(), Refused> {
        match entered {
            Ok(()) => self.retirement.admit().inspect_err(|_| {
                // SAFETY: the call entered in this mode, and makes no guard.
                unsafe { self.gate.release_unowned(mode) }
            }),
            // The gate hears of a retirement a moment after `peek` does.
            Err(_) if self.retirement.is_retired() => Err(Refused::Retired),
            refused => refused,
        }
    }

    /// # Safety
    ///
    /// The caller gives up a guard in `mode`.
    unsafe fn leave(&self, mode: Mode, record: Record) {
        record.end();
        // The guard is counted out first, so whoever finds the gate free finds no guard either.
        let clean_up = self.retirement.remove_guard();
        // SAFETY: the caller's promise.
        unsafe { self.gate.release_unowned(mode) };
        self.run(clean_up);
    }

    /// Runs a clean-up that the retirement has given out.
    fn run(&self, clean_up: Option<CleanUp<T>>) {
        if let Some(clean_up) = clean_up {
            // SAFETY: it is given out after the last guard, and no more are admitted.
            clean_up(unsafe { self.place.get() });
        }
    }
}

impl<T: Copy + Send + Sync + 'static> Relocatable<T> {
    /// An idle buffer at `place`, in generation 0.
    #[must_use]
    pub fn new(place: T) -> Self {
        Self(Arc::new(Shared {
            gate: Gate::new(),
            retirement: Retirement::new(),
            place: Place::new(place),
        }))
    }

    /// Keeps the buffer in place, waiting while a move is under way, waits or is scheduled.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tick(&self) -> Result<InUse<T>, Refused> {
        self.tick_within(Patience::Forever)
    }

    /// [`tick`](Self::tick), without waiting.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_tick(&self) -> Result<InUse<T>, Refused> {
        self.tick_within(Patience::None)
    }

    /// [`tick`](Self::tick), waiting at most `timeout`.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_tick_for(&self, timeout: Duration) -> Result<InUse<T>, Refused> {
        self.tick_within(Patience::For(timeout))
    }

    /// [`tick`](Self::tick), waiting until `deadline` at the latest.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_tick_until(&self, deadline: Instant) -> Result<InUse<T>, Refused> {
        self.tick_within(Patience::Until(deadline))
    }

    /// [`tick`](Self::tick) as a future that owns a handle. See [`Gate::tick_async`].
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tick_async(&self) -> impl Future<Output = Result<InUse<T>, Refused>> + Send + use<T> {
        let (shared, site) = (Arc::clone(&self.0), Site::caller());
        async move {
            let entered = shared.gate.acquire_async(Mode::Tick, site).await;
            shared.admit(Mode::Tick, entered)?;
            // SAFETY: the call has been admitted.
            Ok(unsafe { InUse::new(shared, site) })
        }
    }

    /// Takes the buffer in order to move it, waiting for every holder to leave.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn relocate(&self) -> Result<Moving<T>, Refused> {
        self.relocate_within(Patience::Forever)
    }

    /// [`relocate`](Self::relocate), without waiting.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_relocate(&self) -> Result<Moving<T>, Refused> {
        self.relocate_within(Patience::None)
    }

    /// [`relocate`](Self::relocate), waiting at most `timeout`.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_relocate_for(&self, timeout: Duration) -> Result<Moving<T>, Refused> {
        self.relocate_within(Patience::For(timeout))
    }

    /// [`relocate`](Self::relocate), waiting until `deadline` at the latest.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_relocate_until(&self, deadline: Instant) -> Result<Moving<T>, Refused> {
        self.relocate_within(Patience::Until(deadline))
    }

    /// [`relocate`](Self::relocate) as a future that owns a handle. See [`Gate::exclusive_async`].
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn relocate_async(
        &self,
    ) -> impl Future<Output = Result<Moving<T>, Refused>> + Send + use<T> {
        let (shared, site) = (Arc::clone(&self.0), Site::caller());
        async move {
            let entered = shared.gate.acquire_async(Mode::Toe, site).await;
            shared.admit(Mode::Toe, entered)?;
            // SAFETY: the call has been admitted.
            Ok(unsafe { Moving::new(shared, site) })
        }
    }

    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn tick_within(&self, patience: Patience) -> Result<InUse<T>, Refused> {
        self.acquire(Mode::Tick, patience)?;
        // SAFETY: the call has been admitted.
        Ok(unsafe { InUse::new(Arc::clone(&self.0), Site::caller()) })
    }

    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn relocate_within(&self, patience: Patience) -> Result<Moving<T>, Refused> {
        self.acquire(Mode::Toe, patience)?;
        // SAFETY: the call has been admitted.
        Ok(unsafe { Moving::new(Arc::clone(&self.0), Site::caller()) })
    }

    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn acquire(&self, mode: Mode, patience: Patience) -> Result<(), Refused> {
        self.0
            .admit(mode, self.0.gate.acquire(mode.into(), patience))
    }

    /// The last committed place and the number of commits, or `None` once retired.
    ///
    /// It never waits, even in the middle of a move, and does not keep the buffer in place: plan
    /// with it, then check under a guard. It pins crossbeam's epoch, which may allocate and run
    /// other crates' deferred work.
    #[must_use]
    pub fn peek(&self) -> Option<(T, u64)> {
        // In this order, a place that is committed after the retirement is not shown.
        Some(self.0.place.peek()).filter(|_| !self.0.retirement.is_retired())
    }

    /// Frees the buffer without waiting for its holders. The caller may be one of them.
    ///
    /// From now on every acquisition fails with [`Refused::Retired`], and waiters wake with it.
    /// Guards that exist may still be cloned, committed and downgraded. `clean_up` gets the last
    /// committed place exactly once: in this call if there is no guard, and otherwise in the drop
    /// of the last one, on its thread. A panic in it unwinds from there.
    ///
    /// That drop may be inside a driver's callback, where CUDA for one allows no call of its own.
    /// So send the place to a queue, and free it from there:
    ///
    /// ```
    /// use ticktacktoe::{Refused, Relocatable};
    ///
    /// let (freed, to_free) = std::sync::mpsc::channel();
    /// let buffer = Relocatable::new(4096_u64);
    /// let in_use = buffer.tick()?;
    ///
    /// buffer.retire(move |place| freed.send(place).unwrap())?;
    /// assert_eq!(buffer.tick().unwrap_err(), Refused::Retired);
    /// assert!(to_free.try_recv().is_err(), "the device still uses it");
    ///
    /// in_use.tack(); // the device's callback
    /// assert_eq!(to_free.try_recv(), Ok(4096));
    /// # Ok::<(), Refused>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Refused::Retired`] if it is retired already. `clean_up` is then dropped without a call.
    pub fn retire(&self, clean_up: impl FnOnce(T) + Send + 'static) -> Result<(), Refused> {
        let due = self
            .0
            .retirement
            .retire(Box::new(|place| clean_up(*place)))?;
        self.0.gate.retire();
        self.0.run(due);
        Ok(())
    }

    /// Holds back new ticks until the guard is dropped, like [`Gate::schedule_toe`]. Gives `None`
    /// if a move is scheduled already, or the buffer is retired.
    #[must_use]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn schedule_toe(&self) -> Option<ScheduledMove<T>> {
        if self.is_retired() {
            return None;
        }
        let record = self.0.gate.schedule(Site::caller())?;
        // SAFETY: the schedule has just been set.
        Some(unsafe { ScheduledMove::new(Arc::clone(&self.0), record) })
    }
}

impl<T> Relocatable<T> {
    #[cfg(feature = "diagnostics")]
    pub(crate) fn as_gate(&self) -> &Gate {
        &self.0.gate
    }

    /// See [`Gate::state`].
    #[must_use]
    pub fn state(&self) -> State {
        self.0.gate.state()
    }

    /// See [`Gate::ticks`].
    #[must_use]
    pub fn ticks(&self) -> usize {
        self.0.gate.ticks()
    }

    /// See [`Gate::waiting_ticks`].
    #[must_use]
    pub fn waiting_ticks(&self) -> usize {
        self.0.gate.waiting_ticks()
    }

    /// Whether nobody holds the buffer, and it is not retired.
    #[must_use]
    pub fn is_toe_available(&self) -> bool {
        self.0.gate.is_toe_available() && !self.is_retired()
    }

    /// Whether [`retire`](Self::retire) has been called.
    #[must_use]
    pub fn is_retired(&self) -> bool {
        self.0.retirement.is_retired()
    }
}

impl<T> Clone for Relocatable<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Shows the place and the decoded word. It never waits.
impl<T: Copy + Send + Sync + fmt::Debug + 'static> fmt::Debug for Relocatable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (place, generation) = self.0.place.peek();
        f.debug_struct("Relocatable")
            .field("place", &place)
            .field("generation", &generation)
            .field("gate", &self.0.gate)
            .finish()
    }
}
