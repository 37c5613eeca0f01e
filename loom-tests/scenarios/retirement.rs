//! `Relocatable`: moves, and retirement against every other call. `epoch` has `peek`.

use super::buffer::{Data, assert_queue_is_empty};
use super::table::{Fixture, Operation, Rows, choices, name_of, race, rows};
use super::task::{Task, block_on, poll_and_drop};
use crate::gate::State;
use crate::mode::Mode::{Tick, Toe};
use crate::model::{self, note};
use crate::refused::Refused;
use crate::relocatable::{InUse, Moving, Relocatable};
use crate::runner::{Scenario, Suite};
use crate::set::Set;
use crate::sys::{self, LONG};
use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// A buffer whose place is the number of writes to its data, so each can be checked by the other.
pub(super) struct Movable {
    pub(super) handle: Relocatable<u32>,
    memory: Arc<Memory>,
}

#[derive(Default)]
struct Memory {
    data: Data,
    /// std's, so the checker does not see it.
    frees: AtomicUsize,
}

sys::thread_local! {
    static CLEAN_UPS_RUN: Cell<usize> = const { Cell::new(0) };
}

impl Default for Movable {
    fn default() -> Self {
        let (handle, memory) = (Relocatable::new(0), Arc::default());
        Self { handle, memory }
    }
}

impl Movable {
    pub(super) fn read(&self, in_use: &InUse<u32>) {
        assert_eq!(self.memory.frees.load(Relaxed), 0, "use after free");
        assert_eq!(**in_use, self.memory.data.read(), "the place is stale");
    }

    pub(super) fn write(&self, moving: &mut Moving<u32>) {
        assert_eq!(self.memory.frees.load(Relaxed), 0, "use after free");
        let place = self.memory.data.write();
        assert_eq!(moving.commit(place), place - 1, "the place is stale");
    }

    pub(super) fn retire(&self) {
        let memory = Arc::clone(&self.memory);
        let retired = self.handle.retire(move |place| {
            assert_eq!(memory.data.write(), place + 1, "not the last place");
            memory.frees.fetch_add(1, Relaxed);
            CLEAN_UPS_RUN.with(|count| count.set(count.get() + 1));
        });
        note(retired.map_or("too late", |()| "retires"));
        assert_eq!(self.handle.try_tick().err(), Some(Refused::Retired));
    }
}

impl Fixture for Movable {
    fn check(&self) {
        let frees = self.memory.frees.load(Relaxed);
        assert_eq!(frees, usize::from(self.handle.is_retired()), "clean-ups");
        let flags = format!("{:?}", self.handle).replace("retired: true", "");
        assert!(!flags.contains("true"), "the word is not idle: {flags}");
        assert_eq!(self.handle.state(), State::Tack);
        assert_queue_is_empty();
    }
}

/// Notes how an acquisition ended. One that is refused must not have run a clean-up.
fn acquired<Guard>(acquire: impl FnOnce() -> Result<Guard, Refused>) -> Option<Guard> {
    let before = CLEAN_UPS_RUN.with(Cell::get);
    let result = acquire();
    assert_eq!(CLEAN_UPS_RUN.with(Cell::get), before, "a refusal cleans up");
    note(match result {
        Ok(_) => "entered",
        Err(Refused::Retired) => "retired",
        Err(_) => "refused",
    });
    result.ok()
}

fn read(buffer: &Movable, acquire: impl FnOnce() -> Result<InUse<u32>, Refused>) {
    acquired(acquire).inspect(|in_use| buffer.read(in_use));
}

fn write(buffer: &Movable, acquire: impl FnOnce() -> Result<Moving<u32>, Refused>) {
    if let Some(mut moving) = acquired(acquire) {
        buffer.write(&mut moving);
    }
}

type Row = Operation<Movable>;

pub(super) static MOVABLE: &[Row] = &[
    Row::new("retire", |b, _| b.retire()),
    Row::new("tick", |b, _| read(b, || b.handle.tick())).waits(Tick),
    Row::new("relocate", |b, _| write(b, || b.handle.relocate())).waits(Toe),
    Row::new("try_tick", |b, _| read(b, || b.handle.try_tick())).tries(Tick),
    Row::new("try_relocate", |b, _| write(b, || b.handle.try_relocate())).tries(Toe),
    Row::new("timed_relocate", |b, _| {
        write(b, || b.handle.try_relocate_for(LONG));
    })
    .waits(Toe),
    Row::new("async_tick", |b, _| {
        read(b, || block_on(b.handle.tick_async()));
    })
    .waits(Tick),
    Row::new("cancelled_relocate", |b, _| {
        let future = b.handle.relocate_async();
        write(b, || {
            poll_and_drop(future).unwrap_or(Err(Refused::TimedOut))
        });
    })
    .waits(Toe),
    Row::new("clone", |b, _| {
        let clone = acquired(|| b.handle.tick()).map(|in_use| InUse::clone(&in_use));
        clone.inspect(|clone| b.read(clone));
    })
    .waits(Tick),
    Row::new("downgrade", |b, _| {
        if let Some(mut moving) = acquired(|| b.handle.relocate()) {
            b.write(&mut moving);
            b.read(&moving.downgrade());
        }
    })
    .waits(Toe),
    Row::new("retire_while_moving", |b, _| {
        if let Some(mut moving) = acquired(|| b.handle.relocate()) {
            b.retire();
            b.write(&mut moving);
        }
    })
    .waits(Toe),
    Row::new("schedule", |b, _| drop(b.handle.schedule_toe())),
];

