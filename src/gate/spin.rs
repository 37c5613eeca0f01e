//! A thread's wait, from its first refusal until it enters or goes to the queue.

use super::raw::{Request, refusal};
use super::{Gate, Patience};
#[cfg(feature = "std")]
use crate::ledger::{Site, Waiting};
use crate::mode::Mode;
use crate::refused::Refused;
use crate::sys::Ordering::{Acquire, Relaxed};
#[cfg(feature = "std")]
use crate::wait::Alarm;
use crate::wait::Backoff;
use crate::word::{Standing, Word};

/// Without `std` there are no sets, and so no alarms.
#[cfg(not(feature = "std"))]
type Alarm = core::convert::Infallible;

/// What a spinning thread has written into the word to be served next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Foothold {
    None,
    /// A tick's count, left in behind the toe that is held.
    Count,
    /// A toe's claim, which holds back new ticks.
    Claim,
}

impl Foothold {
    fn standing(self) -> Standing {
        match self {
            Self::Claim => Standing::Claimant,
            Self::None | Self::Count => Standing::Newcomer,
        }
    }
}

impl Gate {
    /// Enters, not reentrantly. A call that is prepared to wait fails with `WouldBlock` only if
    /// this thread owns the toe, which it would wait for in vain.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) fn acquire(&self, request: Request, patience: Patience) -> Result<(), Refused> {
        match self.try_enter(request) {
            Err(Refused::WouldBlock) if !matches!(patience, Patience::None) => {
                self.acquire_contended(request, patience, None)
            }
            settled => settled,
        }
    }

    /// The rest of `acquire`, after a refusal. If `alarm` rings, it gives up with `Retired`.
    #[cold]
    #[inline(never)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) fn acquire_contended(
        &self,
        request: Request,
        patience: Patience,
        alarm: Option<&Alarm>,
    ) -> Result<(), Refused> {
        if is_own_toe(self.load()) {
            return Err(Refused::WouldBlock);
        }
        let patience = patience.start();
        if patience.has_run_out() {
            return Err(Refused::TimedOut);
        }
        self.wait(request, Foothold::None, patience, alarm)
    }

    /// The rest of a blocking tick, which counted itself into `before` and was not admitted.
    #[cold]
    #[inline(never)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) fn tick_contended(&self, before: Word) -> Result<(), Refused> {
        if is_own_toe(before) && !before.is_full() {
            return Ok(());
        }
        if before.lets_tick_stay() {
            return self.wait(Mode::Tick.into(), Foothold::Count, Patience::Forever, None);
        }
        // SAFETY: the count is this call's own. A toe may have gone to sleep over it, so it is
        // taken back like any tick.
        unsafe { self.release_tick() };
        match refusal(before, Mode::Tick) {
            Refused::WouldBlock => {
                self.wait(Mode::Tick.into(), Foothold::None, Patience::Forever, None)
            }
            refused => Err(refused),
        }
    }

    #[cfg(feature = "std")]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn wait(
        &self,
        request: Request,
        mut foothold: Foothold,
        patience: Patience,
        alarm: Option<&Alarm>,
    ) -> Result<(), Refused> {
        let _waiting = Waiting::thread(&self.word, request.mode, Site::caller());
        if request.mode == Mode::Tick || !needs_a_visit(self.load()) {
            let outcome = self.spin(request, &mut foothold, patience);
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
        super::waiter::park(self, request, foothold.standing(), patience, alarm)
    }

    /// With nowhere to sleep, a waiter spins on, and a toe keeps its claim.
    #[cfg(not(feature = "std"))]
    fn wait(
        &self,
        request: Request,
        mut foothold: Foothold,
        patience: Patience,
        _: Option<&Alarm>,
    ) -> Result<(), Refused> {
        loop {
            if let Some(outcome) = self.spin(request, &mut foothold, patience) {
                return outcome;
            }
        }
    }

    /// Spins until the call is settled, or gives `None` when it is time to queue, with at most a
    /// claim left in the word.
    ///
    /// A thread with a foothold is next, and the gate stands idle until it notices. So it looks
    /// often and never yields. One without backs off, and then yields: a holder that outlasts the
    /// spin has often been preempted, and sleepers behind it would then enter one wake-up at a time.
    fn spin(
        &self,
        request: Request,
        foothold: &mut Foothold,
        patience: Patience,
    ) -> Option<Result<(), Refused>> {
        #[cfg(feature = "timings")]
        let _stage = crate::timings::stage(crate::timings::SPIN);
        let (mut backoff, mut last, mut next_in) =
            (Backoff::new(), Backoff::new(), Backoff::steady());
        let mut may_take_foothold = true;
        loop {
            if let Some(outcome) = self.attempt(request, foothold, may_take_foothold) {
                return Some(outcome);
            }
            let has_waited = match foothold {
                // A yield can cost a whole time slice, which a deadline cannot spare. After one
                // that did, a last spin still saves most calls from sleeping.
                Foothold::None if matches!(patience, Patience::Forever) => {
                    backoff.snooze() || last.spin()
                }
                Foothold::None => backoff.spin(),
                Foothold::Count | Foothold::Claim => next_in.spin(),
            };
            if has_waited && !patience.has_run_out() {
                continue;
            }
            if *foothold != Foothold::Count {
                return None;
            }
            // SAFETY: the count is this call's own. Left in, it would make the next toe wait for
            // this thread to run again.
            unsafe { self.release_tick() };
            (*foothold, may_take_foothold) = (Foothold::None, false);
        }
    }

    /// One look at the word: the call is settled, or takes a foothold if it can.
    fn attempt(
        &self,
        request: Request,
        foothold: &mut Foothold,
        may_take_foothold: bool,
    ) -> Option<Result<(), Refused>> {
        if *foothold == Foothold::Count {
            // Acquire: pairs with the Release that ended the toe.
            return (!Word(self.word.load(Acquire)).has_toe()).then_some(Ok(()));
        }
        let Err(word) = self.enter(request, foothold.standing()) else {
            return Some(Ok(()));
        };
        // A claimant that is refused goes on to the queue, where its claim is cleared.
        if *foothold == Foothold::None {
            match refusal(word, request.mode) {
                Refused::WouldBlock if !may_take_foothold => {}
                Refused::WouldBlock => *foothold = self.take_foothold(word, request.mode),
                refused => return Some(Err(refused)),
            }
        }
        None
    }

    fn take_foothold(&self, word: Word, mode: Mode) -> Foothold {
        // Relaxed: neither step admits the caller.
        let taken = match mode {
            Mode::Tick => self
                .step_from(word, Relaxed, Word::stay_behind_toe)
                .and(Ok(Foothold::Count)),
            Mode::Toe => self
                .step_from(word, Relaxed, Word::claim)
                .and(Ok(Foothold::Claim)),
        };
        taken.unwrap_or(Foothold::None)
    }
}

/// Whether a toe should enter by way of the queue, although the gate is free.
///
/// A release cannot clear `PARKED` for the ticks that it has woken, and until one of them runs, which
/// can take milliseconds, every release would take the queue lock. A visit clears the flag.
#[cfg(feature = "std")]
pub(super) fn needs_a_visit(word: Word) -> bool {
    use crate::word::{PARKED, SCHEDULED, TOE_QUEUED};
    word.is_free() && word.has(PARKED) && word.lacks(TOE_QUEUED | SCHEDULED)
}

/// Whether `word` shows a toe that this thread owns.
#[inline]
#[cfg_attr(not(feature = "std"), allow(unused_variables))]
pub(super) fn is_own_toe(word: Word) -> bool {
    // The thread-local is left alone unless it must be read: where the platform has no native ones,
    // a thread's first use of it allocates.
    #[cfg(feature = "std")]
    if word.has(crate::word::OWNER) {
        return word.is_owned_by(crate::owner::current());
    }
    false
}
