//! When a gate is biased, and what each call does in either state.

use crate::*;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Instant;
use ticktacktoe::{BiasedExclusive, Gate};

#[test]
fn is_small_and_can_be_shared() {
    fn shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    shareable::<BiasedGate>();
    shareable::<BiasedTick>();
    shareable::<BiasedExclusive>();
    assert_eq!(size_of::<BiasedGate>(), 24);
    static GATE: BiasedGate = BiasedGate::new();
    assert_free(&GATE);
}

#[test]
fn use_earns_the_bias_and_a_toe_ends_it() {
    let gate = BiasedGate::default();
    assert!(!is_in_slot(&gate.tick()));
    assert!((1900..2200).contains(&earn_bias(&gate)));
    for _ in 0..3 {
        slot_tick(&gate).tack();
        drop(gate.exclusive());
        assert!(!is_in_slot(&gate.tick()));
        assert!(earn_bias(&gate) >= 1900);
    }
}

#[test]
fn every_form_of_tick_earns_the_bias_and_uses_it() {
    let forms: [fn(&BiasedGate) -> Option<BiasedTick>; 3] = [
        |gate| gate.try_tick(),
        |gate| gate.try_tick_for(Duration::MAX),
        |gate| gate.try_tick_until(Instant::now()),
    ];
    for form in forms {
        let gate = BiasedGate::new();
        assert!((0..3000).any(|_| is_in_slot(&form(&gate).unwrap())));
    }
}

#[test]
fn a_toe_keeps_everyone_out() {
    for gate in [BiasedGate::new(), biased_gate()] {
        let toe = gate.exclusive();
        assert!(gate.try_tick().is_none());
        assert!(gate.try_tick_for(BRIEF).is_none());
        assert!(gate.try_tick_until(Instant::now() + BRIEF).is_none());
        assert!(gate.try_exclusive().is_none());
        assert!(gate.try_exclusive_for(BRIEF).is_none());
        drop(toe);
        assert_free(&gate);
    }
}

#[test]
fn a_tick_in_the_word_keeps_a_toe_out_of_a_biased_gate() {
    let gate = BiasedGate::new();
    let tick = gate.exclusive().downgrade();
    earn_bias(&gate);
    assert_eq!(gate.ticks(), 1);
    assert!(gate.try_exclusive().is_none());
    assert!(gate.try_exclusive_for(BRIEF).is_none());
    tick.tack();
    assert_free(&gate);
}

#[test]
fn a_try_that_sees_a_tick_leaves_the_bias() {
    let gate = biased_gate();
    let tick = slot_tick(&gate);
    let before = format!("{gate:?}");
    assert!(
        before.contains("biased: true, ticks_in_slots: 1"),
        "{before}"
    );
    assert!(gate.try_exclusive().is_none());
    assert!(gate.try_exclusive_for(Duration::ZERO).is_none());
    assert!(gate.try_exclusive_until(Instant::now()).is_none());
    assert_eq!(format!("{gate:?}"), before);
    tick.tack();
    assert!(gate.try_exclusive_for(Duration::ZERO).is_some());
}

#[test]
fn unwinding_releases_both_guards() {
    let gate = biased_gate();
    panic_message(|| {
        let _tick = slot_tick(&gate);
        panic!("in a tick");
    });
    panic_message(|| {
        let _toe = gate.try_exclusive().unwrap();
        panic!("in a toe");
    });
    assert_free(&gate);
}

#[test]
#[cfg_attr(
    all(debug_assertions, not(target_arch = "x86_64")),
    ignore = "four million unoptimised ticks take over a minute under an emulator"
)]
fn the_limit_refuses_ticks_outside_slots() {
    watched(|| {
        let gate = biased_gate();
        let most = Gate::MAX_TICKS + SLOTS_PER_ROW;
        let mut ticks: Vec<_> = (0..most).map(|_| gate.tick()).collect();
        assert!(gate.try_tick().is_none());
        assert!(gate.try_tick_for(Duration::MAX).is_none());
        assert!(panic_message(|| gate.tick()).contains("MAX_TICKS"));
        assert_eq!(gate.ticks(), most);
        ticks.clear();
        assert_free(&gate);
    });
}
