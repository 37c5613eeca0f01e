//! A refused lease's rounds, the order in which words are taken, and waiting for room.

use super::arena::{Arena, Place, warm};
use super::undisturbed;
use crate::mode::Mode::{self, Tick, Toe};
use crate::model::{self, note};
use crate::refused::{Denied, Refused};
use crate::runner::{Options, Scenario, Suite};
use crate::scenarios::task::{Task, block_on, poll_and_drop};
use crate::sys::{LEASE_ROUNDS, LONG, SHORT};
use crate::table::{Key, Lease, Relocation, Table, Watch};
use std::pin::{Pin, pin};
use std::rc::Rc;

type Leasing<'a> = Pin<Box<dyn Future<Output = Result<Lease<Place>, Denied>> + 'a>>;

/// A lease of `keys`, which are `a` and `b`, that is refused in each of its rounds but the last. It is
/// asleep on `a`, whose toe this gives.
fn unlucky<'a>(
    arena: &'a Arena,
    keys: &'a [Key],
    task: &Rc<Task>,
) -> (Leasing<'a>, Relocation<Place>) {
    // The key that it waits for with this many rounds to come after.
    let toe = |left: usize| arena.table.try_relocate(&[[arena.a, arena.b][left % 2]]);
    let mut leasing: Leasing = Box::pin(arena.table.lease_async(keys));
    let mut held = None;
    for left in (0..LEASE_ROUNDS).rev() {
        held = Some(toe(left).expect("a refused lease holds nothing"));
        assert!(model::as_new_thread(|| task
            .poll(leasing.as_mut())
            .is_pending()));
    }
    (leasing, held.expect("there is a round"))
}

/// After its rounds it has a tick on `a` while it waits for `b`, so toes cannot take turns for ever.
fn fallback(what: &str, other: fn(&Arena, Relocation<Place>), is_cancelled: bool) -> Scenario {
    Scenario::new(
        format!("a lease that counts itself in, {what}"),
        move || {
            let (arena, task) = (Arena::warm(1), Task::new());
            let keys = [arena.b, arena.a];
            let (mut leasing, on_a) = unlucky(&arena, &keys, &task);
            let on_b = arena.table.try_relocate(&[arena.b]).unwrap();
            drop(on_a);
            assert!(model::as_new_thread(|| task
                .poll(leasing.as_mut())
                .is_pending()));
            assert_eq!(arena.table.busy(&[arena.a]), [true]);
            model::scope(|scope| {
                scope.spawn_with_id(|| match is_cancelled {
                    true => drop(leasing),
                    false => arena.launch(&keys, |_, _| task.finish(pin!(leasing))),
                });
                scope.spawn(|| other(&arena, on_b));
            });
            arena.assert_idle();
        },
    )
}

fn move_a_next(arena: &Arena, on_b: Relocation<Place>) {
    arena.write_all(on_b);
    arena.shift(&[arena.a], Table::relocate);
}

fn retire_a(arena: &Arena, on_b: Relocation<Place>) {
    arena.write_all(on_b);
    arena.retire(arena.a);
    arena.reap();
}

/// Its last round races the toe that may refuse it.
fn last_round() {
    let (arena, task) = (Arena::warm(1), Task::new());
    let keys = [arena.b, arena.a];
    let (leasing, on_a) = unlucky(&arena, &keys, &task);
    drop(on_a);
    model::scope(|scope| {
        scope.spawn_with_id(|| arena.launch(&keys, |_, _| task.finish(pin!(leasing))));
        scope.spawn(|| arena.shift(&[arena.b], Table::relocate));
    });
    arena.assert_idle();
}

/// A thread's lease, which toes on one buffer after the other may refuse in every round.
fn toes_take_turns() {
    let arena = Arena::warm(1);
    let keys = [arena.a, arena.b];
    let mut held = arena.table.relocate(&keys[..1]).unwrap();
    model::scope(|scope| {
        scope.spawn_with_id(|| arena.launch(&keys, Table::lease));
        scope.spawn(|| {
            for round in 1..=LEASE_ROUNDS {
                let next = arena.table.relocate_idle(&[keys[round % 2]]);
                arena.write_all(std::mem::replace(&mut held, next));
            }
            arena.write_all(held);
        });
    });
    arena.assert_idle();
}

