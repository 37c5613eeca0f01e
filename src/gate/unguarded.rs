//! A gate's calls with no guards and no panics, for bindings to other languages.
//!
//! An entry leaves its hold in the gate, and a release ends it. Where [`Gate`]'s own call would panic,
//! these give an [`Error`] and change nothing. So does a release when the gate shows that there is no
//! such hold.
//!
//! ```
//! use ticktacktoe::Gate;
//! use ticktacktoe::unguarded::{self, Error, Wait};
//!
//! let gate = Gate::new();
//! unguarded::toe(&gate, Wait::Forever)?;
//! assert_eq!(unguarded::exclusive(&gate, Wait::Forever), Err(Error::Deadlock));
//! // SAFETY: the gate has no guards.
//! unsafe {
//!     unguarded::release_toe(&gate)?;
//!     assert_eq!(unguarded::release_toe(&gate), Err(Error::NotHeld));
//! }
//! # Ok::<(), Error>(())
//! ```
//!
//! # Safety
//!
//! A gate does not know who holds a tick, an exclusive toe or a schedule. So if it has a hold of the
//! kind that an unsafe call here names, the caller must have one that no guard stands for, and that
//! nothing relies on after a release. The word also counts some ticks that are still asking, so the
//! same goes for a tick whenever another thread may be asking for one.
//!
//! The `diagnostics` feature counts these holds as unlisted. A forgotten guard's hold may be released
//! here too, and is then listed until the gate's next holder.

use super::{AsTick, AsToe, Entry, Gate, Kind};
use crate::ledger::Site;
use crate::owner::Owner;
use crate::refused::Refused;
use crate::waiter::Patience;
use crate::word::{OWNER, SCHEDULED, Word};
use core::fmt;
use core::time::Duration;

// The entries and their releases are always inlined. A binding's `Wait` is a constant, and a second call
// inside its own would cost an uncontended tick a quarter more.

/// How long an entry may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Not at all: a try.
    No,
    /// At most this long, on the monotonic clock.
    For(Duration),
    /// Until it is in.
    Forever,
}

impl Wait {
    #[inline]
    fn patience(self) -> Patience {
        match self {
            Self::No => Patience::None,
            Self::For(timeout) => Patience::For(timeout),
            Self::Forever => Patience::Forever,
        }
    }
}

/// Why a call changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Error {
    /// A call that does not wait would have had to.
    WouldBlock,
    /// The time ran out.
    TimedOut,
    /// It would pass [`Gate::MAX_TICKS`], [`Gate::MAX_DEPTH`] or [`Gate::MAX_OWNERS`].
    Limit,
    /// It would wait for this thread's own reentrant toe.
    Deadlock,
    /// The gate has no hold of the kind that the call needs.
    NotHeld,
    /// Another thread owns the reentrant toe.
    NotOwner,
}

impl Error {
    #[inline]
    fn of(refused: Refused) -> Self {
        match refused {
            Refused::WouldBlock => Self::WouldBlock,
            Refused::TimedOut => Self::TimedOut,
            // A `Gate` that users can reach is never retired.
            _ => Self::Limit,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WouldBlock => Refused::WouldBlock.fmt(f),
            Self::TimedOut => Refused::TimedOut.fmt(f),
            Self::Limit => f.write_str("the limit on ticks, depth or owners has been reached"),
            Self::Deadlock => f.write_str("the call would wait for this thread's own toe"),
            Self::NotHeld => f.write_str("the gate has no hold of that kind"),
            Self::NotOwner => f.write_str("another thread owns the toe"),
        }
    }
}

impl core::error::Error for Error {}

/// Leaves `entry` in the word, and takes it off the ledger, where no release could find it.
#[inline]
fn keep<K: Kind>(entry: Entry<&Gate, K>) {
    entry.detach().1.end();
}

#[inline]
fn require(is_held: bool) -> Result<(), Error> {
    is_held.then_some(()).ok_or(Error::NotHeld)
}

// The caller's hold came before its call, so even a Relaxed load shows it: these never refuse a
// correct release.
#[inline]
fn require_tick(gate: &Gate) -> Result<(), Error> {
    let word = gate.load();
    // Beside a toe that no thread owns, the count is all waiters'.
    require(word.ticks() > 0 && !is_exclusive(word))
}

#[inline]
fn require_exclusive(gate: &Gate) -> Result<(), Error> {
    require(is_exclusive(gate.load()))
}

#[inline]
fn is_exclusive(word: Word) -> bool {
    word.has_toe() && word.lacks(OWNER)
}

/// Takes a tick, as [`Gate::tick`] does.
///
/// # Errors
///
/// `WouldBlock` or `TimedOut` as `wait` says, and `Limit`.
#[inline(always)]
pub fn tick(gate: &Gate, wait: Wait) -> Result<(), Error> {
    let site = Site::caller();
    if wait != Wait::Forever {
        let entered = gate.tick_or_refusal(wait.patience(), site);
        return entered.map(keep).map_err(Error::of);
    }
    gate.tick_by_count(site).map_err(Error::of)
}

/// Takes a tick that passes waiting toes while ticks are held, as [`Gate::tick_passing`] does.
///
/// # Errors
///
/// `Limit`.
pub fn tick_passing(gate: &Gate) -> Result<(), Error> {
    let entered = gate.tick_or_refusal(Patience::Passing, Site::caller());
    entered.map(keep).map_err(Error::of)
}

