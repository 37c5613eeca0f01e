//! What needs the standard library: the clock, the scheduler, and the state that threads share.

use core::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use core::sync::atomic::AtomicU32;
pub(crate) use std::{thread::yield_now, thread_local};

/// Buckets in the table of queues, a power of two. At a cache line each they take 64 KiB of
/// zeroed memory, and a bucket seldom has two lines until hundreds of gates have waiters at once.
pub(crate) const BUCKETS: usize = 1024;

/// Locks over which short sections are spread, each on a cache line of its own. Two threads share
/// one in one case of this many, and `retire` now and then takes them all, in under a microsecond.
#[cfg(any(feature = "relocatable", feature = "table"))]
pub(crate) const STRIPES: usize = 64;

/// Owner ids that exist, counting the 0 that names no thread: all that the word can hold.
pub(crate) const OWNER_IDS: usize = 1 << 20;

/// Yields between spinning and parking. With 16 threads to a core, 8 were often used up before a
/// preempted holder ran again, which cost a fifth of the throughput. On an idle core all of them
/// take some tens of microseconds. To the protocol, a yield is one more round of spinning.
pub(crate) const YIELDS: u32 = 40;

/// Declares a `static`. A model makes a new one for each execution.
macro_rules! global {
    ($(#[$attribute:meta])* static $name:ident: $type:ty = $value:expr;) => {
        $(#[$attribute])*
        static $name: $type = $value;
    };
}
pub(crate) use global;

/// The monotonic clock.
#[inline]
pub(crate) fn now() -> Instant {
    Instant::now()
}

#[inline]
pub(crate) fn has_passed(deadline: Instant) -> bool {
    now() >= deadline
}

pub(crate) fn sleep(duration: Duration) {
    let _errno = super::KeptErrno::new();
    std::thread::sleep(duration);
}

/// Whether another round of spinning is allowed: not on one CPU, where it only delays the holder.
#[inline]
pub(crate) fn may_spin() -> bool {
    const UNKNOWN: u32 = 0;
    // Relaxed: a cache of a value that any thread can work out again.
    static CPUS: AtomicU32 = AtomicU32::new(UNKNOWN);

    let mut cpus = CPUS.load(Relaxed);
    if cpus == UNKNOWN {
        let _errno = super::KeptErrno::new();
        cpus = if has_several_cpus() { 2 } else { 1 };
        CPUS.store(cpus, Relaxed);
    }
    cpus > 1
}

// `available_parallelism` reads cgroup files on Linux, and allocates to do it.
#[cfg(any(target_os = "linux", target_os = "android"))]
#[cold]
fn has_several_cpus() -> bool {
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

#[cfg(not(any(target_os = "linux", target_os = "android")))]
#[cold]
fn has_several_cpus() -> bool {
    std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1)
}

/// `core`'s cell behind the interface of loom's, which sees where each access starts and ends.
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
