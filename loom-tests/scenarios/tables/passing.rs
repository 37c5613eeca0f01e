//! A lease that passes a move. The lease that the move waits for ends only after that one has begun.

use super::arena::Arena;
use super::undisturbed;
use crate::model;
use crate::runner::{Merging, Scenario, Suite};
use crate::sys::LONG;
use crate::table::Table;

pub(in crate::scenarios) fn suite() -> Suite {
    let all = [
        undisturbed(Scenario::new("a move", || lease(false)), 1).sleeps(),
        undisturbed(Scenario::new("a timed move", || lease(true)), 1),
    ];
    let all = all.map(|each| each.merged(Merging::Long));
    Suite::new("table leases that pass", all)
}

fn lease(is_timed: bool) {
    let arena = Arena::warm(1);
    let keys = [arena.a];
    let held = arena.leased(&keys);
    model::scope(|scope| {
        scope.spawn(|| match is_timed {
            true => arena.shift(&keys, |table, keys| table.try_relocate_for(keys, LONG)),
            false => arena.shift(&keys, Table::relocate),
        });
        scope.spawn_with_id(|| {
            arena.launch(&keys, Table::lease_passing);
            drop(held);
        });
    });
    arena.assert_idle();
}
