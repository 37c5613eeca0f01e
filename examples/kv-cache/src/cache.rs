//! The block manager. Two rules keep it right when requests are cancelled and memory runs out:
//!
//! - Work on the device owns its lease or relocation, in a task of its own. If the request held it,
//!   cancelling the request would free blocks that the device is still using.
//! - Nobody waits for room while holding blocks, since those may be the only ones to evict.

use super::{Lease, Relocation, Table}; // ticktacktoe's
use crate::Error;
use crate::device::{Contents, Device, Frame, checksum};
use crate::workload::Counts;
use parking_lot::Mutex;
use std::sync::Arc;
use ticktacktoe::{Key, Mode};
use tokio::sync::oneshot;

/// How many frames an eviction looks at. They share one scan of the leases in flight.
const BATCH: usize = 2048;

/// Where a block is. A real cache would keep a handle of pinned memory in `Host`.
#[derive(Clone, Copy, Debug)]
enum Place {
    Device(Frame),
    Host(Contents),
}

/// The frames of a lease's blocks, as a kernel needs them, unless some are in host memory.
fn block_table(lease: &Lease<Place>) -> Option<Vec<Frame>> {
    const NONE: Frame = Frame::MAX;
    let frames = Vec::from_iter(lease.places().map(|place| match *place {
        Place::Device(frame) => frame,
        Place::Host(_) => NONE,
    }));
    (!frames.contains(&NONE)).then_some(frames)
}

/// The blocks of one conversation, in order.
#[derive(Debug, Default)]
pub struct Sequence {
    blocks: Vec<Key>,
    /// How many of the first blocks belong to a prefix.
    shared: usize,
    /// What a kernel must find when it reads them all.
    checksum: u64,
}

impl Sequence {
    /// A sequence that begins with this one's blocks, and does not own them.
    pub fn fork(&self) -> Self {
        Self {
            blocks: self.blocks.clone(),
            shared: self.blocks.len(),
            checksum: self.checksum,
        }
    }

    /// How many blocks it has beyond its prefix.
    pub fn own_blocks(&self) -> usize {
        self.blocks.len() - self.shared
    }

    fn push(&mut self, block: Key, contents: Contents) {
        self.blocks.push(block);
        self.checksum = checksum(self.checksum, contents);
    }
}

#[derive(Debug)]
struct Frames {
    free: Vec<Frame>,
    /// The block in each frame.
    tenants: Vec<Option<Key>>,
}

/// Blocks on a device, and in host memory when the device is full.
#[derive(Debug)]
pub struct Cache {
    /// The device.
    pub device: Device,
    /// What has happened so far.
    pub counts: Mutex<Counts>,
    table: Table<Place>,
    frames: Mutex<Frames>,
    /// The batch of frames to evict next. Its lock lets one task of many evict and watch.
    hand: tokio::sync::Mutex<usize>,
}

impl Cache {
    /// An empty cache.
    pub fn new(device: Device) -> Arc<Self> {
        let free = (0..device.frames() as Frame).rev().collect();
        let tenants = vec![None; device.frames()];
        Arc::new(Self {
            device,
            counts: Mutex::default(),
            table: Table::new(),
            frames: Mutex::new(Frames { free, tenants }),
            hand: tokio::sync::Mutex::new(0),
        })
    }

    /// Adds a block in host memory, which the sequence's next step loads.
    pub fn append(&self, sequence: &mut Sequence, contents: Contents) {
        sequence.push(self.table.insert(Place::Host(contents)), contents);
    }

    /// Grows the sequence by one block, and runs a kernel that reads and checks them all. It may be
    /// cancelled at any point, and the sequence then has the new block or does not.
    ///
    /// # Errors
    ///
    /// If the sequence would not fit on the device, or its prefix has been freed.
    pub async fn step(
        self: &Arc<Self>,
        sequence: &mut Sequence,
        new: Contents,
    ) -> Result<(), Error> {
        if sequence.blocks.len() >= self.device.frames() {
            return Err("the sequence does not fit on the device".into());
        }
        let mut lease = self.table.lease_async(&sequence.blocks).await?;
        self.grow(&mut lease, sequence, new);
        let frames = loop {
            match block_table(&lease) {
                Some(frames) => break frames,
                None => lease = self.load(lease, &sequence.blocks).await?,
            }
        };

        let (cache, expected) = (Arc::clone(self), sequence.checksum);
        let kernel = tokio::spawn(async move {
            let found = cache.device.run_kernel(&frames).await;
            drop(lease); // the tack
            let mut counts = cache.counts.lock();
            counts.steps += 1;
            counts.wrong_steps += usize::from(found != expected);
        });
        Ok(kernel.await?)
    }

    /// Frees the sequence's own blocks, without waiting for kernels or copies that still use them.
    pub fn free(&self, sequence: Sequence) {
        for &block in &sequence.blocks[sequence.shared..] {
            self.table.retire(block).expect("a block has one owner");
        }
        self.reap();
    }

    /// Adds a block to both the lease and the sequence, on the device if a frame is free.
    fn grow(&self, lease: &mut Lease<Place>, sequence: &mut Sequence, new: Contents) {
        let mut frames = self.frames.lock();
        let frame = frames.free.pop();
        let block = (self.table).insert(frame.map_or(Place::Host(new), Place::Device));
        lease.try_extend(&[block]).expect("no evictor knows of it");
        sequence.push(block, new);
        if let Some(frame) = frame {
            self.device.write(frame, new);
            frames.tenants[frame as usize] = Some(block);
        }
    }

