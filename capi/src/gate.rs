//! `Gate`, by way of its unguarded calls.

use crate::arguments::{at_most, output, shared};
use crate::status::{status_of, ttt_status};
use crate::tsan::{self, Holds, hidden};
use ticktacktoe::unguarded::{self, Error, Wait};
use ticktacktoe::{Gate, Mode, State};

/// The most ticks that one gate holds at once.
pub const TTT_MAX_TICKS: usize = 4_194_304;
/// The most levels of one reentrant toe.
pub const TTT_MAX_DEPTH: usize = 1023;
/// The most live threads that have ever taken a reentrant toe or a lease.
pub const TTT_MAX_OWNERS: usize = 1_048_575;

/// A buffer's gate, in 8 bytes. All-zero is idle, and there is nothing to destroy. It may be moved or
/// freed whenever nobody holds it or waits for it, even by a holder that has just released it.
#[repr(C, align(8))]
#[derive(Debug)]
pub struct ttt_gate {
    /// Only the library reads or writes it.
    opaque: u64,
}

const _: () = {
    assert!(size_of::<ttt_gate>() == size_of::<Gate>());
    assert!(align_of::<ttt_gate>() == align_of::<Gate>());
    assert!(TTT_MAX_TICKS == Gate::MAX_TICKS);
    assert!(TTT_MAX_DEPTH == Gate::MAX_DEPTH);
    assert!(TTT_MAX_OWNERS == Gate::MAX_OWNERS);
};

/// Who holds a gate.
#[repr(C)]
#[derive(Debug)]
pub enum ttt_state {
    /// Nobody.
    TTT_STATE_TACK = 0,
    /// One or more ticks.
    TTT_STATE_TICK = 1,
    /// An exclusive or a reentrant toe.
    TTT_STATE_TOE = 2,
}

type Call = unsafe fn(&Gate) -> Result<(), Error>;

/// Makes an entry in `mode`.
///
/// # Safety
///
/// For these five functions, the header's contract.
#[inline(always)]
unsafe fn enter(
    gate: *mut ttt_gate,
    mode: Mode,
    entry: impl FnOnce(&Gate) -> Result<(), Error> + Copy,
) -> ttt_status {
    let announced = move |held: &Gate| entry(held).map(|()| Holds::of(held).entered(mode));
    // SAFETY: the caller's promise.
    unsafe { either(gate, entry, announced) }
}

/// Ends a hold in `mode`.
#[inline(always)]
unsafe fn leave(gate: *mut ttt_gate, mode: Mode, release: Call) -> ttt_status {
    // SAFETY: the caller's promise.
    let release = move |held: &Gate| unsafe { release(held) };
    let announced = move |held: &Gate| {
        Holds::of(held).leaving(mode);
        release(held)
    };
    // SAFETY: the caller's promise.
    unsafe { either(gate, release, announced) }
}

/// Runs `plain`, or `announced` under ThreadSanitizer. All that is unusual is one jump away, so that the
/// usual path saves no registers.
#[inline(always)]
unsafe fn either(
    gate: *mut ttt_gate,
    plain: impl FnOnce(&Gate) -> Result<(), Error>,
    announced: impl FnOnce(&Gate) -> Result<(), Error>,
) -> ttt_status {
    #[cold]
    #[inline(never)]
    unsafe fn unusual(
        gate: *mut ttt_gate,
        announced: impl FnOnce(&Gate) -> Result<(), Error>,
    ) -> ttt_status {
        // SAFETY: the caller's promise.
        hidden(|| status_of(|| Ok(announced(unsafe { shared(gate.cast()) }?)?)))
    }

    if tsan::is_on() || gate.is_null() || !gate.is_aligned() {
        // SAFETY: the caller's promise.
        return unsafe { unusual(gate, announced) };
    }
    // SAFETY: the caller's promise.
    status_of(|| Ok(plain(unsafe { &*gate.cast() })?))
}

/// Makes a call that orders nothing.
#[inline(always)]
unsafe fn adjust(gate: *mut ttt_gate, call: Call) -> ttt_status {
    // SAFETY: the caller's promise.
    hidden(|| status_of(|| Ok(unsafe { call(shared(gate.cast())?) }?)))
}

#[inline(always)]
unsafe fn query<T>(
    gate: *const ttt_gate,
    answer: *mut T,
    ask: impl FnOnce(&Gate) -> T,
) -> ttt_status {
    status_of(|| {
        // SAFETY: the caller's promise.
        let (gate, answer) = unsafe { (shared(gate.cast())?, output(answer)?) };
        answer.write(hidden(|| ask(gate)));
        Ok(())
    })
}

/// Takes a tick, which keeps the buffer in place. It waits while a toe is held, waits or is
/// scheduled, so a tick's holder that needs another calls `ttt_clone_tick`. The reentrant toe's
/// owner never waits.
///
/// `TTT_LIMIT` past `TTT_MAX_TICKS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_tick(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe {
        enter(gate, Mode::Tick, |gate| {
            unguarded::tick(gate, Wait::Forever)
        })
    }
}

/// `ttt_tick`, or `TTT_BUSY` if that would wait. It is lock-free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_try_tick(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { enter(gate, Mode::Tick, |gate| unguarded::tick(gate, Wait::No)) }
}

/// `ttt_tick`, or `TTT_TIMED_OUT` once it has waited for `nanoseconds`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_tick_for(gate: *mut ttt_gate, nanoseconds: u64) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe {
        enter(gate, Mode::Tick, |gate| {
            unguarded::tick(gate, at_most(nanoseconds))
        })
    }
}