/// Takes a toe that no thread owns, as [`Gate::exclusive`] does.
///
/// # Errors
///
/// `WouldBlock` or `TimedOut` as `wait` says, and `Deadlock` instead of waiting for itself.
#[inline(always)]
pub fn exclusive(gate: &Gate, wait: Wait) -> Result<(), Error> {
    #[cold]
    #[inline(never)]
    fn contended(gate: &Gate, wait: Wait) -> Result<(), Error> {
        if gate.has_own_toe() {
            return Err(Error::Deadlock);
        }
        let entered = gate.wait_to_enter(AsToe, wait.patience(), Site::caller());
        entered.map(keep).map_err(Error::of)
    }

    let at_once = match wait {
        Wait::Forever => gate.enter_if_idle(AsToe, Site::caller()),
        _ => gate.try_enter(AsToe, Site::caller()).ok(),
    };
    match at_once.map(keep) {
        Some(()) => Ok(()),
        None if wait == Wait::No => Err(Error::WouldBlock),
        None => contended(gate, wait),
    }
}

/// Takes one level of this thread's reentrant toe, as [`Gate::toe`] does.
///
/// # Errors
///
/// `WouldBlock` or `TimedOut` as `wait` says, and `Limit`.
#[inline(always)]
pub fn toe(gate: &Gate, wait: Wait) -> Result<(), Error> {
    #[cold]
    #[inline(never)]
    fn contended(gate: &Gate) -> Result<(), Refused> {
        let owner = Owner::new().ok_or(Refused::Full)?;
        gate.enter_contended(&owner)?;
        owner.suspend();
        Ok(())
    }

    let entered = match wait {
        Wait::Forever => {
            (gate.toe_at_once().map(Owner::suspend)).map_or_else(|| contended(gate), Ok)
        }
        _ => gate.level_within(wait.patience()).map(Owner::suspend),
    };
    entered.map_err(Error::of)
}

/// Holds back new ticks, as [`Gate::schedule_toe`] does.
///
/// # Errors
///
/// `WouldBlock` if a toe is scheduled already.
#[inline]
pub fn schedule_toe(gate: &Gate) -> Result<(), Error> {
    (gate.schedule(Site::caller()).map(keep)).ok_or(Error::WouldBlock)
}

/// Whether this thread owns the gate's reentrant toe. Only this thread can change that.
#[inline]
#[must_use]
pub fn owns_toe(gate: &Gate) -> bool {
    gate.has_own_toe()
}

/// Takes another tick beside the caller's. It never waits.
///
/// # Errors
///
/// `NotHeld` and `Limit`.
///
/// # Safety
///
/// If the gate has a tick, the caller has one.
#[inline]
pub unsafe fn clone_tick(gate: &Gate) -> Result<(), Error> {
    require_tick(gate)?;
    gate.adjust(Word::add_tick).map(drop).or(Err(Error::Limit))
}

/// Turns the gate's only tick into a toe that no thread owns, with no gap.
///
/// # Errors
///
/// `NotHeld`, and `WouldBlock` if there is another tick or any toe.
///
/// # Safety
///
/// See [the module's](self#safety).
#[inline]
pub unsafe fn try_upgrade(gate: &Gate) -> Result<(), Error> {
    require_tick(gate)?;
    gate.upgrade().then_some(()).ok_or(Error::WouldBlock)
}

/// Turns a toe that no thread owns into a tick, with no gap.
///
/// # Errors
///
/// `NotHeld`.
///
/// # Safety
///
/// See [the module's](self#safety).
#[inline]
pub unsafe fn downgrade(gate: &Gate) -> Result<(), Error> {
    require_exclusive(gate)?;
    gate.downgrade();
    Ok(())
}

/// Ends a tick, on any thread.
///
/// # Errors
///
/// `NotHeld`.
///
/// # Safety
///
/// See [the module's](self#safety).
#[inline(always)]
pub unsafe fn tack(gate: &Gate) -> Result<(), Error> {
    require_tick(gate)?;
    gate.step_out(AsTick.into());
    Ok(())
}

/// Ends a toe that no thread owns, on any thread.
///
/// # Errors
///
/// `NotHeld`, also when the toe is a reentrant one.
///
/// # Safety
///
/// See [the module's](self#safety).
#[inline(always)]
pub unsafe fn release_exclusive(gate: &Gate) -> Result<(), Error> {
    require_exclusive(gate)?;
    gate.step_out(AsToe.into());
    Ok(())
}

/// Ends one level of this thread's reentrant toe.
///
/// # Errors
///
/// `NotOwner` if it is another thread's, and otherwise `NotHeld`.
///
/// # Safety
///
/// See [the module's](self#safety).
#[inline(always)]
pub unsafe fn release_toe(gate: &Gate) -> Result<(), Error> {
    let word = gate.load();
    require(word.has(OWNER))?;
    // The level has a use of the id, which `toe` suspended or a forgotten guard left behind.
    let owner = Owner::resume_if(|id| word.is_owned_by(id)).ok_or(Error::NotOwner)?;
    gate.end_level(owner);
    Ok(())
}

/// Ends a schedule, on any thread.
///
/// # Errors
///
/// `NotHeld`.
///
/// # Safety
///
/// See [the module's](self#safety).
#[inline]
pub unsafe fn release_schedule(gate: &Gate) -> Result<(), Error> {
    require(gate.load().has(SCHEDULED))?;
    gate.unschedule();
    Ok(())
}
