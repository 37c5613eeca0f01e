//! Reports a thread that is about to wait for a guard that it took itself.

use super::{Entry, Role};
use crate::mode::Mode;
use crate::sys::Ordering::{Acquire, Relaxed, Release};
use crate::sys::{self, AtomicU64};
use core::cell::Cell;
use core::hash::{BuildHasher, BuildHasherDefault};
use core::panic::Location;
use core::sync::atomic::AtomicPtr;
use core::{fmt, mem};
use std::hash::DefaultHasher;
use std::io::Write;

/// A thread that is about to wait for a tick, or an exclusive toe, that it took itself.
///
/// That is a deadlock if the thread still has the guard, and harmless if it has handed the guard
/// on. The gate cannot tell which, so it reports and then waits as usual.
///
/// ```
/// use std::time::Duration;
/// use ticktacktoe::{Gate, diagnostics};
///
/// diagnostics::set_self_wait_handler(|wait| {
///     eprintln!("{} may wait for {}", wait.site(), wait.held().site());
/// });
/// let gate = Gate::new();
/// let _tick = gate.tick();
/// assert!(gate.try_toe_for(Duration::from_millis(1)).is_none());
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SelfWait {
    held: Entry,
    mode: Mode,
    site: &'static Location<'static>,
}

impl SelfWait {
    /// The oldest guard in the way that this thread took.
    #[must_use]
    pub fn held(&self) -> Entry {
        self.held
    }

    /// What the thread is about to wait for.
    #[must_use]
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The call that is about to wait.
    #[must_use]
    pub fn site(&self) -> &'static Location<'static> {
        self.site
    }

    /// The default handler. It writes to standard error without allocating, once for each pair of
    /// call sites and for the first 64 pairs only.
    pub fn print_once(&self) {
        if self.is_first_of_its_sites() {
            // Enough for two long paths. What does not fit is cut, and the last byte ends the line.
            let mut line = [b'\n'; 1024];
            let mut unused = &mut line[..1023];
            let _ = write!(unused, "ticktacktoe: {self}");
            let unused = unused.len();
            write_to_stderr(&line[..line.len() - unused]);
        }
    }

    fn is_first_of_its_sites(&self) -> bool {
        // Hashes of the pairs seen, and then zeros. Relaxed: they publish nothing.
        static SEEN: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let hash = hasher.hash_one((self.site, self.held.site)) | 1;
        let verdict = |slot: &AtomicU64| match slot.compare_exchange(0, hash, Relaxed, Relaxed) {
            Ok(_) => Some(true),
            Err(seen) => (seen == hash).then_some(false),
        };
        SEEN.iter().find_map(verdict) == Some(true)
    }
}

impl fmt::Display for SelfWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { held, mode, site } = self;
        let wanted = match mode {
            Mode::Tick => Role::Tick,
            Mode::Toe => Role::Toe,
        };
        write!(
            f,
            "a {wanted} at {site} is about to wait for its own thread's {held}. \
             It cannot get in unless another thread has the guard"
        )
    }
}

type Handler = fn(&SelfWait);

/// Always a [`Handler`]. Its Release store and Acquire load pair up, so that a handler sees what
/// was prepared for it.
static HANDLER: AtomicPtr<()> = AtomicPtr::new(SelfWait::print_once as Handler as *mut ());

/// Replaces the process's handler of [`SelfWait`]s, which at first is [`SelfWait::print_once`].
///
/// The handler runs on the waiting thread, inside the gate's call, before every such wait. It must
/// not wait for that gate, nor allocate if gates guard the global allocator. Its own self-waits are
/// not reported. A panic in it is reported by the panic hook and goes no further.
pub fn set_self_wait_handler(handler: fn(&SelfWait)) {
    HANDLER.store(handler as *mut (), Release);
}

pub(super) fn report(held: Entry, mode: Mode, site: &'static Location<'static>) {
    sys::thread_local! {
        static IS_REPORTING: Cell<bool> = const { Cell::new(false) };
    }
    if IS_REPORTING.replace(true) {
        return;
    }
    // SAFETY: the pointer was made from a `Handler`.
    let handler = unsafe { mem::transmute::<*mut (), Handler>(HANDLER.load(Acquire)) };
    // The caller may have counted itself into the word, so nothing may unwind through it, not even
    // from the drop of a panic's payload.
    let _errno = crate::sys::KeptErrno::new();
    if let Err(payload) = std::panic::catch_unwind(|| handler(&SelfWait { held, mode, site })) {
        mem::forget(payload);
    }
    IS_REPORTING.set(false);
}

/// Passes std's lock on standard error, whose holder may be waiting for this thread's guard.
#[cfg(unix)]
fn write_to_stderr(bytes: &[u8]) {
    // SAFETY: `bytes` is readable for its length.
    unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
}

#[cfg(not(unix))]
fn write_to_stderr(bytes: &[u8]) {
    let _ = std::io::stderr().write_all(bytes);
}
