//! A kernel that does not pass the `membarrier` registration on to a child, as gVisor does not. This
//! binary stands in for it by replacing glibc's `syscall`, which relies on x86-64's calling convention.

#![cfg(all(
    feature = "biased",
    target_os = "linux",
    target_env = "gnu",
    target_arch = "x86_64"
))]

use std::ffi::{c_long, c_void};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use ticktacktoe::BiasedGate;

/// The process that registered last.
static REGISTERED: AtomicU32 = AtomicU32::new(0);

type Long = c_long;
type Syscall = unsafe extern "C" fn(Long, Long, Long, Long, Long, Long, Long) -> Long;

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: Long,
    a: Long,
    b: Long,
    c: Long,
    d: Long,
    e: Long,
    f: Long,
) -> Long {
    if number != libc::SYS_membarrier {
        // SAFETY: glibc's function takes up to seven integers, and the caller answers for them.
        return unsafe {
            let real = libc::dlsym(libc::RTLD_NEXT, c"syscall".as_ptr());
            std::mem::transmute::<*mut c_void, Syscall>(real)(number, a, b, c, d, e, f)
        };
    }
    // One thread uses the gate, so a barrier has nothing to do.
    if a as libc::c_int == libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED {
        REGISTERED.store(std::process::id(), SeqCst);
    }
    if REGISTERED.load(SeqCst) == std::process::id() {
        return 0;
    }
    // SAFETY: the location is this thread's own.
    unsafe { *libc::__errno_location() = libc::EPERM };
    -1
}

#[test]
fn a_toe_in_the_child_registers_again() {
    let gate = BiasedGate::new();
    while !gate.is_biased() {
        gate.tick().tack();
    }
    assert_eq!(REGISTERED.load(SeqCst), std::process::id());
    let mut status = -1;
    // SAFETY: the child leaves by `_exit`, and `status` is writable.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let toe = std::panic::catch_unwind(|| drop(gate.exclusive()));
            libc::_exit((toe.is_err() || REGISTERED.load(SeqCst) != std::process::id()).into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0, "the child panicked, or did not register");
}
