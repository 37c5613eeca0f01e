//! The table's calls against one another.

use super::arena::Arena;
use super::operations::{OPERATIONS, Row, WAITING};
use super::undisturbed;
use crate::mode::Mode::{self, Tick, Toe};
use crate::model;
use crate::runner::{Merging, Options, Scenario, Suite};
use crate::scenarios::table::{Rows, choices, name_of, rows};

/// Each of `rows` on a thread of its own.
///
/// A lease and a move may refuse each other, so unlike a gate a table may refuse all of its tries.
fn race(rows: Rows<Arena>, suffix: &str) -> Scenario {
    let count = |is: fn(&Row) -> bool| rows.iter().filter(|row| is(row)).count();
    let (leasers, toes) = (
        count(|row| row.needs_owner_id),
        count(|row| row.holds == Some(Toe)),
    );
    let only_leases = count(|row| row.needs_owner_id && row.holds == Some(Tick)) == rows.len();
    let records = 1 + count(|row| row.name == "clone").min(1);
    let holders = count(|row| row.holds.is_some());
    let must_sleep = rows.iter().any(|row| match row.waits_for {
        Some(Toe) => holders > 1,
        Some(Tick) => toes > 0,
        None => false,
    });

    let scenario = Scenario::new(name_of(&rows) + suffix, move || {
        let arena = Arena::with_records(leasers, records);
        arena.touch(leasers);
        model::scope(|scope| rows.iter().for_each(|row| row.spawn(&arena, scope)));
        arena.assert_idle();
    });
    scenario.merged(Merging::OnRequest).expect(move |found| {
        assert!(found.has_slept || !must_sleep, "no thread ever slept");
        let is_shared = !found.has_slept && found.outcomes().len() == 1 && !found.has("refused");
        assert!(
            is_shared || !only_leases,
            "a lease kept out a lease: {found}"
        );
    })
}

/// The rows whose steps the others repeat. Only their pairs get a second preemption outside the deep run.
const BASIC: &[&str] = &[
    "lease",
    "try_lease",
    "async_lease",
    "relocate",
    "try_relocate",
    "async_relocate",
    "relocate_idle",
    "reap",
];

/// Whether the search of `pair` with no bound takes a moment.
fn is_short(pair: &Rows<Arena>) -> bool {
    let is_in = |names: &'static [&str]| move |row: &&Row| names.contains(&row.name);
    pair.iter().any(is_in(&["peek", "busy", "retire"]))
        || pair.iter().all(is_in(&["reap", "reuse"]))
        || pair
            .iter()
            .all(|row| row.name.split('_').any(|word| word == "lease"))
}

pub(crate) fn pairs(options: &Options) -> Suite {
    let mut all = Vec::new();
    for pair in choices(&OPERATIONS.iter().collect::<Vec<_>>(), 2) {
        if is_short(&pair) {
            all.push(race(pair, ""));
            continue;
        }
        let is_basic = pair.iter().all(|row| BASIC.contains(&row.name));
        let preemptions = if is_basic || options.is_deep { 2 } else { 1 };
        all.push(undisturbed(race(pair.clone(), ""), preemptions).merged(Merging::Long));
        if options.is_deep || pair.iter().all(|row| WAITING.contains(&row.name)) {
            all.push(race(pair, ", disturbed").bound(1).unmixed());
        }
    }
    Suite::new("table pairs", all)
}

/// A triple whose first call has entered before the scope, and only has to leave.
fn behind(holder: Mode, waiters: Rows<Arena>) -> Scenario {
    let name = format!("{} behind a {holder:?}", name_of(&waiters));
    let scenario = Scenario::new(name, move || {
        let leasers = waiters.iter().filter(|row| row.needs_owner_id).count();
        let arena = Arena::warm(leasers);
        arena.touch(leasers.max((holder == Tick).into()));
        let lease = (holder == Tick).then(|| arena.leased(&[arena.a]));
        let toe = (holder == Toe).then(|| arena.table.relocate(&[arena.a]).unwrap());
        model::scope(|scope| {
            waiters.iter().for_each(|row| row.spawn(&arena, scope));
            scope.spawn(|| {
                lease.inspect(|lease| arena.read(lease, &[arena.a]));
                toe.into_iter().for_each(|toe| arena.write_all(toe));
            });
        });
        arena.assert_idle();
    });
    scenario.merged(Merging::Long).sleeps()
}

pub(crate) fn triples(options: &Options) -> Suite {
    let mut all = Vec::new();
    for triple in choices(&rows(OPERATIONS, WAITING), 3) {
        // With a deadline the search for every order can take minutes, which CI does not have.
        let when = match triple.iter().any(|row| row.name.starts_with("timed")) {
            true => Merging::OnRequest,
            false => Merging::Long,
        };
        all.push(race(triple, "").sampled(100).merged(when));
    }
    for pair in choices(&rows(OPERATIONS, WAITING), 2) {
        let blocks = pair.iter().all(|row| WAITING[..2].contains(&row.name));
        // Leases do not wait for a lease.
        let has_toe = pair.iter().any(|row| row.holds == Some(Toe));
        for holder in [Tick, Toe].into_iter().filter(|&it| it == Toe || has_toe) {
            let scenario = behind(holder, pair.clone());
            // With stale loads, one preemption behind a toe takes loom a minute or more.
            all.push(match blocks && (holder == Tick || options.is_deep) {
                true => undisturbed(scenario, 1),
                false => scenario.sampled(200),
            });
        }
    }
    Suite::new("table triples", all)
}
