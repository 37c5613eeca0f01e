//! Whether the process runs on several CPUs, without which spinning only delays the holder.
//!
//! Threads may be pinned at any time. So "several" is final, and "one" lasts only until threads that
//! wait or wake have been seen on two.

use super::KeptErrno;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const UNKNOWN: u32 = u32::MAX;
const SEVERAL: u32 = u32::MAX - 1;

/// One of the above, or the number of the only CPU so far. Relaxed: it is a hint.
static SEEN: AtomicU32 = AtomicU32::new(UNKNOWN);

/// Whether another round of spinning is allowed.
#[inline]
pub(crate) fn may_spin() -> bool {
    SEEN.load(Relaxed) == SEVERAL || look()
}

#[cold]
fn look() -> bool {
    let _errno = KeptErrno::new();
    let here = platform::current();
    let next = |seen| match seen {
        UNKNOWN if !platform::may_use_several() => Some(here),
        _ => (seen != here).then_some(SEVERAL),
    };
    _ = SEEN.fetch_update(Relaxed, Relaxed, next);
    SEEN.load(Relaxed) == SEVERAL
}

// `available_parallelism` reads cgroup files on Linux, and allocates to do it.
#[cfg(any(target_os = "linux", target_os = "android"))]
mod platform {
    pub(super) fn current() -> u32 {
        // SAFETY: the call has no arguments and no precondition.
        u32::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0)
    }

    pub(super) fn may_use_several() -> bool {
        let affinity = |thread| {
            let mut mask = [0u64; 16];
            // SAFETY: `mask` is writable for the size given, and aligned for a `cpu_set_t`.
            let status = unsafe {
                libc::sched_getaffinity(thread, size_of_val(&mask), mask.as_mut_ptr().cast())
            };
            (status == 0).then_some(mask)
        };
        // The caller may be pinned while the process is not, so the main thread's CPUs count too.
        match (affinity(0), affinity(std::process::id() as libc::pid_t)) {
            (Some(own), Some(main)) => {
                let cpus = own.iter().zip(main).map(|(a, b)| (a | b).count_ones());
                cpus.sum::<u32>() > 1
            }
            // The call fails when the machine has more CPUs than the mask has bits.
            _ => true,
        }
    }
}

/// Here the answer is the process's, and pinning a thread does not change it.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod platform {
    pub(super) fn current() -> u32 {
        0
    }

    pub(super) fn may_use_several() -> bool {
        std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1)
    }
}
