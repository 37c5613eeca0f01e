//! Uses the gate as a dependent without `std` would, so that every target compiles these calls.

#![no_std]

use ticktacktoe::Gate;

static GATE: Gate = Gate::new();

/// Takes a tick, a schedule and a toe in turn.
pub fn tick_tack_toe() {
    GATE.tick().tack();
    let _scheduled = GATE.schedule_toe();
    let _toe = GATE.exclusive();
}
