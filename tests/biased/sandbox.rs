//! Processes in which the kernel refuses `membarrier`.

use crate::*;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

/// Makes `membarrier` fail for this thread and those that it starts. Returns false if there are no
/// seccomp filters, as under an emulator.
fn refuse_membarrier() -> bool {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        // The call's number is at offset 0.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_membarrier as u32),
        step(
            BPF_RET | BPF_K,
            0,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let (yes, unused, filter): (libc::c_ulong, libc::c_ulong, libc::c_ulong) =
        (1, 0, libc::SECCOMP_MODE_FILTER.into());
    // SAFETY: the program and its steps outlive the calls, which only read them.
    let is_refused = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, yes, unused, unused, unused) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, filter, &raw const program) == 0
    };
    if !is_refused {
        eprintln!("skipped: this system has no seccomp filters");
    }
    is_refused
}

#[test]
fn membarrier_is_used_if_the_kernel_has_it() {
    // SAFETY: the query takes no pointer and changes nothing.
    let commands = unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_QUERY, 0, 0) };
    let wanted = libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    assert_eq!(
        BiasedGate::uses_membarrier(),
        commands > 0 && commands & wanted != 0
    );
}

#[test]
fn stress_with_plain_fences() {
    in_own_process_for(stress::time_for_all(), || {
        if refuse_membarrier() {
            assert!(!BiasedGate::uses_membarrier());
            stress::all();
        }
    });
}

#[test]
fn a_toe_that_loses_membarrier_panics_and_leaves_the_gate_valid() {
    in_own_process(|| {
        let gate = biased_gate();
        let tick = slot_tick(&gate);
        on_another_thread(|| {
            if BiasedGate::uses_membarrier() && refuse_membarrier() {
                assert!(panic_message(|| gate.exclusive()).contains("membarrier"));
                assert!(gate.try_tick().is_some());
            }
        });
        assert!(gate.try_exclusive_for(BRIEF).is_none());
        tick.tack();
        assert_free(&gate);
    });
}
