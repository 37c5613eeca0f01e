//! Records that are reused, grow, shrink or are cloned while a toe or a reaper scans them.

use super::arena::{Arena, Place, acquired, warm};
use super::undisturbed;
use crate::model::{self, note};
use crate::runner::{Scenario, Suite};
use crate::scenarios::task::Task;
use crate::table::{Key, Lease, Table};
use std::pin::pin;
use std::task::Poll;

/// What looks for the leases of `a`, and writes the buffer if it finds none.
#[derive(Clone, Copy)]
struct Scanner {
    name: &'static str,
    /// Runs before the scope, once `a` is leased.
    prepare: fn(&Arena),
    run: fn(&Arena),
}

const TOE: Scanner = Scanner {
    name: "a toe",
    prepare: |_| (),
    run: |arena| arena.shift(&[arena.a], Table::relocate),
};

const EVICTOR: Scanner = Scanner {
    name: "an evictor",
    prepare: |_| (),
    run: |arena| {
        let idle = arena.table.relocate_idle(&[arena.a]);
        note(if idle.is_empty() { "left" } else { "entered" });
        arena.write_all(idle);
    },
};

/// The same scan as a toe's, with the fewest steps around it.
const REAPER: Scanner = Scanner {
    name: "a reaper",
    prepare: |arena| arena.table.retire(arena.a).unwrap(),
    run: |arena| _ = arena.reap(),
};

/// One thread has a lease of `a` in a record with room for one key, and another scans for it.
fn against(scanner: Scanner, what: &str, holder: fn(&Arena, Lease<Place>)) -> Scenario {
    Scenario::new(format!("{what} against {}", scanner.name), move || {
        let arena = Arena::cold();
        let lease = arena.leased(&[arena.a]);
        (scanner.prepare)(&arena);
        model::scope(|scope| {
            scope.spawn_with_id(|| holder(&arena, lease));
            scope.spawn(|| (scanner.run)(&arena));
        });
        arena.assert_idle();
    })
}

fn use_and_tack(arena: &Arena, lease: Lease<Place>) {
    arena.read(&lease, &[arena.a]);
}

fn reuse_for_another(arena: &Arena, lease: Lease<Place>) {
    use_and_tack(arena, lease);
    arena.launch(&[arena.b], Table::try_lease);
}

fn reuse_for_the_same(arena: &Arena, lease: Lease<Place>) {
    use_and_tack(arena, lease);
    arena.launch(&[arena.a], Table::try_lease);
}

fn reuse_for_more(arena: &Arena, lease: Lease<Place>) {
    use_and_tack(arena, lease);
    arena.launch(&[arena.b, arena.a], Table::try_lease);
}

fn outgrow(arena: &Arena, mut lease: Lease<Place>) {
    lease.try_extend(&[arena.b]).unwrap();
    arena.read(&lease, &[arena.a, arena.b]);
}

fn clone_and_tack(arena: &Arena, lease: Lease<Place>) {
    let clone = lease.clone();
    drop(lease);
    use_and_tack(arena, clone);
}

/// A lease of `a` in the last of three records. The clones of the first thread with an id go to the
/// first two, which a scan may have passed by the time that it finds the original gone.
fn leased_late() -> (Arena, Lease<Place>) {
    let arena = Arena::cold();
    let lease = model::as_new_thread(|| {
        let _earlier = [(); 2].map(|()| arena.table.try_lease(&[arena.a]).unwrap());
        arena.leased(&[arena.a])
    });
    (arena, lease)
}

fn clones_behind(scanner: Scanner, count: usize) -> Scenario {
    let what = if count == 1 {
        "a clone"
    } else {
        "a clone's clone"
    };
    Scenario::new(format!("{what} behind {}", scanner.name), move || {
        let (arena, mut lease) = leased_late();
        (scanner.prepare)(&arena);
        model::scope(|scope| {
            scope.spawn_with_id(|| {
                (0..count).for_each(|_| lease = lease.clone());
                use_and_tack(&arena, lease);
            });
            scope.spawn(|| (scanner.run)(&arena));
        });
        arena.assert_idle();
    })
}

/// Whoever scans next has to clear the flag that a clone has left, or an idle buffer would be refused.
fn flag_of_an_abandoned_toe() {
    let arena = Arena::with_records(1, 2);
    let (lease, keys) = (arena.leased(&[arena.a]), [arena.a]);
    let mut toe = Box::pin(arena.table.relocate_async(&keys));
    assert!(Task::new().poll(toe.as_mut()).is_pending());
    model::scope(|scope| {
        scope.spawn_with_id(|| clone_and_tack(&arena, lease));
        scope.spawn(|| drop(toe));
    });
    arena.write_all(arena.table.try_relocate(&keys).unwrap());
    arena.assert_idle();
}

/// The ring's thread learns of the tack only from the record, and the scan only from that thread.
fn reuse_after_a_tack_elsewhere() {
    let arena = Arena::cold();
    let lease = arena.leased(&[arena.a]);
    (REAPER.prepare)(&arena);
    model::scope(|scope| {
        scope.spawn_with_id(|| arena.launch(&[arena.b], Table::try_lease));
        scope.spawn(|| use_and_tack(&arena, lease));
        scope.spawn(|| (REAPER.run)(&arena));
    });
    arena.assert_idle();
}

