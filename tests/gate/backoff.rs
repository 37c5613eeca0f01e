//! `Backoff`: spin, then yield, then "time to park".

use crate::support::*;
use std::thread;
use ticktacktoe::Backoff;

fn snoozes_left(backoff: &mut Backoff) -> usize {
    (0..).take_while(|_| backoff.snooze()).count()
}

#[test]
fn it_spins_then_yields_then_says_to_park() {
    watched(|| {
        let mut backoff = Backoff::default();
        while backoff.spin() {
            assert!(!backoff.should_park());
        }
        assert!(!backoff.should_park(), "the yields are still to come");
        assert!(snoozes_left(&mut backoff) > 0);
        for _ in 0..3 {
            assert!(backoff.should_park() && !backoff.spin() && !backoff.snooze());
        }
    });
}

/// How many gaps it spins for if each takes far longer than the whole spin should.
fn slow_spins(mut backoff: Backoff) -> usize {
    let spins = (0..).take_while(|_| backoff.spin());
    spins.inspect(|_| thread::sleep(BRIEF)).count()
}

#[test]
fn spinning_is_bounded_by_time_and_not_by_rounds() {
    // Four gaps read no clock, and the fifth starts it.
    watched(|| assert!(slow_spins(Backoff::new()) <= 5));
}

#[test]
fn its_time_does_not_start_until_it_spins() {
    watched(|| {
        let old = Backoff::new();
        thread::sleep(BRIEF);
        assert_eq!(slow_spins(old), slow_spins(Backoff::new()));
    });
}

#[test]
fn a_reset_starts_it_again_and_leaves_a_clone_alone() {
    watched(|| {
        let mut backoff = Backoff::new();
        snoozes_left(&mut backoff);
        let spent = backoff.clone();
        backoff.reset();
        assert!(!backoff.should_park() && spent.should_park());
        assert_eq!(backoff.spin(), Backoff::new().spin());
        assert!(snoozes_left(&mut backoff) > 0);
    });
}

#[test]
fn yielding_ends_once_it_has_lost_three_time_slices() {
    watched(|| {
        let mut backoff = Backoff::new();
        while backoff.spin() {}
        let yields = (0..).take_while(|_| backoff.snooze());
        assert_eq!(yields.inspect(|_| thread::sleep(BRIEF)).count(), 3);
        assert!(backoff.should_park());
    });
}
