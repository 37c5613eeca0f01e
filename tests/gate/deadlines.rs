//! Deadlines are real, and a waiter that gives up leaves no trace.

use crate::support::*;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

#[test]
fn a_wait_ends_no_earlier_than_its_deadline_and_leaves_no_trace() {
    with_gate(|gate| {
        for (held, wanted) in Way::conflicts() {
            let holder = Visitor::holding(gate, held);
            let word = word_of(gate);
            // Over at once, while spinning, and while asleep.
            for timeout in [Duration::from_nanos(1), Duration::from_micros(3), BRIEF] {
                let start = Instant::now();
                assert!(wanted.take_for(gate, timeout).is_none());
                assert!(start.elapsed() >= timeout);
                assert_eq!(word_of(gate), word, "{wanted:?} left {gate:?}");

                let deadline = Instant::now() + timeout;
                assert!(wanted.take_until(gate, deadline).is_none());
                assert!(Instant::now() >= deadline);
                assert_eq!(word_of(gate), word, "{wanted:?} left {gate:?}");
            }
            holder.leave();
        }
    });
}

#[test]
fn a_zero_or_past_deadline_still_enters_an_idle_gate() {
    with_gate(|gate| {
        let past = Instant::now() - Duration::from_millis(1);
        for way in Way::ALL {
            assert!(way.take_for(gate, Duration::ZERO).is_some());
            assert!(way.take_until(gate, past).is_some());
        }
    });
}

/// The latest instant that the platform can represent, to a second.
fn end_of_time() -> Instant {
    let steps = (0..u64::BITS)
        .rev()
        .map(|bit| Duration::from_secs(1 << bit));
    steps.fold(Instant::now(), |end, step| {
        end.checked_add(step).unwrap_or(end)
    })
}

#[test]
fn a_far_deadline_waits_for_the_release() {
    // Values that overflow 32 bits of microseconds, milliseconds and seconds, and 64 of nanoseconds.
    let far = [
        4_295,
        4_294_968,
        1 << 31,
        1 << 32,
        18_446_744_074,
        1 << 62,
        1 << 63,
    ];
    with_gate(move |gate| {
        for way in Way::ALL {
            for timeout in far.map(Duration::from_secs) {
                let holder = gate.exclusive();
                let waiter = Visitor::parked_in(gate, way, move || way.take_for(gate, timeout));
                drop(holder);
                waiter.leave();
            }
            let holder = gate.exclusive();
            let waiter = Visitor::parked_in(gate, way, move || way.take_until(gate, end_of_time()));
            drop(holder);
            waiter.leave();
        }
    });
}

#[test]
fn a_waiter_that_gives_up_leaves_the_others_their_places() {
    with_gate(|gate| {
        for quitter in Way::ALL {
            let holder = gate.exclusive();
            let line = [Way::Exclusive, Way::Tick, Way::Exclusive].map(|way| way.queue(gate));
            assert!(quitter.take_for(gate, BRIEF).is_none());
            assert_eq!(gate.waiting_ticks(), 1);
            assert!(!line.iter().any(Task::is_woken));
            drop(holder);
            line.into_iter().for_each(|task| drop(task.finish()));
        }
    });
}

#[test]
fn a_waiter_that_is_woken_in_vain_still_times_out() {
    with_gate(|gate| {
        let holder = gate.exclusive();
        // The release wakes this task first, whose waker takes the gate before the thread is woken.
        let thief = leak(Mutex::new(None));
        let mut task = Way::Tick.queue(gate);
        let steal = waker_that(move || *thief.lock().unwrap() = gate.try_exclusive());
        assert!(task.poll_with(&steal).is_none());

        let waiter = Visitor::start(|| gate.try_tick_for(20 * BRIEF));
        wait_until("it parks", || {
            gate.waiting_ticks() == 2 || !waiter.is_waiting()
        });
        drop(holder);
        assert!(!waiter.outcome());
        drop(task);
        assert!(thief.lock().unwrap().take().is_some());
    });
}

#[test]
fn many_waiters_give_up_together_and_strand_nobody() {
    with_gate(|gate| {
        let holder = gate.tick();
        let word = word_of(gate);
        thread::scope(|scope| {
            for (seed, way) in (0..).zip([Way::Toe, Way::Exclusive].repeat(3)) {
                let mut rng = fastrand::Rng::with_seed(seed);
                scope.spawn(move || {
                    for _ in 0..50 {
                        let timeout = Duration::from_micros(rng.u64(..200));
                        assert!(way.take_for(gate, timeout).is_none());
                        gate.tick().tack();
                    }
                });
            }
        });
        assert_eq!(word_of(gate), word, "{gate:?}");
        holder.tack();
    });
}
