//! The contenders: several ways to keep a launch's buffers in place.
//!
//! The rivals get every advantage that an allocator could give them. They never allocate, they borrow
//! a launch's keys until its tack where `Table` copies them, and those with a mutex evict in the one
//! section that finds the victim, so that no launch ever has to wait for a buffer.

use crossbeam_utils::CachePadded;
use parking_lot::{ArcRwLockReadGuard, Mutex, RawRwLock, RwLock};
use std::sync::Arc;
use ticktacktoe::{Key, Lease, Table};

/// Where a buffer is.
#[derive(Clone, Copy)]
pub struct Place {
    offset: u64,
    len: u64,
}

impl Place {
    pub fn of(index: usize) -> Self {
        let (offset, len) = (index as u64 * 4096, 4096);
        Self { offset, len }
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.offset + self.len
    }

    #[inline]
    fn moved(self) -> Self {
        let offset = self.offset ^ (1 << 40);
        Self { offset, ..self }
    }
}

pub trait Pins: Sync + Sized + 'static {
    const NAME: &'static str;
    type Key: Copy + Sync;
    /// What is kept of a launch in flight. It serves one launch after another.
    type Launch<'a>: Default;

    /// With the key of each buffer.
    fn new(buffers: usize) -> (Self, Vec<Self::Key>);

    /// Pins `keys`, and gives the sum of their places' ends.
    fn pin<'a>(&self, keys: &'a [Self::Key], launch: &mut Self::Launch<'a>) -> u64;

    /// Unpins what `launch` has, if anything.
    fn tack(&self, launch: &mut Self::Launch<'_>);

    /// Changes the place of each of `keys` that is not pinned, and counts those.
    fn evict(&self, keys: &[Self::Key]) -> usize;
}

impl Pins for Table<Place> {
    const NAME: &'static str = "Table";
    type Key = Key;
    type Launch<'a> = Option<Lease<Place>>;

    fn new(buffers: usize) -> (Self, Vec<Key>) {
        let table = Table::new();
        let keys = (0..buffers).map(|index| table.insert(Place::of(index)));
        let keys = keys.collect();
        (table, keys)
    }

    #[inline]
    fn pin(&self, keys: &[Key], launch: &mut Self::Launch<'_>) -> u64 {
        let lease = self.lease(keys).expect("none is retired");
        let sum = lease.places().map(Place::end).sum();
        *launch = Some(lease);
        sum
    }

    #[inline]
    fn tack(&self, launch: &mut Self::Launch<'_>) {
        *launch = None;
    }

    fn evict(&self, keys: &[Key]) -> usize {
        let mut victims = self.relocate_idle(keys);
        for index in 0..victims.len() {
            victims.commit(index, victims.place(index).moved());
        }
        victims.len()
    }
}

/// A rival's key. Like `Table`'s it has a generation, so that a stale one is noticed.
#[derive(Clone, Copy)]
pub struct Id {
    index: u32,
    generation: u32,
}

fn ids(buffers: usize) -> Vec<Id> {
    let generation = 1;
    let id = |index| Id { index, generation };
    (0..buffers as u32).map(id).collect()
}

struct Counted {
    pins: u32,
    generation: u32,
    place: Place,
}

impl Counted {
    fn new(index: usize) -> Self {
        Self {
            pins: 0,
            generation: 1,
            place: Place::of(index),
        }
    }

    #[inline]
    fn pin(&mut self, id: Id) -> u64 {
        assert!(self.generation == id.generation, "the key is stale");
        self.pins += 1;
        self.place.end()
    }

    #[inline]
    fn evict(&mut self, id: Id) -> bool {
        let is_idle = self.pins == 0 && self.generation == id.generation;
        if is_idle {
            self.place = self.place.moved();
        }
        is_idle
    }
}

/// `Table` unrolls its loops by hand, so its rivals do too.
#[inline(always)]
fn unrolled(ids: &[Id], mut step: impl FnMut(Id)) {
    let fours = ids.chunks_exact(4);
    let rest = fours.remainder();
    for four in fours {
        (0..4).for_each(|index| step(four[index]));
    }
    rest.iter().copied().for_each(step);
}

/// Pin counts in an array under one mutex, which a launch locks once and its tack once.
pub struct OneMutex(CachePadded<Mutex<Vec<Counted>>>);

impl Pins for OneMutex {
    const NAME: &'static str = "mutex";
    type Key = Id;
    type Launch<'a> = &'a [Id];

    fn new(buffers: usize) -> (Self, Vec<Id>) {
        let counts = Mutex::new((0..buffers).map(Counted::new).collect());
        (Self(counts.into()), ids(buffers))
    }

    #[inline]
    fn pin<'a>(&self, keys: &'a [Id], launch: &mut &'a [Id]) -> u64 {
        *launch = keys;
        let counts = &mut self.0.lock()[..];
        let mut sum = 0;
        unrolled(keys, |id| sum += counts[id.index as usize].pin(id));
        sum
    }

    #[inline]
    fn tack(&self, launch: &mut &[Id]) {
        let counts = &mut self.0.lock()[..];
        unrolled(std::mem::take(launch), |id| {
            counts[id.index as usize].pins -= 1
        });
    }

    fn evict(&self, keys: &[Id]) -> usize {
        let counts = &mut self.0.lock()[..];
        let evicted = keys
            .iter()
            .filter(|&&id| counts[id.index as usize].evict(id));
        evicted.count()
    }
}

