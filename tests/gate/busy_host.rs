//! Threads that have no CPU, or that are pinned to one.

#![cfg(target_os = "linux")]

use crate::support::*;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{mem, thread};
use ticktacktoe::{Backoff, Gate};

static IS_STALLED: AtomicBool = AtomicBool::new(false);

/// Keeps a thread from running, as a busy CPU would, until `IS_STALLED` is cleared.
fn stall(visitor: &Visitor) {
    extern "C" fn on_signal(_: libc::c_int) {
        IS_STALLED.store(true, SeqCst);
        while IS_STALLED.load(SeqCst) {
            thread::yield_now();
        }
    }
    // SAFETY: the handler only uses an atomic and yields, and the thread has not been joined.
    unsafe {
        libc::signal(libc::SIGUSR2, on_signal as *const () as libc::sighandler_t);
        libc::pthread_kill(visitor.thread.as_pthread_t() as _, libc::SIGUSR2);
    }
    wait_until("the thread is stalled", || IS_STALLED.load(SeqCst));
}

#[test]
fn a_woken_thread_that_gets_no_cpu_is_not_passed_for_long() {
    for way in [Way::Tick, Way::Exclusive] {
        with_gate(move |gate| {
            let held = gate.exclusive();
            let slow = Visitor::parked(gate, way);
            // It takes the queue's lock, so the thread is not stalled with that.
            let behind = Task::queued(gate.exclusive_async());
            stall(&slow);
            drop(held);
            wait_until("newcomers are kept out", || gate.try_exclusive().is_none());
            assert!(slow.is_waiting() && gate.is_toe_available());
            IS_STALLED.store(false, SeqCst);
            slow.leave();
            drop(behind.finish());
        });
    }
}

fn allowed_cpus() -> Vec<usize> {
    // SAFETY: all zeros are an empty set, which is writable for the size given.
    unsafe {
        let mut set = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        let cpus = 0..libc::CPU_SETSIZE as usize;
        cpus.filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

/// Pins a thread, or with 0 the caller.
fn pin(thread: u32, cpu: usize) {
    // SAFETY: all zeros are an empty set, which is readable for the size given.
    unsafe {
        let mut set = mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        let status = libc::sched_setaffinity(thread as _, size_of_val(&set), &set);
        assert_eq!(status, 0);
    }
}

/// Pins the process to one CPU and waits once, runs `elsewhere` on another, and expects spinning.
fn spins_again_after(elsewhere: fn(usize)) {
    in_own_process(move || {
        let [here, there, ..] = allowed_cpus()[..] else {
            return assert!(!Backoff::new().spin(), "it spins on its only CPU");
        };
        pin(std::process::id(), here);
        pin(0, here);
        assert!(!Backoff::new().spin(), "it spins on its only CPU");
        elsewhere(there);
        assert!(Backoff::new().spin());
    });
}

#[test]
fn spinning_returns_once_a_thread_has_waited_on_another_cpu() {
    spins_again_after(|cpu| {
        on_another_thread(|| {
            pin(0, cpu);
            assert!(Backoff::new().spin());
        });
    });
}

#[test]
fn spinning_returns_once_a_holder_has_woken_a_thread_from_another_cpu() {
    spins_again_after(|cpu| {
        let gate = Gate::new();
        // A waiter that has not gone to sleep yet is woken with no system call.
        wait_until("a sleeper is woken", || {
            let held = gate.exclusive();
            thread::scope(|scope| {
                scope.spawn(|| drop(gate.exclusive()));
                scope.spawn(|| {
                    pin(0, cpu);
                    wait_for_parked_toe(&gate);
                    drop(held);
                });
            });
            Backoff::new().spin()
        });
    });
}