/// `ttt_tick`, but it passes waiting and scheduled toes while other ticks are held. Use it where a
/// tick that is held cannot end until this one has been taken, as when a stream holds one and waits for
/// an event that this launch records. Ticks that keep overlapping in this way starve a toe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_tick_passing(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { enter(gate, Mode::Tick, unguarded::tick_passing) }
}

/// Ends a tick, on any thread.
///
/// `TTT_NOT_HELD` if the gate has no tick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_tack(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { leave(gate, Mode::Tick, unguarded::tack) }
}

/// Takes another tick beside the caller's. It never waits, even behind a waiting toe.
///
/// `TTT_NOT_HELD` if the gate has no tick, and `TTT_LIMIT` past `TTT_MAX_TICKS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_clone_tick(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { adjust(gate, unguarded::clone_tick) }
}

/// Turns the caller's tick into an exclusive, with no gap and ahead of any waiter.
///
/// `TTT_BUSY` if the gate has another tick or any toe, and `TTT_NOT_HELD` if it has no tick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_try_upgrade(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { enter(gate, Mode::Toe, |gate| unguarded::try_upgrade(gate)) }
}

/// Takes an exclusive: a toe that no thread owns, to move or free the buffer. It holds back new
/// ticks, and waits for every holder to leave. It is not reentrant.
///
/// `TTT_DEADLOCK` if this thread owns the gate's reentrant toe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_exclusive(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe {
        enter(gate, Mode::Toe, |gate| {
            unguarded::exclusive(gate, Wait::Forever)
        })
    }
}

/// `ttt_exclusive`, or `TTT_BUSY` if that would wait. It is lock-free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_try_exclusive(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { enter(gate, Mode::Toe, |gate| unguarded::exclusive(gate, Wait::No)) }
}

/// `ttt_exclusive`, or `TTT_TIMED_OUT` once it has waited for `nanoseconds`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_exclusive_for(gate: *mut ttt_gate, nanoseconds: u64) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe {
        enter(gate, Mode::Toe, |gate| {
            unguarded::exclusive(gate, at_most(nanoseconds))
        })
    }
}

/// Ends an exclusive, on any thread.
///
/// `TTT_NOT_HELD` if the gate has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_release_exclusive(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { leave(gate, Mode::Toe, unguarded::release_exclusive) }
}

/// Turns an exclusive into a tick, with no gap for another toe.
///
/// `TTT_NOT_HELD` if the gate has no exclusive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_downgrade(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { leave(gate, Mode::Toe, unguarded::downgrade) }
}

/// Takes one level of a reentrant toe, which belongs to this thread. It waits as `ttt_exclusive`
/// does, but the owner's further toes and ticks succeed at once. A tick that outlasts the last
/// level is a downgrade with no gap.
///
/// `TTT_LIMIT` past `TTT_MAX_DEPTH` or `TTT_MAX_OWNERS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_toe(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { enter(gate, Mode::Toe, |gate| unguarded::toe(gate, Wait::Forever)) }
}

/// `ttt_toe`, or `TTT_BUSY` if that would wait. It is lock-free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_try_toe(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { enter(gate, Mode::Toe, |gate| unguarded::toe(gate, Wait::No)) }
}

/// `ttt_toe`, or `TTT_TIMED_OUT` once it has waited for `nanoseconds`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_toe_for(gate: *mut ttt_gate, nanoseconds: u64) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe {
        enter(gate, Mode::Toe, |gate| {
            unguarded::toe(gate, at_most(nanoseconds))
        })
    }
}

/// Ends one level of this thread's reentrant toe.
///
/// `TTT_NOT_OWNER` if it is another thread's, and `TTT_NOT_HELD` if the gate has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_release_toe(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { leave(gate, Mode::Toe, unguarded::release_toe) }
}

/// Holds back new ticks until `ttt_release_schedule`, so that those in flight drain. Toes enter as
/// usual. It never waits.
///
/// `TTT_BUSY` if a toe is scheduled already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_schedule_toe(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { adjust(gate, unguarded::schedule_toe) }
}

/// Ends a schedule, on any thread.
///
/// `TTT_NOT_HELD` if the gate has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_release_schedule(gate: *mut ttt_gate) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { leave(gate, Mode::Toe, unguarded::release_schedule) }
}

/// Says who holds the gate. Like every query it never waits for a holder, is out of date as soon as
/// it returns, and orders no memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_gate_state(
    gate: *const ttt_gate,
    state: *mut ttt_state,
) -> ttt_status {
    let ask = |gate: &Gate| match gate.state() {
        State::Tack => ttt_state::TTT_STATE_TACK,
        State::Tick => ttt_state::TTT_STATE_TICK,
        State::Toe => ttt_state::TTT_STATE_TOE,
    };
    // SAFETY: the header's contract.
    unsafe { query(gate, state, ask) }
}

/// Says how many ticks are held. While calls are in flight, it may count some of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_ticks(gate: *const ttt_gate, count: *mut usize) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { query(gate, count, Gate::ticks) }
}

/// Says how many ticks are asleep in the queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_waiting_ticks(gate: *const ttt_gate, count: *mut usize) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { query(gate, count, Gate::waiting_ticks) }
}

/// Says whether nobody holds the gate, so that a toe would wait for no holder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_is_toe_available(
    gate: *const ttt_gate,
    answer: *mut bool,
) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { query(gate, answer, Gate::is_toe_available) }
}

/// Says whether this thread owns the gate's reentrant toe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ttt_owns_toe(gate: *const ttt_gate, answer: *mut bool) -> ttt_status {
    // SAFETY: the header's contract.
    unsafe { query(gate, answer, unguarded::owns_toe) }
}
