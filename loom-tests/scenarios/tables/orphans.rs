//! The last handle goes while leases live, end or are cloned. Whoever is last frees the table, once,
//! and after everybody else's last touch of it.

use super::arena::{acquired, warm};
use crate::model::{self, Scope, note};
use crate::runner::{Scenario, Suite};
use crate::scenarios::buffer::{Data, assert_queue_is_empty};
use crate::table::{Key, Lease, Table};
use std::cell::Cell;
use std::rc::Rc;

/// A place whose drop is a write to its data. The model's atomics and cells report any other use of
/// a table that has been freed.
struct Owned {
    data: Data,
    drops: Rc<Cell<usize>>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.data.write();
        self.drops.set(self.drops.get() + 1);
        note("frees");
    }
}

/// The only handle of a table of one buffer, and a lease of that.
struct Last {
    table: Table<Owned>,
    key: Key,
    /// It is in the last record, after those that the first thread with an id has.
    lease: Lease<Owned>,
}

type Spawn = for<'scope> fn(Last, &'scope Scope<'scope, '_>);

fn scenario(name: &str, spawn: Spawn) -> Scenario {
    let scenario = Scenario::new(name, move || {
        let (table, drops) = (Table::new(), Rc::<Cell<usize>>::default());
        let key = table.insert(Owned {
            data: Data::default(),
            drops: Rc::clone(&drops),
        });
        warm(&table, 1, 1, &[key]);
        let lease = model::as_new_thread(|| {
            let _first = table.try_lease(&[key]);
            model::as_new_thread(|| table.try_lease(&[key]).unwrap())
        });
        model::reserve_atomics(8);
        model::scope(|scope| spawn(Last { table, key, lease }, scope));
        assert_eq!(drops.get(), 1, "how often the place was dropped");
        assert_queue_is_empty();
    });
    scenario.reaches("1:frees").reaches("2:frees")
}

fn use_and_tack(lease: Lease<Owned>) {
    lease.places().for_each(|place| _ = place.data.read());
}

fn clone_and_tack(lease: Lease<Owned>) -> Lease<Owned> {
    lease.clone()
}

pub(crate) fn suite() -> Suite {
    let all = [
        scenario("a tack", |Last { table, lease, .. }, scope| {
            scope.spawn(move || use_and_tack(lease));
            scope.spawn(move || drop(table));
        }),
        scenario(
            "a tack in a callback",
            |Last { table, lease, .. }, scope| {
                let raw = lease.into_raw();
                // SAFETY: it is this lease's pointer, and is taken back once.
                scope.spawn(move || use_and_tack(unsafe { Lease::from_raw(raw) }));
                scope.spawn(move || drop(table));
            },
        ),
        scenario("a clone", |Last { table, lease, .. }, scope| {
            scope.spawn_with_id(move || use_and_tack(clone_and_tack(lease)));
            scope.spawn(move || drop(table));
        })
        .bound(3),
        scenario("a clone's clone", |Last { table, lease, .. }, scope| {
            scope.spawn_with_id(move || use_and_tack(clone_and_tack(clone_and_tack(lease))));
            scope.spawn(move || drop(table));
        })
        .bound(2),
        scenario(
            "an extension",
            |Last {
                 table,
                 key,
                 mut lease,
             },
             scope| {
                scope.spawn(move || {
                    lease.try_extend(&[key]).unwrap();
                    use_and_tack(lease);
                });
                scope.spawn(move || drop(table));
            },
        )
        .bound(3),
        scenario("a retired buffer", |Last { table, key, lease }, scope| {
            table.retire(key).unwrap();
            scope.spawn(move || use_and_tack(lease));
            scope.spawn(move || drop(table));
        }),
        scenario("two orphans", |Last { table, lease, .. }, scope| {
            drop(table);
            let clone = model::as_new_thread(|| lease.clone());
            scope.spawn(move || use_and_tack(lease));
            scope.spawn(move || use_and_tack(clone));
        }),
        scenario("two tacks", |Last { table, lease, .. }, scope| {
            let clone = model::as_new_thread(|| lease.clone());
            scope.spawn(move || use_and_tack(lease));
            scope.spawn(move || use_and_tack(clone));
            scope.spawn(move || drop(table));
        })
        .bound(2),
        scenario(
            "a lease from another handle",
            |Last { table, key, .. }, scope| {
                let other = table.clone();
                scope.spawn_with_id(move || {
                    let lease = other.lease(&[key]).unwrap();
                    drop(other);
                    use_and_tack(lease);
                });
                scope.spawn(move || drop(table));
            },
        ),
        scenario("a downgrade", |Last { table, key, lease }, scope| {
            drop(lease);
            let relocation = table.relocate(&[key]).unwrap();
            scope.spawn_with_id(move || use_and_tack(relocation.downgrade()));
            scope.spawn(move || drop(table));
        }),
        scenario(
            "a tack that wakes a toe",
            |Last { table, key, lease }, scope| {
                scope.spawn(move || use_and_tack(lease));
                scope.spawn(move || {
                    _ = acquired(table.relocate(&[key]))
                        .unwrap()
                        .place(0)
                        .data
                        .write()
                });
            },
        )
        .bound(3)
        .sleeps(),
        scenario(
            "a tack that wakes a watch",
            |Last { table, lease, .. }, scope| {
                let mut watch = table.watch();
                scope.spawn(move || use_and_tack(lease));
                scope.spawn(move || watch.wait());
            },
        )
        .sleeps(),
        scenario(
            "a tack under a watch that goes",
            |Last { table, lease, .. }, scope| {
                let watch = table.watch();
                scope.spawn(move || use_and_tack(lease));
                scope.spawn(move || drop(watch));
            },
        )
        .bound(3),
    ];
    Suite::new("table orphans", all)
}
