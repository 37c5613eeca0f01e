//! The launch side: holding buffers still while a kernel uses them.

use std::cmp::Reverse;

use parking_lot::{ArcRwLockReadGuard, RawRwLock};
use ticktacktoe::{Denied, Mode, Refused, timings};

use super::room::Room;
use super::{Allocator, Buffer, Place};
use crate::{Error, Fence, Layout};

/// Keeps some buffers where they are, for one launch. Drop it when the device has finished.
#[derive(Debug)]
#[must_use = "the buffers can move as soon as the lease is dropped"]
pub struct Lease {
    buffers: Vec<Leased>,
    guards: Option<Guards>,
    fence: Fence,
}

/// One buffer of a [`Lease`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leased {
    /// Its [`Buffer::id`].
    pub id: u64,
    /// Where it is in the arena, for as long as the lease lasts.
    pub offset: u64,
    /// Its size in bytes.
    pub size: u64,
    /// How many leases it had before this one. They have all ended.
    pub earlier_launches: u64,
}

#[derive(Debug)]
struct Guards {
    ticks: ticktacktoe::Lease<Place>,
    _arena: Option<ArcRwLockReadGuard<RawRwLock, ()>>,
}

impl Lease {
    /// The buffers, each once, in order of falling alignment and then of id.
    pub fn buffers(&self) -> &[Leased] {
        &self.buffers
    }

    /// A fence that passes when the lease ends.
    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// Ends the ticks now, while launches stay in order. **This is the bug that gates prevent.**
    /// It is here so that tests can show that the checksums see it.
    pub fn tack_early(&mut self) {
        self.guards = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Tack first, so that whoever sees the fence pass finds the ticks gone.
        self.guards = None;
        self.fence.signal();
    }
}

impl Allocator {
    /// Holds `buffers` in the arena, all or none, once their earlier leases have ended.
    ///
    /// If none is spilled, this takes no lock that launches on other buffers take. It may wait for
    /// any [`Lease`], so hand yours to the device first.
    pub fn lease(&self, buffers: &[Buffer]) -> Result<Lease, Error> {
        buffers.iter().try_for_each(|it| self.check_is_own(it))?;
        // One order serves for packing spilled buffers and for locking `launches`.
        let mut buffers: Vec<_> = buffers.iter().collect();
        buffers.sort_unstable_by_key(|it| (Reverse(it.layout().align()), it.id()));
        buffers.dedup_by_key(|it| it.id());

        let together = Layout::packed(buffers.iter().map(|it| it.layout()));
        if let Some(layout) = together.filter(|it| it.size() > self.device.capacity()) {
            return Err(self.books().out_of_memory(layout));
        }
        let guards = self.tick_in_arena(&buffers)?;
        self.take_turn(&buffers, guards)
    }

    /// Gets a tick on each of `buffers`, bringing back those that are spilled.
    fn tick_in_arena(&self, buffers: &[&Buffer]) -> Result<Guards, Error> {
        // Every retry keeps this age. Being the warmest, the buffers are the last to be evicted.
        let age = self.now();
        buffers.iter().for_each(|buffer| buffer.touch(age));

        let keys: Vec<_> = buffers.iter().map(|it| it.key()).collect();
        let patience = self.policy.patience;
        let denied = |denied: Denied| match denied.why {
            Refused::Retired => Error::Freed,
            _ => self.stalled(),
        };

        let mut room: Option<Room<'_>> = None;
        loop {
            let _arena = self.share_arena()?;
            let ticks = self.places.try_lease_for(&keys, patience).map_err(denied)?;
            if !ticks.places().any(|&place| place == Place::Host) {
                return Ok(Guards { ticks, _arena });
            }
            let mode = |place: &_| {
                if *place == Place::Host {
                    Mode::Toe
                } else {
                    Mode::Tick
                }
            };
            let requests: Vec<_> = keys.iter().copied().zip(ticks.places().map(mode)).collect();
            drop(ticks);
            let mut held = (self.places.try_acquire_for(&requests, patience)).map_err(denied)?;

            let spilled: Vec<_> = (0..keys.len())
                .filter(|&index| *held.place(index) == Place::Host)
                .collect();
            if spilled.iter().any(|&index| held.mode(index) == Mode::Tick) {
                continue; // Evicted between the two calls, and a tick cannot move it.
            }
            if let Some(needed) = Layout::packed(spilled.iter().map(|&i| buffers[i].layout())) {
                let kept = room.take().filter(|it| needed.fit(it.range()).is_some());
                let Some(mut found) = kept.or_else(|| self.try_room(needed, age)) else {
                    // Two launches that each waited here with their operands could each be holding
                    // the bytes that the other needs. `needed` can grow only as far as all operands,
                    // so a retry that brings its own room soon succeeds.
                    drop((held, _arena));
                    let wanted = || spilled.iter().all(|&index| buffers[index].is_spilled());
                    room = self.make_room(needed, age, wanted)?;
                    continue;
                };
                let mut offset = needed.at_or_after(found.range().start).start;
                for index in spilled {
                    self.reload(buffers[index], offset)?;
                    held.commit(index, Place::Arena(offset));
                    found.give_to(buffers[index], offset);
                    offset += buffers[index].size();
                }
            }
            // With no gap between toe and tick, nobody can evict what was just loaded.
            let ticks = held.downgrade();
            return Ok(Guards { ticks, _arena });
        }
    }

    /// Read-locks the whole arena, if the policy has such a lock.
    fn share_arena(&self) -> Result<Option<ArcRwLockReadGuard<RawRwLock, ()>>, Error> {
        let guard = self.arena_lock.as_ref().map(|lock| {
            lock.try_read_arc().or_else(|| {
                let _stage = timings::stage("arena lock");
                lock.try_read_arc_for(self.policy.patience)
            })
        });
        guard.map(|it| it.ok_or(self.stalled())).transpose()
    }

    /// Queues behind the latest launch on each buffer, and waits for those to finish.
    ///
    /// Waiting with ticks held is safe here: those launches already have all that they need.
    fn take_turn(&self, buffers: &[&Buffer], guards: Guards) -> Result<Lease, Error> {
        let fence = Fence::default();
        let (mut leased, mut earlier) = (Vec::new(), Vec::new());

        // All locked at once, so that two launches are in the same order on every buffer.
        let mut queues: Vec<_> = buffers.iter().map(|it| it.0.launches.lock()).collect();
        for (index, launches) in queues.iter_mut().enumerate() {
            let Place::Arena(offset) = *guards.ticks.place(index) else {
                unreachable!("every spilled buffer was brought back");
            };
            leased.push(Leased {
                id: buffers[index].id(),
                offset,
                size: buffers[index].size(),
                earlier_launches: launches.count,
            });
            launches.count += 1;
            earlier.extend(launches.latest.replace(fence.clone()));
        }
        drop(queues);

        let mut lease = Lease {
            buffers: leased,
            guards: Some(guards),
            fence,
        };
        for fence in earlier.iter().filter(|fence| !fence.has_passed()) {
            let _stage = timings::stage("fence");
            if let Err(stalled) = fence.wait(self.policy.patience) {
                // Our fence must not pass, or the next launch would overtake the one that is stuck.
                lease.fence = Fence::default();
                return Err(stalled);
            }
        }
        Ok(lease)
    }
}
