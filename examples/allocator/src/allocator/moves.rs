//! The move side: carrying out a plan under toes, with the books unlocked.

use ticktacktoe::{Moving, Refused, timings};

use super::books::Claim;
use super::plan::Plan;
use super::{Allocator, Buffer, Place};
use crate::Error;
use crate::device::Move;

/// A batch is copied once it has this many bytes. Larger ones need fewer submissions, but keep
/// launches from more buffers for longer; this takes about 0.1 ms in host memory.
const BATCH_BYTES: u64 = 1 << 20;

/// Moves whose toes are held, and which the device will copy in one submission.
#[derive(Default)]
struct Batch {
    moves: Vec<Move>,
    /// Each move's toe, and its buffer's index in the claim.
    toes: Vec<(Moving<Place>, usize)>,
    bytes: u64,
}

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

        let mut batch = Batch::default();
        for &(index, to) in steps.iter() {
            let buffer = claim.buffers[index].buffer.clone();
            let toe = match buffer.0.gate.try_relocate() {
                Ok(toe) => Some(toe),
                Err(_) => {
                    // Never wait for one buffer while holding others.
                    self.copy(&mut batch, claim)?;
                    self.wait_for_toe(&buffer)?
                }
            };
            let Some(mut toe) = toe else { continue };

            let size = buffer.size();
            match (*toe, to) {
                (Place::Arena(from), Place::Arena(to)) => {
                    batch.moves.push(Move { from, to, size });
                    batch.toes.push((toe, index));
                    batch.bytes += size;
                    // With all launches stopped, the fastest way is one batch.
                    if batch.bytes >= BATCH_BYTES && all_stopped.is_none() {
                        self.copy(&mut batch, claim)?;
                    }
                    continue;
                }
                (Place::Arena(from), Place::Host) => self.spill(&buffer, from)?,
                (Place::Host, Place::Arena(to)) => self.reload(&buffer, to)?,
                (Place::Host, Place::Host) => unreachable!("only a claim's owner evicts from it"),
            }
            toe.commit(to);
            claim.record_step(index, to);
        }
        self.copy(&mut batch, claim)
    }

    /// Waits for the launches on `buffer`, holding back new ones. `None` means that it was freed,
    /// and that its bytes may now be overwritten.
    fn wait_for_toe(&self, buffer: &Buffer) -> Result<Option<Moving<Place>>, Error> {
        match buffer.0.gate.try_relocate_for(self.policy.patience) {
            Ok(toe) => Ok(Some(toe)),
            Err(Refused::Retired) => {
                // Retired is not yet gone: a kernel may still be running on it.
                let _stage = timings::stage("fence");
                buffer.0.gone.wait(self.policy.patience).map(|()| None)
            }
            Err(_) => Err(self.stalled()),
        }
    }

    /// Copies the batch, then publishes the new places and lets launches in.
    fn copy(&self, batch: &mut Batch, claim: &mut Claim) -> Result<(), Error> {
        let Batch { moves, toes, .. } = std::mem::take(batch);
        if !moves.is_empty() {
            let _stage = timings::stage("copy");
            self.device.copy(&moves)?;
        }
        for ((mut toe, index), Move { to, .. }) in toes.into_iter().zip(moves) {
            toe.commit(Place::Arena(to));
            claim.record_step(index, Place::Arena(to));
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
