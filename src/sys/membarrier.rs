//! What a biased gate needs: its sizes, and a pair of fences, one cheap and one dear, which order
//! memory as two `fence(SeqCst)` would.
//!
//! On Linux the light one only stops the compiler, and the heavy one has the kernel run a full
//! barrier on every thread of the process. [`BiasedGate`](crate::BiasedGate) gives the argument.
//! Elsewhere, or if the kernel refuses, both are plain fences.

use super::AtomicU32;
use super::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use core::sync::atomic::{compiler_fence, fence};

/// Threads that can have slots at once: more than a machine has cores to run them on. Rows that no
/// thread has reached cost neither memory nor time.
pub(crate) const SLOT_ROWS: usize = 512;
/// Ticks that one thread can have in slots. Every toe that ends a bias reads all of them, and these
/// make four cache lines a thread.
pub(crate) const SLOTS_PER_ROW: usize = 16;
/// A thread pays off a gate's debt once in so many ticks on average, for all of them. The write then
/// adds under 2% to what they cost.
pub(crate) const BIAS_SAMPLE: u64 = 61;
/// The ticks that a bias must wait for. The least save about what ending it costs on an idle
/// machine. The most is for a toe that was preempted while it timed itself.
pub(crate) const BIAS_DEBT: core::ops::RangeInclusive<u64> = 2048..=1 << 20;

const UNDECIDED: u32 = 0;
const FENCES: u32 = 1;
const MEMBARRIER: u32 = 2;

/// It changes once, so a light fence is never left out unless every heavy one calls the kernel.
static METHOD: AtomicU32 = AtomicU32::new(UNDECIDED);

/// Whether light fences are free. The first call decides, and may take milliseconds to do so.
pub(crate) fn has_membarrier() -> bool {
    // Acquire, here and below: pairs with the AcqRel swap, so that the registration comes before
    // this thread's barriers.
    let mut method = METHOD.load(Acquire);
    if method == UNDECIDED {
        let found = if kernel::register() {
            MEMBARRIER
        } else {
            FENCES
        };
        let swapped = METHOD.compare_exchange(UNDECIDED, found, AcqRel, Acquire);
        method = swapped.err().unwrap_or(found);
    }
    method == MEMBARRIER
}

/// Pairs with [`heavy_fence`], and not with another light one.
#[inline]
pub(crate) fn light_fence() {
    // Cold where it is the exception, which keeps the usual path free of jumps.
    #[cfg_attr(target_os = "linux", cold)]
    #[inline]
    fn full_fence() {
        fence(SeqCst);
    }

    // Relaxed: an out-of-date value only costs a fence.
    if !cfg!(target_os = "linux") || METHOD.load(Relaxed) != MEMBARRIER {
        full_fence();
    }
    compiler_fence(SeqCst);
}

/// # Panics
///
/// If the kernel has taken `membarrier` away since it was registered. Nothing can stand in for it.
pub(crate) fn heavy_fence() {
    // For the light fences that have not seen the decision yet, too.
    fence(SeqCst);
    if has_membarrier() {
        // Linux passes the registration on to the child of a `fork`, but gVisor does not. Registering
        // again ends with a barrier of its own.
        assert!(
            kernel::barrier() || kernel::register(),
            "membarrier was refused after BiasedGate began to rely on it: is there a new seccomp filter?"
        );
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use core::ffi::c_int;

    fn membarrier(command: c_int) -> bool {
        let _errno = crate::sys::KeptErrno::new();
        loop {
            // SAFETY: the call takes no pointer, and changes no memory of the process.
            if unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0 {
                return true;
            }
            // A kernel built for many CPUs allocates a mask of them, which can fail for a moment.
            if std::io::Error::last_os_error().raw_os_error() != Some(libc::ENOMEM) {
                return false;
            }
            std::thread::yield_now();
        }
    }

    /// A sandbox can allow one command and refuse the other, so this tries both.
    pub(super) fn register() -> bool {
        membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && barrier()
    }

    pub(super) fn barrier() -> bool {
        membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    pub(super) fn register() -> bool {
        false
    }

    pub(super) fn barrier() -> bool {
        false
    }
}
