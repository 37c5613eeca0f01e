//! Ticks that pass waiting toes.

use crate::*;
use std::thread;

#[test]
fn it_passes_toes_that_wait_for_a_slot_or_for_the_word() {
    watched(|| {
        for gate in [biased_gate(), BiasedGate::new()] {
            let stream = gate.tick();
            thread::scope(|scope| {
                let movers = [(); 2].map(|()| scope.spawn(|| drop(gate.exclusive())));
                wait_until("a toe waits", || gate.try_tick().is_none());
                let launch = gate.tick_passing();
                drop(stream);
                assert!(gate.try_exclusive_for(BRIEF).is_none());
                assert!(movers.iter().all(|mover| !mover.is_finished()));
                drop(launch);
            });
            assert_free(&gate);
        }
    });
}

#[test]
fn a_toe_that_was_passed_waits_for_the_word_as_any_other() {
    watched(|| {
        let gate = biased_gate();
        let stream = slot_tick(&gate);
        thread::scope(|scope| {
            scope.spawn(|| drop(gate.exclusive()));
            wait_until("the toe waits", || gate.try_tick().is_none());
            let _launch = gate.tick_passing();
            drop(stream);
            wait_for_parked_toe(&gate);
            // Under a schedule, later toes would pass its reservation without end.
            assert!(format!("{gate:?}").contains("scheduled: false"));
        });
        assert_free(&gate);
    });
}
