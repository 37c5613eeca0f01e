//! The move side: carrying out a plan under toes, with the books unlocked.

use ticktacktoe::{Key, Refused, Relocation, timings};

use super::books::Claim;
use super::plan::{Plan, Step};
use super::{Allocator, Buffer, Place};
use crate::Error;
use crate::device::Move;

/// A batch is copied once it has this many bytes. Larger ones need fewer submissions, but keep
/// launches from more buffers for longer; this takes about 0.1 ms in host memory.
const BATCH_BYTES: u64 = 1 << 20;

/// A batch has at most this many buffers, since a busy one wastes the toes of all that follow it.
const BATCH_BUFFERS: usize = 256;

impl Allocator {
    /// Empties `plan.room`. Even after an error, the plan's claim says where each buffer is.
    pub(super) fn carry_out(&self, plan: &mut Plan) -> Result<(), Error> {
        let Plan { claim, steps, .. } = plan;
        let all_stopped = match &self.arena_lock {
            Some(lock) if !steps.is_empty() => {
                let _stage = timings::stage("arena lock");
                let guard = lock.try_write_for(self.policy.patience);
                Some(guard.ok_or(self.stalled())?)
            }
            _ => None,
        };

        let mut steps = &steps[..];
        while let Some(&(first, _)) = steps.first() {
            // With all launches stopped, the fastest way is one batch.
            let keys = next_batch(steps, claim, all_stopped.is_some());
            let mut toes = self.places.relocate_idle(&keys);
            // A step may overwrite the source of an earlier one, so none can pass a busy buffer.
            let mut ready = (0..toes.len())
                .take_while(|&i| toes.key(i) == keys[i])
                .count();
            (ready..toes.len()).for_each(|index| toes.release(index));
            if ready == 0 {
                ready = 1;
                match self.wait_for_toe(&claim.buffers[first].buffer)? {
                    Some(toe) => toes = toe,
                    None => {
                        steps = &steps[1..];
                        continue;
                    }
                }
            }
            self.take_steps(&steps[..ready], toes, claim)?;
            steps = &steps[ready..];
        }
        Ok(())
    }

    /// Waits for the launches on `buffer`, holding back new ones. `None` means that it was freed,
    /// and that its bytes may now be overwritten.
    fn wait_for_toe(&self, buffer: &Buffer) -> Result<Option<Relocation<Place>>, Error> {
        match self
            .places
            .try_relocate_for(&[buffer.key()], self.policy.patience)
        {
            Ok(toe) => Ok(Some(toe)),
            Err(denied) if denied.why == Refused::Retired => {
                // Retired is not yet gone: a kernel may still be running on it.
                let _stage = timings::stage("fence");
                self.wait_until(|books| books.is_gone(buffer))
                    .map(|()| None)
            }
            Err(_) => Err(self.stalled()),
        }
    }

    /// Copies each buffer, publishes its new place and lets its launches in. Moves within the arena
    /// share one submission; no plan mixes those with evictions or reloads.
    fn take_steps(
        &self,
        steps: &[Step],
        mut toes: Relocation<Place>,
        claim: &mut Claim,
    ) -> Result<(), Error> {
        let moves = steps.iter().enumerate().filter_map(|(toe, &(index, to))| {
            let (&Place::Arena(from), Place::Arena(to)) = (toes.place(toe), to) else {
                return None;
            };
            let size = claim.buffers[index].buffer.size();
            Some(Move { from, to, size })
        });
        let moves: Vec<_> = moves.collect();
        if !moves.is_empty() {
            let _stage = timings::stage("copy");
            self.device.copy(&moves)?;
        }
        for (toe, &(index, to)) in steps.iter().enumerate() {
            match (*toes.place(toe), to) {
                (Place::Arena(_), Place::Arena(_)) => {}
                (Place::Arena(from), Place::Host) => {
                    self.spill(&claim.buffers[index].buffer, from)?
                }
                (Place::Host, Place::Arena(to)) => self.reload(&claim.buffers[index].buffer, to)?,
                (Place::Host, Place::Host) => unreachable!("only a claim's owner evicts from it"),
            }
            toes.commit(toe, to);
            toes.release(toe);
            claim.record_step(index, to);
        }
        Ok(())
    }

    /// The caller holds the buffer's toe.
    fn spill(&self, buffer: &Buffer, offset: u64) -> Result<(), Error> {
        let _stage = timings::stage("spill");
        *buffer.0.spilled.lock() = self.device.read(offset, buffer.size())?;
        Ok(())
    }

    /// The caller holds the buffer's toe.
    pub(super) fn reload(&self, buffer: &Buffer, offset: u64) -> Result<(), Error> {
        let _stage = timings::stage("reload");
        let mut bytes = buffer.0.spilled.lock();
        self.device.write(offset, &bytes)?;
        *bytes = Vec::new();
        Ok(())
    }
}

/// The keys of the first few `steps`. Reloads go singly, since each is a submission of its own.
fn next_batch(steps: &[Step], claim: &Claim, is_unlimited: bool) -> Vec<Key> {
    let (mut keys, mut bytes) = (Vec::new(), 0);
    for claimed in steps.iter().map(|&(index, _)| &claim.buffers[index]) {
        keys.push(claimed.buffer.key());
        bytes += claimed.buffer.size();
        let is_full = bytes >= BATCH_BYTES || keys.len() == BATCH_BUFFERS;
        if claimed.is == Place::Host || (is_full && !is_unlimited) {
            break;
        }
    }
    keys
}