/// The same for keys that miss the cache. It prefetches their counts, and before it takes the lock.
pub struct Prefetching {
    counts: OneMutex,
    /// Where they begin. The array never grows.
    address: usize,
}

impl Pins for Prefetching {
    const NAME: &'static str = "prefetching mutex";
    type Key = Id;
    type Launch<'a> = &'a [Id];

    fn new(buffers: usize) -> (Self, Vec<Id>) {
        let (counts, ids) = OneMutex::new(buffers);
        let address = counts.0.lock().as_ptr().addr();
        (Self { counts, address }, ids)
    }

    #[inline]
    fn pin<'a>(&self, keys: &'a [Id], launch: &mut &'a [Id]) -> u64 {
        unrolled(keys, |id| {
            prefetch(self.address + id.index as usize * size_of::<Counted>())
        });
        self.counts.pin(keys, launch)
    }

    #[inline]
    fn tack(&self, launch: &mut &[Id]) {
        self.counts.tack(launch);
    }

    fn evict(&self, keys: &[Id]) -> usize {
        self.counts.evict(keys)
    }
}

/// Only where `Table` does it.
#[inline(always)]
fn prefetch(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the target has SSE, and a prefetch accesses nothing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(_address));
    }
}

const SHARDS: usize = 16;

/// The same counts, dealt out among 16 mutexes. A large launch groups its keys, and so locks each once.
pub struct Sharded([CachePadded<Mutex<Vec<Counted>>>; SHARDS]);

#[derive(Default)]
pub struct Grouped<'a> {
    /// The keys of a launch that is too small for grouping to save any locking.
    few: &'a [Id],
    /// Those of a larger one, by shard.
    many: Vec<Vec<Id>>,
}

impl Sharded {
    #[inline]
    fn visit(&self, launch: &Grouped<'_>, mut visit: impl FnMut(&mut Counted, Id)) {
        for &id in launch.few {
            let index = id.index as usize;
            visit(&mut self.0[index % SHARDS].lock()[index / SHARDS], id);
        }
        for (shard, group) in self.0.iter().zip(&launch.many) {
            if !group.is_empty() {
                let counts = &mut shard.lock()[..];
                unrolled(group, |id| {
                    visit(&mut counts[id.index as usize / SHARDS], id)
                });
            }
        }
    }
}

impl Pins for Sharded {
    const NAME: &'static str = "sharded";
    type Key = Id;
    type Launch<'a> = Grouped<'a>;

    fn new(buffers: usize) -> (Self, Vec<Id>) {
        let counts = |shard| (shard..buffers).step_by(SHARDS).map(Counted::new);
        let shards = std::array::from_fn(|shard| Mutex::new(counts(shard).collect()).into());
        (Self(shards), ids(buffers))
    }

    #[inline]
    fn pin<'a>(&self, keys: &'a [Id], launch: &mut Grouped<'a>) -> u64 {
        if keys.len() <= SHARDS {
            launch.few = keys;
        } else {
            launch.many.resize_with(SHARDS, Vec::new);
            for &id in keys {
                launch.many[id.index as usize % SHARDS].push(id);
            }
        }
        let mut sum = 0;
        self.visit(launch, |counted, id| sum += counted.pin(id));
        sum
    }

    #[inline]
    fn tack(&self, launch: &mut Grouped<'_>) {
        self.visit(launch, |counted, _| counted.pins -= 1);
        launch.few = &[];
        launch.many.iter_mut().for_each(Vec::clear);
    }

    fn evict(&self, few: &[Id]) -> usize {
        let (many, mut evicted) = (Vec::new(), 0);
        self.visit(&Grouped { few, many }, |counted, id| {
            evicted += usize::from(counted.evict(id));
        });
        evicted
    }
}

/// A lock for each buffer, and a list of owned guards for each launch.
pub struct Guards(Vec<Arc<RwLock<Place>>>);

impl Pins for Guards {
    const NAME: &'static str = "guards";
    type Key = usize;
    type Launch<'a> = Vec<ArcRwLockReadGuard<RawRwLock, Place>>;

    fn new(buffers: usize) -> (Self, Vec<usize>) {
        let locks = (0..buffers).map(|index| Arc::new(RwLock::new(Place::of(index))));
        (Self(locks.collect()), (0..buffers).collect())
    }

    #[inline]
    fn pin(&self, keys: &[usize], launch: &mut Self::Launch<'_>) -> u64 {
        launch.extend(keys.iter().map(|&key| self.0[key].read_arc()));
        launch.iter().map(|guard| guard.end()).sum()
    }

    #[inline]
    fn tack(&self, launch: &mut Self::Launch<'_>) {
        launch.clear();
    }

    fn evict(&self, keys: &[usize]) -> usize {
        let idle = keys.iter().filter_map(|&key| self.0[key].try_write());
        idle.map(|mut place| *place = place.moved()).count()
    }
}