/// A toe that gives up behind a lease must let in the lease that waits behind it.
fn toe_gives_up() {
    let arena = Arena::warm(2);
    let first = arena.leased(&[arena.a]);
    model::scope(|scope| {
        scope.spawn_with_id(|| arena.launch(&[arena.a], Table::lease));
        scope.spawn(|| {
            let denied = arena.table.try_relocate_for(&[arena.a], SHORT).unwrap_err();
            assert_eq!((denied.index, denied.why), (0, Refused::TimedOut));
        });
    });
    drop(first);
    arena.assert_idle();
}

fn opposite_orders(modes: [Mode; 2]) -> Scenario {
    let scenario = Scenario::new(format!("opposite orders of {modes:?}"), move || {
        let arena = &Arena::cold();
        let take = |keys: [Key; 2]| {
            let requests = [0, 1].map(|index| (keys[index], modes[index]));
            let mut both = arena.table.acquire(&requests).unwrap();
            arena.read_at(keys[0], *both.place(0));
            arena.write(&mut both, 1);
        };
        model::scope(|scope| {
            scope.spawn(|| take([arena.a, arena.b]));
            scope.spawn(|| take([arena.b, arena.a]));
        });
        arena.assert_idle();
    });
    scenario.sleeps()
}

/// Waits until `key` can be evicted, and writes it.
fn evict(arena: &Arena, key: Key, wait: fn(&mut Watch<Place>)) {
    let mut watch = arena.table.watch();
    loop {
        match arena.table.relocate_idle(&[key]) {
            idle if idle.is_empty() => wait(&mut watch),
            idle => break arena.write_all(idle),
        }
    }
}

fn room_from_a_tack(how: &str, wait: fn(&mut Watch<Place>)) -> Scenario {
    let scenario = Scenario::new(format!("room from a tack, {how}"), move || {
        let arena = Arena::cold();
        let lease = arena.leased(&[arena.a]);
        model::scope(|scope| {
            scope.spawn(|| evict(&arena, arena.a, wait));
            scope.spawn(|| arena.read(&{ lease }, &[arena.a]));
        });
        arena.assert_idle();
    });
    scenario.sleeps()
}

fn wait_twice_if_need_be(watch: &mut Watch<Place>) {
    if watch.wait_for(LONG).is_err() {
        note("timed out");
        watch.wait();
    }
}

fn wait_after_a_cancellation(watch: &mut Watch<Place>) {
    if poll_and_drop(watch.wait_async()).is_none() {
        note("cancelled");
        watch.wait();
    }
}

/// One end wakes both.
fn two_watches() {
    let arena = Arena::cold();
    let lease = arena.leased(&[arena.a]);
    let watches = [(); 2].map(|()| arena.table.watch());
    model::scope(|scope| {
        for mut watch in watches {
            scope.spawn(move || watch.wait());
        }
        scope.spawn(|| drop(lease));
    });
    arena.assert_idle();
}

/// A lease that was woken for `a` ticks it, is refused by `b`, and waits for that. The watcher has
/// the toe of `b`, as a thread does that needs room to load it, and must learn that `a` is idle again.
fn room_from_a_lease_that_waits_on() {
    let (arena, task) = (Arena::warm(1), Task::new());
    let keys = [arena.a, arena.b];
    let [on_a, on_b] = keys.map(|key| arena.table.relocate(&[key]).unwrap());
    let mut leasing = Box::pin(arena.table.lease_async(&keys));
    assert!(model::as_new_thread(|| task
        .poll(leasing.as_mut())
        .is_pending()));
    drop(on_a);
    model::scope(|scope| {
        scope.spawn_with_id(|| _ = task.poll(leasing.as_mut()).map(|_| panic!("`b` is held")));
        scope.spawn(|| arena.watch_a());
    });
    drop((leasing, on_b));
    arena.assert_idle();
}

