//! `BiasedGate` on real threads.

#![cfg(all(feature = "biased", feature = "relocatable"))]

#[path = "../common/mod.rs"]
mod common;
#[path = "../gate/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "this binary uses a part")]
mod support;

mod allocation;
mod bias;
mod loops;
mod passing;
#[cfg(target_os = "linux")]
mod sandbox;
mod slots;
mod stress;
mod waiting;

use std::time::Duration;
use support::*;
use ticktacktoe::{BiasedGate, BiasedTick};

/// The documented sizes of the table.
const ROWS: usize = 512;
const SLOTS_PER_ROW: usize = 16;

/// Ticks until the gate is biased, and gives how many ticks that took.
fn earn_bias(gate: &BiasedGate) -> usize {
    let mut ticks = 0;
    while !gate.is_biased() {
        assert!(ticks < 1_100_000, "the bias does not return: {gate:?}");
        gate.tick().tack();
        ticks += 1;
    }
    ticks
}

fn biased_gate() -> BiasedGate {
    let gate = BiasedGate::new();
    earn_bias(&gate);
    gate
}

fn is_in_slot(tick: &BiasedTick) -> bool {
    format!("{tick:?}").contains("in_slot: true")
}

#[track_caller]
fn slot_tick(gate: &BiasedGate) -> BiasedTick<'_> {
    let tick = gate.tick();
    assert!(is_in_slot(&tick), "the tick is in the word: {gate:?}");
    tick
}

/// Checks that nothing holds the gate, in its word or in a slot.
#[track_caller]
fn assert_free(gate: &BiasedGate) {
    assert_eq!(gate.ticks(), 0, "{gate:?}");
    assert!(gate.try_tick().is_some(), "refused a tick: {gate:?}");
    assert!(gate.try_exclusive().is_some(), "refused a toe: {gate:?}");
}
