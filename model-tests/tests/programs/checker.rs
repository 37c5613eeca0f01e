//! The crate beside the rest of what a checker offers, and its limits.

use crate::harness::*;
use std::sync::Arc;
use std::task::{Context, Waker};
use ticktacktoe::{Backoff, BiasedGate, Gate};

#[test]
fn threads_may_outlive_the_first() {
    check(|| {
        let shared = Arc::new((Gate::new(), Memory::new()));
        for shared in [Arc::clone(&shared), shared] {
            thread::spawn(move || drop((shared.0.toe(), shared.1.write(0, 1))));
        }
    });
}

#[test]
fn a_backoff_lets_other_threads_run() {
    let poll = |flag: &atomic::AtomicBool| {
        let mut backoff = Backoff::new();
        while !flag.load(atomic::Ordering::SeqCst) {
            assert!(backoff.snooze());
        }
    };
    check(move || {
        _ = race(false.into(), poll, |flag| {
            flag.store(true, atomic::Ordering::SeqCst)
        })
    });
}

#[test]
fn a_static_gate_is_refused() {
    static GATE: Gate = Gate::new();
    let tick = |(): &()| drop(GATE.tick());
    finds(&["make it inside the model"], || {
        check(move || _ = race((), tick, tick))
    });
}

/// Makes something in one execution, and drops it in the next.
fn keep_for_the_next_execution<T: Send + 'static>(make: fn() -> T) {
    let kept = std::sync::Mutex::new(None);
    finds(&["used in two executions"], || {
        check(move || {
            let gate = Gate::new();
            race(gate, |gate| drop(gate.tick()), |gate| drop(gate.tick()));
            let earlier = kept.lock().unwrap().take();
            drop(earlier);
            let made = make();
            *kept.lock().unwrap() = Some(made);
        });
    });
}

#[test]
fn a_biased_tick_from_another_execution_is_refused() {
    keep_for_the_next_execution(|| {
        let gate = Box::leak(Box::new(BiasedGate::new()));
        drop(gate.tick());
        let tick = gate.tick();
        assert_eq!(format!("{tick:?}"), "BiasedTick { in_slot: true }");
        tick
    });
}

/// A tick that is queued behind a toe that never ends.
fn waiting_future(gate: &'static Gate) -> impl Future + Send {
    std::mem::forget(gate.exclusive());
    let mut future = Box::pin(gate.tick_async());
    let context = &mut Context::from_waker(Waker::noop());
    assert!(future.as_mut().poll(context).is_pending());
    future
}

#[test]
fn a_waiting_future_from_another_execution_is_refused() {
    keep_for_the_next_execution(|| waiting_future(Box::leak(Box::default())));
}

#[test]
fn a_failed_assertion_is_reported_while_others_wait() {
    finds(&["the kernel failed"], || {
        check(|| {
            let launch = |gate: &Gate| {
                let _toe = gate.toe();
                assert!(gate.waiting_ticks() == 0, "the kernel failed");
            };
            race(Gate::new(), launch, |gate| drop(gate.tick()));
        });
    });
}

/// The checker frees the other thread's stack, with its place in the queue, before `keep`'s value.
fn fail_with_something_kept<T: Send + 'static>(keep: fn(&'static Gate) -> T) {
    let kept = std::sync::Mutex::new(None);
    finds(&["the kernel failed"], || {
        check(move || {
            let gate: &Gate = Box::leak(Box::default());
            let value = keep(gate);
            let ticks = gate.waiting_ticks();
            thread::spawn(move || drop(block_on(gate.tick_async())));
            while gate.waiting_ticks() == ticks {
                thread::yield_now();
            }
            *kept.lock().unwrap() = Some(value);
            panic!("the kernel failed");
        });
    });
}

#[test]
fn a_guard_may_outlive_a_failed_execution() {
    fail_with_something_kept(Gate::exclusive);
}

#[test]
fn a_waiting_future_may_outlive_a_failed_execution() {
    fail_with_something_kept(waiting_future);
}

#[test]
fn a_gate_may_be_a_lazy_static() {
    lazy_static! {
        static ref GATE: Gate = Gate::new();
    }
    let take = |(): &()| GATE.try_exclusive().map(std::mem::forget).is_some();
    assert_eq!(
        outcomes(move || race((), take, take)),
        [(false, true), (true, false)]
    );
}

#[cfg(loom)]
mod loom_only {
    use super::*;

    #[test]
    fn a_call_under_stop_exploring_is_refused() {
        finds(&["not in exploring state"], || {
            check(|| {
                loom::stop_exploring();
                drop(Gate::new().tick());
            });
        });
    }

    #[test]
    fn a_caught_panic_is_refused() {
        finds(&["been caught"], || {
            check(|| {
                let gate = Gate::new();
                let caught = std::panic::catch_unwind(|| {
                    let _tick = gate.tick();
                    panic!("the kernel failed");
                });
                assert!(caught.is_err());
                drop(gate.exclusive());
            });
        });
    }
}

#[cfg(shuttle)]
mod shuttle_only {
    use super::*;

    fn try_against_a_timed_toe() -> (bool, bool) {
        let hour = std::time::Duration::from_secs(3600);
        let tick = |gate: &Gate| gate.try_tick().is_some();
        race(Gate::new(), tick, move |gate| {
            gate.try_exclusive_for(hour).is_some()
        })
    }

    #[test]
    fn every_scheduler_reaches_every_outcome() {
        let expected = [(false, true), (true, false), (true, true)];
        let (program, seen) = recorded(try_against_a_timed_toe);
        shuttle::check_dfs(program, None);
        assert_eq!(seen(), expected);
        let (program, seen) = recorded(try_against_a_timed_toe);
        shuttle::check_pct(program, 2000, 3);
        assert_eq!(seen(), expected);
    }

    #[test]
    fn an_execution_can_be_replayed() {
        shuttle::check_uncontrolled_nondeterminism(|| _ = try_against_a_timed_toe(), 200);
    }

    #[test]
    fn many_tasks_take_turns() {
        check(|| {
            let shared = Arc::new((Gate::new(), Memory::new()));
            let add = |shared: Arc<(Gate, Memory)>| async move {
                let _toe = shared.0.exclusive_async().await;
                shared.1.write(1, shared.1.read(1) + 1);
            };
            let tasks = [(); 8].map(|()| shuttle::future::spawn(add(Arc::clone(&shared))));
            tasks.into_iter().for_each(|it| block_on(it).unwrap());
            assert_eq!(shared.1.read(1), 8);
        });
    }

    #[test]
    fn a_task_may_still_wait_when_the_execution_ends() {
        check(|| {
            let gate = Arc::new(Gate::new());
            std::mem::forget(gate.exclusive());
            shuttle::future::spawn(async move { unreachable!("{:?}", gate.tick_async().await) });
            thread::yield_now();
        });
    }
}
