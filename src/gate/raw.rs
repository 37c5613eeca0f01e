//! Every access to the word that enters or leaves without waiting.
//!
//! The word is written only by read-modify-writes, so a Relaxed one never breaks the chain from a
//! Release to a later Acquire. Loads are Relaxed unless they admit the caller: each is either a
//! hint that a compare-and-swap confirms, or a look at the owner and depth, which only the owner
//! changes.

use super::Gate;
use crate::ledger::{Record, Site};
use crate::mode::Mode;
use crate::refused::Refused;
use crate::sys::Ordering::{self, Acquire, Relaxed, Release};
use crate::word::{self, NO_OWNER, Standing, Step, Word};

/// What a call asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) mode: Mode,
    /// The id that a toe writes into the word.
    pub(crate) owner: u64,
}

impl From<Mode> for Request {
    /// A tick, or a toe that no thread owns.
    #[inline]
    fn from(mode: Mode) -> Self {
        let owner = NO_OWNER;
        Self { mode, owner }
    }
}

impl Gate {
    /// The gate's key in the queue.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    /// The word itself, by which the ledger knows the gate.
    #[cfg(feature = "diagnostics")]
    pub(crate) fn atomic(&self) -> &crate::sys::AtomicU64 {
        &self.word
    }

    /// Tells the ledger of a caller that has just entered.
    #[inline]
    pub(crate) fn record(&self, mode: Mode, site: Site) -> Record {
        Record::holder(&self.word, mode, site)
    }

    #[inline]
    pub(crate) fn load(&self) -> Word {
        Word(self.word.load(Relaxed))
    }

    /// Takes a step from `word`, or from whatever the word has become. Returns the word after the
    /// step, or the word that refused it.
    #[inline]
    pub(super) fn step_from(
        &self,
        mut word: Word,
        ordering: Ordering,
        transition: impl Fn(Word) -> Step,
    ) -> Result<Word, Word> {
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

    /// Takes a step that admits nobody, and so orders nothing.
    #[inline]
    pub(super) fn adjust(&self, transition: impl Fn(Word) -> Step) -> Result<Word, Word> {
        self.step_from(self.load(), Relaxed, transition)
    }

    /// Enters if the word allows it, or returns the word that does not.
    #[inline]
    pub(super) fn enter(&self, request: Request, standing: Standing) -> Result<(), Word> {
        let transition = |word: Word| match request.mode {
            Mode::Tick => word.enter_tick(standing),
            Mode::Toe => word.enter_toe(request.owner, standing),
        };
        // Acquire: pairs with the Release in `release`.
        self.step_from(self.load(), Acquire, transition).map(drop)
    }

    /// Enters as a newcomer, or says why not.
    #[inline]
    pub(crate) fn try_enter(&self, request: Request) -> Result<(), Refused> {
        let entered = self.enter(request, Standing::Newcomer);
        entered.map_err(|word| refusal(word, request.mode))
    }

    /// Counts a tick in before looking, and returns the word as it was.
    #[inline]
    pub(super) fn count_tick_in(&self) -> Word {
        // Acquire: pairs with the Release in `release`.
        Word(self.word.fetch_add(word::TICK, Acquire))
    }

    /// Takes a toe on an idle gate, without looking first.
    #[inline]
    pub(super) fn enter_idle(&self, owner: u64) -> bool {
        // Acquire: pairs with the Release in `release`.
        let swapped = self
            .word
            .compare_exchange(0, word::toe_bits(owner), Acquire, Relaxed);
        swapped.is_ok()
    }

    /// One more tick for a caller that holds one or owns the toe, and so has its ordering already.
    #[inline]
    pub(crate) fn add_tick(&self) -> Result<(), Refused> {
        self.adjust(Word::add_tick).map(drop).or(Err(Refused::Full))
    }

    /// Turns the sole tick into a toe that no thread owns.
    #[inline]
    pub(super) fn upgrade(&self) -> bool {
        // Acquire: pairs with the Release of the other ticks' tacks.
        self.step_from(self.load(), Acquire, Word::upgrade).is_ok()
    }

    /// Subtracts `bits`, and wakes waiters if `must_wake` says so of the word that is left.
    ///
    /// Once the subtraction is done the next holder may free the gate, so the rest works from the
    /// address and a copy of the word.
    #[inline]
    fn release(&self, bits: u64, must_wake: impl FnOnce(Word) -> bool) {
        #[cfg(feature = "std")]
        let address = self.address();
        // Release: pairs with the Acquire of every way in.
        let left = Word(self.word.fetch_sub(bits, Release)).release(bits);
        if must_wake(left) {
            #[cfg(feature = "std")]
            wake(address, left);
        }
    }

    /// # Safety
    ///
    /// The caller gives up a count of its own in the ticks field.
    #[inline]
    pub(crate) unsafe fn release_tick(&self) {
        self.release(word::TICK, Word::tack_must_wake);
    }

    /// # Safety
    ///
    /// The caller gives up the last guard of a toe that was taken with `owner`.
    #[inline]
    pub(crate) unsafe fn release_toe(&self, owner: u64) {
        self.release(word::toe_bits(owner), has_sleepers);
    }

    /// # Safety
    ///
    /// The caller gives up a tick, or a toe that no thread owns, as `mode` says.
    #[cfg(feature = "relocatable")]
    #[inline]
    pub(crate) unsafe fn release_unowned(&self, mode: Mode) {
        // SAFETY: the caller's promise.
        unsafe {
            match mode {
                Mode::Tick => self.release_tick(),
                Mode::Toe => self.release_toe(NO_OWNER),
            }
        }
    }

    /// # Safety
    ///
    /// The caller gives up a toe that no thread owns. It holds a tick from then on.
    #[inline]
    pub(crate) unsafe fn downgrade(&self) {
        self.release(word::DOWNGRADE, has_sleepers);
    }

    /// Gives `None` if a toe is scheduled already, or the gate is retired.
    #[inline]
    pub(crate) fn schedule(&self, site: Site) -> Option<Record> {
        self.adjust(Word::schedule).ok()?;
        Some(Record::schedule(&self.word, site))
    }

    /// # Safety
    ///
    /// The caller gives up the schedule that it set.
    #[inline]
    pub(crate) unsafe fn unschedule(&self, record: Record) {
        record.end();
        self.release(word::SCHEDULED, has_sleepers);
    }

    /// Refuses every acquisition from now on, and wakes all who wait.
    #[cfg(feature = "relocatable")]
    pub(crate) fn retire(&self) {
        // Relaxed: it admits nobody.
        let word = Word(self.word.fetch_or(word::RETIRED, Relaxed)).set(word::RETIRED);
        if has_sleepers(word) {
            wake(self.address(), word);
        }
    }
}

/// Why `word` refused a request in `mode`.
#[inline]
pub(super) fn refusal(word: Word, mode: Mode) -> Refused {
    if word.has(word::RETIRED) {
        Refused::Retired
    } else if mode == Mode::Tick && word.is_full() {
        Refused::Full
    } else {
        Refused::WouldBlock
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
    crate::wait::queue::Queue::lock(address).wake(word);
}
