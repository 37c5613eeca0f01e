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

#[test]
fn spinning_is_bounded_by_time_and_not_by_rounds() {
    let mut backoff = Backoff::new();
    backoff.spin();
    thread::sleep(BRIEF);
    assert!(!backoff.spin());
}

#[test]
fn its_time_starts_at_the_first_spin() {
    let mut old = Backoff::new();
    thread::sleep(BRIEF);
    assert_eq!(old.spin(), Backoff::new().spin());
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
