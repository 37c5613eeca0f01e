//! Getting room: from a hole, by moving idle buffers, or last of all by waiting.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use ticktacktoe::{Condvar, MutexGuard, timings};

use super::books::{Books, Claim};
use super::plan::{self, Plan};
use super::{Allocator, Buffer};
use crate::{Error, Layout};

/// Empty bytes that belong to one thread. What it has not given away is a hole again on drop.
#[derive(Debug)]
pub(super) struct Room<'a> {
    allocator: &'a Allocator,
    range: Range<u64>,
    claim: Claim,
}

impl Room<'_> {
    pub fn range(&self) -> &Range<u64> {
        &self.range
    }

    pub fn give_to(&mut self, buffer: &Buffer, offset: u64) {
        self.claim.add_arrival(buffer, offset);
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        let Self {
            allocator, claim, ..
        } = self;
        allocator.settle(&mut allocator.books.lock(), mem::take(claim));
    }
}

impl Allocator {
    /// Takes a hole, if one fits and no request older than `age` is waiting. It never waits.
    pub(super) fn try_room(&self, layout: Layout, age: u64) -> Option<Room<'_>> {
        let mut books = self.books();
        if books.has_request_older_than(age) {
            return None;
        }
        let range = books.holes.find(layout)?;
        Some(self.claim_room(&mut books, range))
    }

    /// Gets room by any means that the policy allows. The caller must hold no buffer and no room.
    ///
    /// Gives `None` if the room stops being `wanted` while the request waits.
    pub(super) fn make_room(
        &self,
        layout: Layout,
        age: u64,
        wanted: impl Fn() -> bool,
    ) -> Result<Option<Room<'_>>, Error> {
        if let Some(room) = self.try_room(layout, age) {
            return Ok(Some(room));
        }
        if layout.size() > self.device.capacity() {
            return Err(self.books().out_of_memory(layout));
        }

        let turn = self.books.lock().join_queue(age);
        let plan = self.wait_for_plan(layout, (age, &turn), wanted);
        // The plan has its bytes, so the next request can start while this one copies.
        self.books.lock().leave_queue(age);

        let Some(mut plan) = plan? else {
            return Ok(None);
        };
        let moved = self.carry_out(&mut plan);
        let mut books = self.books();
        self.settle(&mut books, plan.claim);
        match moved {
            Ok(()) => Ok(Some(self.claim_room(&mut books, plan.room))),
            Err(Error::Stalled(_)) => Err(books.out_of_memory(layout)),
            Err(error) => Err(error),
        }
    }

    /// Requests plan oldest first, so a large one is not starved by small ones that take each hole.
    /// Only the oldest watches the table. Each of the others sleeps until its own `turn`.
    fn wait_for_plan(
        &self,
        layout: Layout,
        (age, turn): (u64, &Condvar),
        wanted: impl Fn() -> bool,
    ) -> Result<Option<Plan>, Error> {
        let mut books = self.books();
        while wanted() {
            let is_oldest = !books.has_request_older_than(age);
            if is_oldest {
                let _stage = timings::stage("plan");
                if let Some(plan) = plan::with_idle_buffers(&mut books, layout, self.policy) {
                    return Ok(Some(plan));
                }
                // Freed buffers and other threads' plans end by themselves, and may leave a hole. Only
                // when none is left to wait for is it worth holding up launches on busy buffers.
                if books.is_settled() {
                    let plan = plan::with_busy_buffers(&mut books, layout, self.policy);
                    return plan.map(Some).ok_or_else(|| books.out_of_memory(layout));
                }
            }

            let (_stage, seen) = (timings::stage("room"), books.changes);
            let is_stuck = if is_oldest {
                let has_changed = |books: &Books| books.changes != seen || !wanted();
                MutexGuard::unlocked(&mut books, || self.wait_until(has_changed)).is_err()
            } else {
                turn.wait_for(&mut books, self.policy.patience).timed_out() && books.changes == seen
            };
            books.reap();
            books.count(|it| &mut it.wake_ups);
            if is_stuck {
                return Err(books.out_of_memory(layout));
            }
        }
        Ok(None)
    }

    /// Gives a claim's bytes back, and tells the request that may be waiting for them.
    fn settle(&self, books: &mut Books, claim: Claim) {
        books.settle(claim);
        books.changes += 1;
        self.places.notify_watchers();
    }

    fn claim_room(&self, books: &mut Books, range: Range<u64>) -> Room<'_> {
        Room {
            allocator: self,
            claim: books.claim(range.clone()),
            range,
        }
    }
}

impl Books {
    fn has_request_older_than(&self, age: u64) -> bool {
        self.waiting.range(..age).next().is_some()
    }

    fn join_queue(&mut self, age: u64) -> Arc<Condvar> {
        self.count(|it| &mut it.queued);
        Arc::clone(self.waiting.entry(age).or_default())
    }

    fn leave_queue(&mut self, age: u64) {
        self.waiting.remove(&age);
        if let Some((&oldest, turn)) = self.waiting.first_key_value()
            && oldest > age
        {
            turn.notify_one();
        }
    }
}
