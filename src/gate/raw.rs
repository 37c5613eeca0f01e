//! Every access to the word that enters or leaves without waiting.
//!
//! The word is written only by read-modify-writes, so a Relaxed one never breaks the chain from a
//! Release to a later Acquire. Loads are Relaxed unless they admit the caller: each is either a
//! hint that a compare-and-swap confirms, or a look at the owner and depth, which only the owner
//! changes.
//!
//! The calls that enter or leave are private to `gate`, and the rest of the crate sees only the
//! [`Entry`](super::Entry) that stands for them.

use super::Gate;
use crate::mode::Mode;
use crate::refused::Refused;
use crate::sys::Ordering::{self, Acquire, Relaxed, Release};
use crate::sys::from_here;
use crate::word::{self, NO_OWNER, Stage, Step, Word};

/// What a call asks for, as the bits that it adds to the word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(u64);

impl Request {
    #[inline]
    pub(super) fn tagged(mode: Mode, tag: u64) -> Self {
        Self(match mode {
            Mode::Tick => word::tick_bits(tag),
            Mode::Toe => word::toe_bits(tag),
        })
    }

    #[inline]
    pub(crate) fn mode(self) -> Mode {
        if Word(self.0).has_toe() {
            Mode::Toe
        } else {
            Mode::Tick
        }
    }

    #[inline]
    pub(super) fn tag(self) -> u64 {
        self.0 & word::OWNER
    }

    /// Why `word` refused it.
    #[inline]
    pub(super) fn refusal(self, word: Word) -> Refused {
        if word.has(word::RETIRED) {
            Refused::Retired
        } else if self.mode() == Mode::Tick && (word.is_full() || !word.has_room_for(self.tag())) {
            Refused::Full
        } else {
            Refused::WouldBlock
        }
    }
}

impl From<Mode> for Request {
    /// A tick, or a toe that no thread owns.
    #[inline]
    fn from(mode: Mode) -> Self {
        Self::tagged(mode, NO_OWNER)
    }
}