    /// Trades a lease of `blocks` for another. Either that has them all on the device, with no gap for
    /// an evictor, or the caller must try again.
    async fn load(
        self: &Arc<Self>,
        lease: Lease<Place>,
        blocks: &[Key],
    ) -> Result<Lease<Place>, Error> {
        let modes = lease.places().map(|place| match place {
            Place::Device(_) => Mode::Tick,
            Place::Host(_) => Mode::Toe,
        });
        let requests: Vec<_> = blocks.iter().copied().zip(modes).collect();
        drop(lease); // or the toes would wait for it

        // Meanwhile others may have loaded blocks of the prefix, or evicted any.
        let held = self.table.acquire_async(&requests).await?;
        let is_spilled = |&index: &usize| matches!(held.place(index), Place::Host(_));
        let spilled: Vec<_> = (0..held.len()).filter(is_spilled).collect();
        if spilled.iter().any(|&index| held.mode(index) == Mode::Tick) {
            return Ok(held.downgrade());
        }
        let Some(frames) = self.take_frames(spilled.iter().map(|&index| blocks[index])) else {
            drop(held);
            self.make_room(spilled.len()).await?;
            return Ok(self.table.lease_async(blocks).await?);
        };
        let loaded = self.copy(held, move |cache, mut held| {
            cache.counts.lock().loaded += frames.len();
            for (index, frame) in spilled.into_iter().zip(frames) {
                if let Place::Host(contents) = held.commit(index, Place::Device(frame)) {
                    cache.device.write(frame, contents);
                }
            }
            held.downgrade()
        });
        Ok(loaded.await?)
    }

    /// A free frame for each of `blocks`, or for none.
    fn take_frames(&self, blocks: impl ExactSizeIterator<Item = Key>) -> Option<Vec<Frame>> {
        let Frames { free, tenants } = &mut *self.frames.lock();
        let taken = free.split_off(free.len().checked_sub(blocks.len())?);
        for (&frame, block) in taken.iter().zip(blocks) {
            tenants[frame as usize] = Some(block);
        }
        Some(taken)
    }

    /// Evicts idle blocks until `needed` frames are free. If all are busy, it waits for one.
    pub(super) async fn make_room(self: &Arc<Self>, needed: usize) -> Result<(), Error> {
        let (mut hand, mut watch) = (self.hand.lock().await, None);
        loop {
            self.reap();
            if self.frames.lock().free.len() >= needed {
                return Ok(());
            }
            match (self.next_victims(&mut hand), &mut watch) {
                (Some(victims), _) => self.copy(victims, Self::spill).await?,
                // A watch slows tacks down, so it comes late. It needs another look before a wait.
                (None, None) => watch = Some(self.table.watch()),
                (None, Some(watch)) => watch.wait_async().await,
            }
        }
    }

    /// The idle blocks of the next batch of frames that has any, within one round of the device.
    fn next_victims(&self, hand: &mut usize) -> Option<Relocation<Place>> {
        let batches = self.device.frames().div_ceil(BATCH);
        (0..batches).find_map(|_| {
            let frames = self.frames.lock();
            let batch = frames.tenants[*hand * BATCH..].iter().take(BATCH);
            let candidates: Vec<_> = batch.flatten().copied().collect();
            drop(frames);
            *hand = (*hand + 1) % batches;
            Some(self.table.relocate_idle(&candidates)).filter(|idle| !idle.is_empty())
        })
    }

    fn spill(&self, mut victims: Relocation<Place>) {
        let mut vacated = Vec::with_capacity(victims.len());
        for index in 0..victims.len() {
            // The copy of a cancelled request may have evicted it since it was chosen.
            if let Place::Device(frame) = *victims.place(index) {
                victims.commit(index, Place::Host(self.device.read(frame)));
                vacated.push(frame);
            }
        }
        self.counts.lock().evicted += vacated.len();
        self.give_back(vacated);
    }

    /// Takes back the frames of freed blocks that nobody holds any more.
    fn reap(&self) {
        let places = self.table.reap().into_iter();
        self.give_back(Vec::from_iter(places.filter_map(
            |(_, place)| match place {
                Place::Device(frame) => Some(frame),
                Place::Host(_) => None,
            },
        )));
    }

    fn give_back(&self, vacated: Vec<Frame>) {
        if vacated.is_empty() {
            return;
        }
        let Frames { free, tenants } = &mut *self.frames.lock();
        for frame in vacated {
            tenants[frame as usize] = None;
            free.push(frame);
        }
        self.table.notify_watchers();
    }

    /// Starts a copy that owns `held`, and runs `finish` whether or not anybody waits for it.
    fn copy<R: Send + 'static>(
        self: &Arc<Self>,
        held: Relocation<Place>,
        finish: impl FnOnce(&Self, Relocation<Place>) -> R + Send + 'static,
    ) -> oneshot::Receiver<R> {
        let (cache, (done, result)) = (Arc::clone(self), oneshot::channel());
        tokio::spawn(async move {
            cache.device.delay().await;
            if done.send(finish(&cache, held)).is_err() {
                cache.counts.lock().cancelled_in_copy += 1;
            }
        });
        result
    }
}