/// The lease outlives the scope, so a toe that has seen a refused key needs the wake-up of `shrink`.
fn refused_extension() {
    let arena = Arena::cold();
    let mut lease = arena.leased(&[arena.b]);
    model::scope(|scope| {
        scope.spawn_with_id(|| {
            if acquired(lease.try_extend(&[arena.a])).is_some() {
                arena.read(&lease, &[arena.b, arena.a]);
                lease = arena.table.try_lease(&[arena.b]).unwrap();
            }
        });
        scope.spawn(|| (TOE.run)(&arena));
    });
    arena.read(&lease, &[arena.b]);
    drop(lease);
    arena.assert_idle();
}

/// A toe waits for one lease, and not for its record to be empty.
fn record_that_stays_in_use() {
    let arena = Arena::cold();
    let (lease, mut next) = (arena.leased(&[arena.a]), None);
    model::scope(|scope| {
        scope.spawn_with_id(|| {
            use_and_tack(&arena, lease);
            next = Some(arena.table.try_lease(&[arena.b]).unwrap());
        });
        scope.spawn(|| (TOE.run)(&arena));
    });
    drop(next);
    arena.assert_idle();
}

fn first_lease(scanner: Scanner) -> Scenario {
    let name = format!("the table's first lease against {}", scanner.name);
    Scenario::new(name, move || {
        let arena = Arena::cold();
        model::scope(|scope| {
            scope.spawn_with_id(|| arena.launch(&[arena.a], Table::try_lease));
            scope.spawn(|| (scanner.run)(&arena));
        });
        arena.assert_idle();
    })
}

/// With `take_ids`, one thread may end and leave its ring, with a lease in it, to the other.
fn two_first_leases(take_ids: bool) {
    let arena = Arena::cold();
    model::reserve_atomics(12);
    let mut leases = [None, None];
    model::scope(|scope| {
        for (lease, key) in leases.iter_mut().zip([arena.a, arena.b]) {
            let table = &arena.table;
            let run = move || *lease = Some(table.try_lease(&[key]).unwrap());
            match take_ids {
                true => scope.spawn(run),
                false => scope.spawn_with_id(run),
            }
        }
    });
    assert_eq!(arena.table.busy(&[arena.a, arena.b]), [true; 2]);
    drop(leases);
    arena.assert_idle();
}

/// More keys than `Wanted` compares one by one, and repeats among them.
fn many_keys() {
    let arena = Arena::cold();
    let (a, b) = (arena.a, arena.b);
    let keys: [Key; 5] = [b, a, b, a, a];
    warm(&arena.table, 1, 1, &[a]);
    model::scope(|scope| {
        scope.spawn_with_id(|| arena.launch(&[a], Table::try_lease));
        scope.spawn(|| {
            let idle = arena.table.relocate_idle(&keys);
            let taken: Vec<_> = (0..idle.len()).map(|index| idle.key(index)).collect();
            assert!(taken == [b, a] || taken == [b], "it took {taken:?}");
            note(if taken == [b] { "one" } else { "both" });
            arena.write_all(idle);
        });
    });
    arena.assert_idle();
}

/// A toe that sleeps on one record must go on to the other.
fn two_leases_in_the_way() {
    let arena = Arena::warm(1);
    let (leases, keys) = ([(); 2].map(|()| arena.leased(&[arena.a])), [arena.a]);
    let task = Task::new();
    {
        let mut toe = pin!(arena.table.relocate_async(&keys));
        assert!(matches!(task.poll(toe.as_mut()), Poll::Pending));
        model::scope(|scope| {
            for lease in leases {
                scope.spawn(|| use_and_tack(&arena, lease));
            }
            scope.spawn(|| arena.write_all(task.finish(toe).unwrap()));
        });
    }
    arena.assert_idle();
}

pub(crate) fn suite() -> Suite {
    let mut all = Vec::new();
    for scanner in [REAPER, EVICTOR, TOE] {
        let limit = |scenario: Scenario, unbounded: &[&str]| match scanner.name {
            name if unbounded.contains(&name) => scenario,
            name if name == TOE.name => undisturbed(scenario, 2),
            _ => scenario.bound(2),
        };
        let (tries, reaper) = (&[REAPER.name, EVICTOR.name], &[REAPER.name]);
        all.extend([
            limit(against(scanner, "a tack", use_and_tack), tries),
            limit(
                against(scanner, "reuse for another buffer", reuse_for_another),
                reaper,
            ),
            limit(
                against(scanner, "reuse for the same buffer", reuse_for_the_same),
                reaper,
            ),
            limit(against(scanner, "reuse for more keys", reuse_for_more), &[]),
            limit(
                against(scanner, "an array that is outgrown", outgrow),
                tries,
            ),
            limit(
                against(scanner, "a ring that grows", clone_and_tack),
                &[EVICTOR.name],
            ),
            limit(clones_behind(scanner, 1), tries),
            limit(clones_behind(scanner, 2), &[]),
        ]);
    }
    let bounded = [
        first_lease(EVICTOR),
        first_lease(TOE),
        Scenario::new("two first leases", || two_first_leases(false)),
        Scenario::new("a ring passes to the next thread", || {
            two_first_leases(true)
        }),
        Scenario::new("reuse after a tack elsewhere", reuse_after_a_tack_elsewhere),
        Scenario::new("a record that stays in use", record_that_stays_in_use).sleeps(),
        Scenario::new("a refused extension", refused_extension)
            .reaches("1:refused")
            .sleeps(),
        Scenario::new("the flag of an abandoned toe", flag_of_an_abandoned_toe),
        Scenario::new("many keys", many_keys)
            .reaches("2:one")
            .reaches("2:both"),
    ];
    all.extend(bounded.map(|scenario| scenario.bound(2)));
    let two = Scenario::new("two leases in the way", two_leases_in_the_way);
    all.push(undisturbed(two, 2).sleeps());
    Suite::new("table records", all)
}
