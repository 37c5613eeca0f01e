//! The code by which Apple's systems sleep, run on Linux over stand-ins for their calls. It shows that
//! both ways work if the system does as documented, and nothing of the system itself.

#![cfg(all(feature = "std", target_os = "linux", target_pointer_width = "64"))]
#![allow(clippy::duplicate_mod, reason = "each copy looks the calls up once")]

// To the code under test, this crate is `libc`: the real one, with the functions below.
extern crate libc as linux;
extern crate self as libc;
use linux::*;

mod common;
#[path = "../src/sys/futex/apple.rs"]
mod new_system;
#[path = "../src/sys/futex/apple.rs"]
mod old_system;
#[path = "../src/sys/fork.rs"]
#[allow(dead_code, reason = "only the macro is used")]
mod sys;

use common::{wait_until, watched};
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{ffi::CStr, ptr, thread};

thread_local! {
    static HAS_OS_SYNC: Cell<bool> = const { Cell::new(false) };
}
static OS_SYNC_WAITS: AtomicUsize = AtomicUsize::new(0);

unsafe fn dlsym(_: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller passes a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        _ if !HAS_OS_SYNC.get() => ptr::null_mut(),
        b"os_sync_wait_on_address" => os_wait as _,
        b"os_sync_wait_on_address_with_timeout" => os_wait_for as _,
        b"os_sync_wake_by_address_any" => os_wake as _,
        _ => ptr::null_mut(),
    }
}

fn timespec_of(time: Duration) -> timespec {
    timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos().into(),
    }
}

fn futex(word: *mut c_void, operation: c_int, value: u64, timeout: *const timespec) -> c_int {
    // SAFETY: the kernel checks both addresses, and only reads them.
    unsafe { syscall(SYS_futex, word, operation, value, timeout) as c_int }
}

extern "C" fn os_wait(word: *mut c_void, value: u64, size: usize, flags: u32) -> c_int {
    assert_eq!((size, flags), (4, 0));
    OS_SYNC_WAITS.fetch_add(1, SeqCst);
    futex(word, FUTEX_WAIT, value, ptr::null())
}

extern "C" fn os_wait_for(
    word: *mut c_void,
    value: u64,
    size: usize,
    flags: u32,
    clock: u32,
    nanos: u64,
) -> c_int {
    assert!((size, flags, clock) == (4, 0, 32) && nanos > 0);
    OS_SYNC_WAITS.fetch_add(1, SeqCst);
    let timeout = timespec_of(Duration::from_nanos(nanos));
    futex(word, FUTEX_WAIT, value, &timeout)
}

extern "C" fn os_wake(word: *mut c_void, size: usize, flags: u32) -> c_int {
    assert_eq!((size, flags), (4, 0));
    futex(word, FUTEX_WAKE, 1, ptr::null())
}

unsafe fn pthread_cond_timedwait_relative_np(
    condvar: *mut pthread_cond_t,
    mutex: *mut pthread_mutex_t,
    timeout: &timespec,
) -> c_int {
    let timeout = Duration::new(timeout.tv_sec.try_into().unwrap(), timeout.tv_nsec as u32);
    let deadline = timespec_of(std::time::UNIX_EPOCH.elapsed().unwrap() + timeout);
    // SAFETY: the caller's promise, which is the same.
    unsafe { pthread_cond_timedwait(condvar, mutex, &deadline) }
}

type Wait = fn(&AtomicU32, u32, Option<Duration>);

fn sleeps_and_wakes(wait: Wait, wake_one: fn(*const AtomicU32)) {
    let word = AtomicU32::new(0);
    wait(&word, 1, None);
    wait(&word, 0, Some(Duration::ZERO));
    let timeout = Duration::from_millis(20);
    wait_until("a wait lasts until its timeout", || {
        let start = Instant::now();
        wait(&word, 0, Some(timeout));
        start.elapsed() >= timeout
    });

    // Two threads count in turns, so one lost wake-up is a hang.
    let count = |first, timeout| {
        for turn in (first..4000_u32).step_by(2) {
            while word.load(SeqCst) != turn {
                wait(&word, turn - 1, timeout);
            }
            word.store(turn + 1, SeqCst);
            wake_one(&word);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| count(1, Some(Duration::MAX)));
        count(0, None);
    });
}

#[test]
fn with_os_sync_and_without() {
    watched(|| {
        sleeps_and_wakes(old_system::wait, old_system::wake_one);
        assert_eq!(OS_SYNC_WAITS.load(SeqCst), 0);
        HAS_OS_SYNC.set(true);
        sleeps_and_wakes(new_system::wait, new_system::wake_one);
        assert!(OS_SYNC_WAITS.load(SeqCst) >= 3);
    });
}