impl Gate {
    /// The gate's key in the queue.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    /// Where the gate comes in the order in which sets enter: by address, except in a user's model.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn rank(&self) -> usize {
        crate::sys::rank(&self.word)
    }

    /// The word itself, by which the ledger knows the gate.
    #[cfg(feature = "diagnostics")]
    pub(crate) fn atomic(&self) -> &crate::sys::AtomicU64 {
        &self.word
    }

    #[inline]
    pub(crate) fn load(&self) -> Word {
        Word(self.word.load(Relaxed))
    }

    /// The word, for a caller that goes on to rely on the releases that it shows.
    #[inline]
    pub(crate) fn load_after_releases(&self) -> Word {
        // Acquire: pairs with the Release in `release`.
        Word(self.word.load(Acquire))
    }

    /// Takes a step from the word as it is. Returns the word after the step, or the word that
    /// refused it.
    #[inline]
    pub(super) fn step(
        &self,
        ordering: Ordering,
        transition: impl Fn(Word) -> Step,
    ) -> Result<Word, Word> {
        let mut word = self.load();
        loop {
            let Step { allowed, next } = transition(word);
            if !allowed {
                return Err(word);
            }
            match self
                .word
                .compare_exchange_weak(word.0, next.0, ordering, Relaxed)
            {
                Ok(_) => return Ok(next),
                Err(current) => word = Word(current),
            }
        }
    }

    /// Takes a step that admits nobody new, and so orders nothing.
    #[inline]
    pub(super) fn adjust(&self, transition: impl Fn(Word) -> Step) -> Result<Word, Word> {
        self.step(Relaxed, transition)
    }

    /// Enters if the word allows it, or says why not.
    #[inline]
    pub(super) fn step_in(&self, request: Request, stage: Stage) -> Result<(), Refused> {
        let transition = |word: Word| match request.mode() {
            Mode::Tick => word.enter_tick(request.tag(), stage),
            Mode::Toe => word.enter_toe(request.tag(), stage),
        };
        let start = from_here();
        // Acquire: pairs with the Release in `release`.
        let entered = self.step(Acquire, transition);
        start.keep_only(entered.map(drop).map_err(|word| request.refusal(word)))
    }

    /// Enters if `request` is a tick and other ticks are held, and gives the word that it made.
    ///
    /// The caller must then wake the queue, if anybody sleeps. The count that it took for a holder may
    /// have been a call's that backs out, and then other passing ticks sleep on a gate that was free.
    pub(super) fn pass_toes(&self, request: Request) -> Option<Word> {
        let pass = |word: Word| word.pass_toes(request.tag());
        // Acquire: pairs with the Release in `release`.
        (request.mode() == Mode::Tick).then(|| self.step(Acquire, pass).ok())?
    }

    /// Whether a try in `mode` would get in now.
    #[cfg(feature = "table")]
    #[inline]
    pub(crate) fn would_admit(&self, mode: Mode) -> bool {
        match mode {
            Mode::Tick => self.load().admits_new_tick(),
            Mode::Toe => self.load().enter_toe(NO_OWNER, Stage::Arriving).allowed,
        }
    }

    /// Counts a tick in before looking, and returns the word as it was.
    #[inline]
    pub(super) fn count_tick_in(&self) -> Word {
        // Acquire: pairs with the Release in `release`.
        Word(self.word.fetch_add(word::TICK, Acquire))
    }

    /// Enters an idle gate, without looking first.
    #[inline]
    pub(super) fn enter_idle(&self, request: Request) -> bool {
        let start = from_here();
        // Acquire: pairs with the Release in `release`.
        let swapped = self.word.compare_exchange(0, request.0, Acquire, Relaxed);
        start.keep_only(swapped.is_ok())
    }

    /// Turns the sole tick into a toe that no thread owns.
    #[inline]
    pub(super) fn upgrade(&self) -> bool {
        // Acquire: pairs with the Release of the other ticks' tacks.
        self.step(Acquire, Word::upgrade).is_ok()
    }

    /// Subtracts `bits`, wakes waiters if `must_wake` says so of the word that is left, and returns
    /// that word.
    ///
    /// Once the subtraction is done the next holder may free the gate, so the rest works from the
    /// address and a copy of the word.
    #[inline]
    fn release(&self, bits: u64, must_wake: impl FnOnce(Word) -> bool) -> Word {
        #[cfg(feature = "std")]
        let address = self.address();
        // Release: pairs with the Acquire of every way in.
        let left = Word(self.word.fetch_sub(bits, Release)).release(bits);
        if must_wake(left) {
            #[cfg(feature = "std")]
            wake(address, left);
        }
        left
    }

    /// Takes out what `request` put in.
    #[inline]
    pub(super) fn step_out(&self, request: Request) -> Word {
        self.release(request.0, |left| match request.mode() {
            Mode::Tick => left.tack_must_wake(),
            Mode::Toe => has_sleepers(left),
        })
    }

    /// Turns a toe that no thread owns into a tick.
    #[inline]
    pub(super) fn downgrade(&self) {
        let start = from_here();
        self.release(word::DOWNGRADE, has_sleepers);
        start.keep_only(());
    }

    #[inline]
    pub(super) fn unschedule(&self) -> Word {
        self.release(word::SCHEDULED, has_sleepers)
    }

    /// Wakes the sleepers whom `word` would let in, after a step that is no release has left it.
    pub(crate) fn wake_sleepers(&self, word: Word) {
        if has_sleepers(word) {
            #[cfg(feature = "std")]
            wake(self.address(), word);
        }
    }
}

#[inline]
fn has_sleepers(word: Word) -> bool {
    word.has(word::PARKED)
}

#[cfg(feature = "std")]
#[cold]
#[inline(never)]
fn wake(address: usize, word: Word) {
    crate::queue::Queue::lock(address).after_release(word);
}
