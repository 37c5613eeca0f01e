//! Getting room: from a hole, by moving idle buffers, or last of all by waiting.

use std::mem;
use std::ops::Range;

use ticktacktoe::timings;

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
        self.allocator.books().settle(mem::take(&mut self.claim));
        self.allocator.inbox.announce_change();
    }
}

impl Allocator {
    /// Takes a hole, if one fits and no request older than `age` is waiting. It never waits.
    pub(super) fn try_room(&self, layout: Layout, age: u64) -> Option<Room<'_>> {
        let mut books = self.books();
        if books.waiting.first().is_some_and(|&oldest| oldest < age) {
            return None;
        }
        let range = books.holes.find(layout)?;
        Some(self.claim_room(&mut books, range))
    }

    /// Gets room by any means that the policy allows. The caller must hold no guard and no room.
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

        self.books().waiting.insert(age);
        let plan = self.wait_for_plan(layout, age, wanted);
        // The plan has its bytes, so the next request can start while this one copies.
        self.books().waiting.remove(&age);
        self.inbox.announce_change();

        let Some(mut plan) = plan? else {
            return Ok(None);
        };
        let moved = self.carry_out(&mut plan);
        let mut books = self.books();
        books.settle(plan.claim);
        let room = match moved {
            Ok(()) => Ok(Some(self.claim_room(&mut books, plan.room))),
            Err(Error::Stalled(_)) => Err(books.out_of_memory(layout)),
            Err(error) => Err(error),
        };
        drop(books);
        self.inbox.announce_change();
        room
    }

    /// Requests plan oldest first, so a large one is not starved by small ones that take each hole.
    fn wait_for_plan(
        &self,
        layout: Layout,
        age: u64,
        wanted: impl Fn() -> bool,
    ) -> Result<Option<Plan>, Error> {
        loop {
            let seen = self.inbox.changes();
            let mut books = self.books();
            if !wanted() {
                return Ok(None);
            }
            if books.waiting.first() == Some(&age) {
                let _stage = timings::stage("plan");
                if let Some(plan) = plan::with_idle_buffers(&mut books, layout, self.policy) {
                    return Ok(Some(plan));
                }
                // Clean-ups and other threads' plans end by themselves, and may leave a hole. Only
                // when none is left to wait for is it worth holding up launches on busy buffers.
                if books.is_settled() {
                    let plan = plan::with_busy_buffers(&mut books, layout, self.policy);
                    return plan.map(Some).ok_or_else(|| books.out_of_memory(layout));
                }
            }
            drop(books);

            let _stage = timings::stage("room");
            if !self.inbox.wait_for_change(seen, self.policy.patience) {
                return Err(self.books().out_of_memory(layout));
            }
        }
    }

    fn claim_room(&self, books: &mut Books, range: Range<u64>) -> Room<'_> {
        Room {
            allocator: self,
            claim: books.claim(range.clone()),
            range,
        }
    }
}
