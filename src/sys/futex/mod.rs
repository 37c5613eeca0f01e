//! Sleeping on a 32-bit word, by each platform's own call.
//!
//! `wait` sleeps if the word still holds `expected`, and may return early for no reason. `wake_one`
//! takes the address as a key and never reads it, so the word may be gone by then.

use super::{AtomicU32, KeptErrno};
use std::time::Duration;

pub(super) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let _errno = KeptErrno::new();
    platform::wait(word, expected, timeout);
}

pub(super) fn wake_one(word: *const AtomicU32) {
    let _errno = KeptErrno::new();
    platform::wake_one(word);
    // A holder on another CPU may never wait itself, so this is where that CPU is seen.
    super::may_spin();
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod platform {
    use super::{AtomicU32, Duration};
    use core::ffi::c_long;

    // 32-bit RISC-V has only the call with 64-bit times, whose fields are not `long`s.
    #[cfg(any(target_arch = "riscv32", target_arch = "x86_64"))]
    type Field = i64;
    #[cfg(not(any(target_arch = "riscv32", target_arch = "x86_64")))]
    type Field = c_long;
    #[cfg(target_arch = "riscv32")]
    const FUTEX: c_long = 422; // futex_time64
    #[cfg(not(target_arch = "riscv32"))]
    const FUTEX: c_long = libc::SYS_futex;

    pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        // The kernel's own timespec: libc's is wider on 32-bit targets with 64-bit `time_t`.
        let timeout: Option<[Field; 2]> = timeout.map(|timeout| {
            let seconds = timeout.as_secs().try_into().unwrap_or(Field::MAX);
            [seconds, timeout.subsec_nanos() as Field]
        });
        let timeout = timeout.as_ref().map_or(core::ptr::null(), |t| t.as_ptr());
        let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call, which only reads them.
        unsafe { libc::syscall(FUTEX, word.as_ptr(), operation, expected, timeout) };
    }

    pub(crate) fn wake_one(word: *const AtomicU32) {
        // SAFETY: a private FUTEX_WAKE does not touch the memory at the address.
        unsafe { libc::syscall(FUTEX, word, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
    }
}

#[cfg(target_vendor = "apple")]
#[path = "apple.rs"]
mod platform;

#[cfg(windows)]
mod platform {
    use super::{AtomicU32, Duration};

    const INFINITE: u32 = u32::MAX;

    #[link(name = "synchronization")]
    unsafe extern "system" {
        fn WaitOnAddress(address: *const u32, value: *const u32, size: usize, millis: u32) -> i32;
        fn WakeByAddressSingle(address: *const u32);
    }

    pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let millis = timeout.map_or(INFINITE, |timeout| {
            let millis = timeout.as_nanos().div_ceil(1_000_000);
            millis.min((INFINITE - 1).into()) as u32
        });
        // SAFETY: both words outlive the call, which only reads them.
        unsafe { WaitOnAddress(word.as_ptr(), &expected, size_of::<u32>(), millis) };
    }

    pub(crate) fn wake_one(word: *const AtomicU32) {
        // SAFETY: the call does not touch the memory at the address.
        unsafe { WakeByAddressSingle(word.cast()) };
    }
}

/// Elsewhere, sleepers share a few condition variables, and a wake-up rouses all on one of them.
#[cfg(not(any(
    target_os = "linux",
    target_os = "android",
    target_vendor = "apple",
    windows
)))]
mod platform {
    use super::{AtomicU32, Duration};
    use core::sync::atomic::Ordering::Relaxed;
    use std::sync::{Condvar, Mutex, PoisonError};

    /// A prime, since the stacks that hold the words lie a power of two apart.
    const ROOMS: usize = 61;

    fn room(word: *const AtomicU32) -> &'static (Mutex<()>, Condvar) {
        static TABLE: [(Mutex<()>, Condvar); ROOMS] =
            [const { (Mutex::new(()), Condvar::new()) }; ROOMS];
        &TABLE[word as usize % ROOMS]
    }

    pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let (mutex, condvar) = room(word);
        let guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
        // Relaxed: a waker changes the word before it takes the mutex.
        if word.load(Relaxed) == expected {
            match timeout {
                Some(timeout) => drop(condvar.wait_timeout(guard, timeout)),
                None => drop(condvar.wait(guard)),
            }
        }
    }

    pub(crate) fn wake_one(word: *const AtomicU32) {
        let (mutex, condvar) = room(word);
        drop(mutex.lock());
        condvar.notify_all();
    }
}
