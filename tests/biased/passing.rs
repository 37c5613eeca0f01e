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
