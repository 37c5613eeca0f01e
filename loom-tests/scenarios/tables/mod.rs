//! `Table`. Every suite's name begins with `table `, which is the filter for all of them.
//!
//! A new call is a row in `operations`, and joins the pairs and the stale calls.

mod arena;
mod operations;

mod combinations;
mod orphans;
mod passing;
mod records;
mod tenants;
mod waiting;

pub(super) use combinations::{pairs, triples};
pub(super) use orphans::suite as orphans;
pub(super) use passing::suite as passing;
pub(super) use records::suite as records;
pub(super) use tenants::suite as tenants;
pub(super) use waiting::suite as waiting;

use crate::model::Settings;
use crate::runner::Scenario;

/// A call that waits takes several times the steps of a gate's, so most such scenarios can afford a
/// second preemption or a disturbance, but not both. This gives up the disturbance.
fn undisturbed(scenario: Scenario, preemptions: usize) -> Scenario {
    scenario.settings(Settings::each(0)).bound(preemptions)
}