/// The rest of the relocation outlives the scope.
fn room_from_a_partial_release() {
    let arena = Arena::cold();
    let mut both = arena.table.relocate(&[arena.a, arena.b]).unwrap();
    model::scope(|scope| {
        scope.spawn(|| arena.watch_a());
        scope.spawn(|| both.release(0));
    });
    drop(both);
    arena.assert_idle();
}

/// The lease outlives the scope, and so does the retired buffer.
fn room_from_a_retirement() {
    let arena = Arena::cold();
    let lease = arena.leased(&[arena.a]);
    model::scope(|scope| {
        scope.spawn(|| arena.watch_a());
        scope.spawn(|| arena.retire(arena.a));
    });
    drop(lease);
    arena.assert_idle();
}

/// A lease that outlives the scope shows `a` for a moment, and takes it back when `c` is retired.
fn room_from_a_refused_extension() {
    let arena = Arena::cold();
    let c = arena.insert();
    warm(&arena.table, 1, 1, &[c; 3]);
    let mut lease = Some(arena.leased(&[arena.b]));
    model::scope(|scope| {
        scope.spawn(|| {
            arena.retire(c);
            arena.watch_a();
        });
        scope.spawn(|| drop(lease.take_if(|lease| lease.try_extend(&[arena.a, c]).is_ok())));
    });
    drop(lease);
    arena.assert_idle();
}

/// A waiter that was woken in vain has a reservation, which keeps toes out until it is cancelled.
fn room_from_a_cancelled_reservation() {
    let (arena, task) = (Arena::warm(1), Task::new());
    let keys = [arena.a];
    let mut leasing = Box::pin(arena.table.lease_async(&keys));
    for _ in 0..2 {
        let _toe = arena.table.try_relocate(&keys).unwrap();
        assert!(model::as_new_thread(|| task
            .poll(leasing.as_mut())
            .is_pending()));
    }
    assert_eq!(arena.table.busy(&keys), [true]);
    model::scope(|scope| {
        scope.spawn(|| arena.watch_a());
        scope.spawn(|| drop(leasing));
    });
    arena.assert_idle();
}

pub(crate) fn suite(options: &Options) -> Suite {
    let room = |from: &str, body: fn()| Scenario::new(format!("room from {from}"), body).sleeps();
    let unbounded = [
        room("a partial release", room_from_a_partial_release),
        room("a retirement", room_from_a_retirement),
        room("a cancelled reservation", room_from_a_cancelled_reservation),
    ];
    let bounded = [
        room_from_a_tack("for a thread", Watch::wait),
        room_from_a_tack("for a task", |watch| block_on(watch.wait_async())),
        room_from_a_tack("with a deadline", wait_twice_if_need_be).reaches("timed out"),
        room_from_a_tack("after a cancellation", wait_after_a_cancellation).reaches("cancelled"),
        room("a refused extension", room_from_a_refused_extension),
    ];
    let long = [
        room("a lease that waits on", room_from_a_lease_that_waits_on),
        Scenario::new("room for two watches", two_watches).sleeps(),
        fallback("and a toe that comes next", move_a_next, false).sleeps(),
        fallback("and is cancelled", move_a_next, true).sleeps(),
        fallback("and is retired", retire_a, false)
            .reaches("1:retired")
            .reaches("1:entered"),
        Scenario::new("a lease's last round", last_round).sleeps(),
    ];
    let longest = [
        Scenario::new("a toe gives up ahead of a lease", toe_gives_up).sleeps(),
        opposite_orders([Toe, Toe]),
        opposite_orders([Tick, Toe]),
    ];
    let turns = Scenario::new("toes take turns against a lease", toes_take_turns).sleeps();
    let turns = match options.is_deep {
        true => undisturbed(turns, 1),
        false => turns.sampled(1000),
    };
    let all = (unbounded.into_iter())
        .chain(bounded.map(|scenario| scenario.bound(2)))
        .chain(long.map(|scenario| undisturbed(scenario, 2)))
        .chain(longest.map(|scenario| undisturbed(scenario, 1)))
        .chain([turns]);
    Suite::new("table waiting", all)
}