pub(super) fn suite() -> Suite {
    let mut all = Vec::new();
    for row in MOVABLE {
        all.push(race(vec![&MOVABLE[0], row]).cross_checked());
    }
    all.push(Scenario::new("retire+sleepers", retire_over_sleepers));
    all.push(Scenario::new("two holders leave", two_holders_leave));
    for retired in 0..2 {
        let name = format!("member {retired} of a set is retired");
        let scenario = Scenario::new(name, move || retire_a_member(retired));
        all.push(scenario.reaches("1:entered").reaches("1:retired"));
    }
    for busy in 0..2 {
        let scenario = |how, timeout, is_released| {
            let name = format!("a set waits for member {busy} {how} as the other is retired");
            let body = move || retire_the_other_member(busy, timeout, is_released);
            Scenario::new(name, body).sleeps().reaches("1:retired")
        };
        all.extend([
            scenario("for ever", Duration::MAX, false).cross_checked(),
            scenario("with a deadline", LONG, false).reaches("1:refused"),
            scenario("until its release", Duration::MAX, true).bound(2),
        ]);
    }
    let basic = rows(MOVABLE, &["tick", "relocate", "try_relocate"]);
    all.extend(choices(&basic, 2).into_iter().map(race));
    for other in ["tick", "relocate", "try_relocate"] {
        all.push(race(rows(MOVABLE, &["retire_while_moving", other])).bound(3));
    }
    let waiters = rows(MOVABLE, &["tick", "relocate", "async_tick"]);
    for waiters in choices(&waiters, 2) {
        let name = format!("{} wake while the holder stays", name_of(&waiters));
        let scenario = Scenario::new(name, move || retire_over_waiters(&waiters));
        all.push(scenario.bound(1).sleeps().never("entered"));
    }
    Suite::new(
        "retirement",
        all.into_iter().map(Scenario::with_large_stack),
    )
}

fn retire_over_sleepers() {
    let buffer = Movable::default();
    let (held, tasks) = (buffer.handle.relocate(), [Task::new(), Task::new()]);
    let mut tick = pin!(buffer.handle.tick_async());
    let mut toe = pin!(buffer.handle.relocate_async());
    assert!(tasks[0].poll(tick.as_mut()).is_pending() && tasks[1].poll(toe.as_mut()).is_pending());
    buffer.retire();
    assert!(tasks.iter().all(|task| task.is_woken()));
    assert_eq!(tasks[1].finish(toe).err(), Some(Refused::Retired));
    drop(held);
    assert_eq!(tasks[0].finish(tick).err(), Some(Refused::Retired));
    assert!(buffer.handle.schedule_toe().is_none());
    buffer.check();
}

fn retire_over_waiters(waiters: &Rows<Movable>) {
    let buffer = Movable::default();
    let mut held = buffer.handle.relocate().unwrap();
    model::scope(|scope| {
        waiters.iter().for_each(|row| row.spawn(&buffer, scope));
        scope.spawn(|| buffer.retire());
    });
    buffer.write(&mut held);
    drop(held);
    buffer.check();
}

/// Only the count of guards orders the first one's work before the clean-up.
fn two_holders_leave() {
    let buffer = &Movable::default();
    let held = [(); 2].map(|()| buffer.handle.tick().unwrap());
    model::scope(|scope| {
        for in_use in held {
            scope.spawn(move || buffer.read(&in_use));
        }
        scope.spawn(|| buffer.retire());
    });
    buffer.check();
}

/// Sorted, so that a set takes them in the same order in every execution.
fn two_by_address() -> [Movable; 2] {
    let mut buffers = [Movable::default(), Movable::default()];
    buffers.sort_by_cached_key(|buffer| std::ptr::from_ref::<u32>(&buffer.handle.tick().unwrap()));
    buffers
}

/// A set waits for one member while the other is retired. It must stop waiting even if the holder
/// never leaves.
fn retire_the_other_member(busy: usize, timeout: Duration, is_released: bool) {
    let buffers = two_by_address();
    let mut held = buffers[busy].handle.relocate().ok();
    model::scope(|scope| {
        scope.spawn(|| {
            let set = Set::ticks(buffers.iter().map(|buffer| buffer.handle.clone()));
            drop(acquired(|| set.try_acquire_for(timeout)));
        });
        scope.spawn(|| buffers[1 - busy].retire());
        if let Some(held) = held.take_if(|_| is_released) {
            scope.spawn(|| drop(held));
        }
    });
    drop(held);
    buffers.iter().for_each(Movable::check);
}

fn retire_a_member(retired: usize) {
    let buffers = two_by_address();
    let [a, b] = &buffers;
    model::scope(|scope| {
        scope.spawn(|| {
            let set = Set::new().toe(b.handle.clone()).tick(a.handle.clone());
            if let Some(mut set) = acquired(|| set.acquire()) {
                assert_eq!(set.commit(0, b.memory.data.write()), 0);
                assert_eq!(set.place(1), a.memory.data.read());
            }
        });
        scope.spawn(|| buffers[retired].retire());
    });
    buffers.iter().for_each(Movable::check);
}
