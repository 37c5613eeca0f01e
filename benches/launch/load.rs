//! Threads that launch, as an allocator's callers do.

use crate::pins::{Guards, OneMutex, Pins, Place, Prefetching, Sharded};
use crate::versus::{self, Contender, Slice};
use std::hint::black_box;
use std::sync::mpsc::{self, TryRecvError, TrySendError};
use std::thread;
use ticktacktoe::Table;

/// Launches that each thread keeps in flight. It tacks the oldest before each new one.
pub const IN_FLIGHT: usize = 8;
/// The buffers that a thread takes its own operands from, unless they are scattered.
const OWN_BUFFERS: usize = 4096;
/// Buffers that are leased for each one that is evicted.
const LEASED_PER_EVICTION: usize = 100;

#[derive(Clone, Copy)]
pub struct Load {
    pub buffers: usize,
    pub threads: usize,
    /// Operands that every launch of every thread has.
    pub common: usize,
    /// Its other operands, which come in random order.
    pub own: usize,
    /// Whether those come from all over the table, and so miss the cache.
    pub is_scattered: bool,
    /// How many candidates a thread tries to evict at a time, if it evicts.
    pub eviction_batch: Option<usize>,
    /// Work between one launch and the next.
    pub nanos: u32,
    /// Whether an unrelated thread computes all the while.
    pub has_neighbour: bool,
}

/// A contender's buffers, and the keys that its threads will ask for.
pub struct Plan<P: Pins> {
    load: Load,
    pub pins: P,
    /// For each thread, the operands of one launch after another.
    operands: Vec<Vec<P::Key>>,
    /// Every buffer in random order, of which each thread tries to evict its own part.
    candidates: Vec<P::Key>,
}

impl Load {
    pub fn new(buffers: usize, threads: usize, (common, own): (usize, usize)) -> Self {
        Self {
            buffers,
            threads,
            common,
            own,
            is_scattered: false,
            eviction_batch: None,
            nanos: 0,
            has_neighbour: false,
        }
    }

    /// `Table`, the one mutex, and the other rivals.
    pub fn contenders(self) -> Vec<Contender> {
        let mut all = vec![self.contender::<Table<Place>>()];
        all.extend(self.is_scattered.then(|| self.contender::<Prefetching>()));
        all.extend([
            self.contender::<OneMutex>(),
            self.contender::<Sharded>(),
            self.contender::<Guards>(),
        ]);
        all
    }

    pub fn contender<P: Pins>(self) -> Contender {
        let plan = self.plan::<P>();
        Contender::new(P::NAME, move || plan.time())
    }

    /// The same for every contender.
    pub fn plan<P: Pins>(self) -> Plan<P> {
        let (pins, keys) = P::new(self.buffers);
        let mut random = fastrand::Rng::with_seed(1);
        let (common, rest) = keys.split_at(self.common);
        let operands_of = |part: &[P::Key]| {
            let mut own = if self.is_scattered {
                rest.to_vec()
            } else {
                let own = part.iter().take(OWN_BUFFERS).cycle();
                own.take(OWN_BUFFERS).copied().collect()
            };
            random.shuffle(&mut own);
            let launches = own.chunks_exact(self.own);
            launches
                .flat_map(|own| [common, own])
                .flatten()
                .copied()
                .collect()
        };
        let parts = rest.chunks_exact(rest.len() / self.threads);
        let operands = parts.take(self.threads).map(operands_of).collect();
        let mut candidates = keys;
        random.shuffle(&mut candidates);
        Plan {
            load: self,
            pins,
            operands,
            candidates,
        }
    }
}

impl<P: Pins> Plan<P> {
    /// The launches of one thread.
    pub fn stream(&self, thread: usize) -> Stream<'_, P> {
        let all = &self.operands[thread][..];
        Stream {
            pins: &self.pins,
            len: self.load.common + self.load.own,
            all,
            rest: all,
            in_flight: Default::default(),
            turn: 0,
        }
    }

    /// Runs one slice, and gives the nanoseconds for each launch.
    fn time(&self) -> f64 {
        let load = self.load;
        let part = self.candidates.len() / load.threads;
        let each = |thread: usize, slice: &Slice| {
            let (mut stream, mut work) = (self.stream(thread), versus::work(load.nanos));
            let Some(batch) = load.eviction_batch else {
                return slice.repeat(|| {
                    stream.launch();
                    work();
                });
            };
            let batches = self.candidates[thread * part..][..part].chunks_exact(batch);
            // Each slice starts somewhere else, or it would find its candidates in the cache.
            let start = fastrand::usize(..batches.len());
            let (mut batches, mut leased) = (batches.cycle().skip(start), 0);
            slice.repeat(|| {
                stream.launch();
                work();
                leased += stream.len;
                while leased >= batch * LEASED_PER_EVICTION {
                    let evicted = self.pins.evict(batches.next().expect("it cycles"));
                    leased -= evicted * LEASED_PER_EVICTION;
                }
            })
        };
        let length = Slice::length_for(load.threads + usize::from(load.has_neighbour));
        let run = || Slice::run(load.threads, length, each);
        if !load.has_neighbour {
            return run();
        }
        let compute = |goes_on: &dyn Fn() -> bool| {
            let mut work = versus::work(1000);
            while goes_on() {
                work();
            }
        };
        versus::beside(compute, run)
    }

    /// Gives `run` a function that makes one launch, which a thread on another core then tacks.
    pub fn hand_over<R>(&self, run: impl FnOnce(&mut dyn FnMut()) -> R) -> R
    where
        for<'a> P::Launch<'a>: Send,
    {
        // Both ends poll, since a sleep would cost more than all that is measured.
        let (to_device, launches) = mpsc::sync_channel(IN_FLIGHT);
        let device = move |_: &dyn Fn() -> bool| loop {
            match launches.try_recv() {
                Ok(mut launch) => self.pins.tack(&mut launch),
                Err(TryRecvError::Empty) => relax(),
                Err(TryRecvError::Disconnected) => return,
            }
        };
        let mut stream = self.stream(0);
        versus::beside(device, move || {
            run(&mut || {
                let mut launch = P::Launch::default();
                black_box(self.pins.pin(stream.next_operands(), &mut launch));
                while let Err(TrySendError::Full(unsent)) = to_device.try_send(launch) {
                    launch = unsent;
                    relax();
                }
            })
        })
    }
}

fn relax() {
    if *versus::CORES > 1 {
        std::hint::spin_loop();
    } else {
        thread::yield_now();
    }
}

pub struct Stream<'a, P: Pins> {
    pins: &'a P,
    /// The operands of one launch.
    len: usize,
    all: &'a [P::Key],
    rest: &'a [P::Key],
    in_flight: [P::Launch<'a>; IN_FLIGHT],
    turn: usize,
}

impl<'a, P: Pins> Stream<'a, P> {
    #[inline(always)]
    pub fn next_operands(&mut self) -> &'a [P::Key] {
        if self.rest.is_empty() {
            self.rest = self.all;
        }
        let operands;
        (operands, self.rest) = self.rest.split_at(self.len);
        operands
    }

    /// Tacks the oldest launch, and makes a new one.
    #[inline(always)]
    pub fn launch(&mut self) {
        let operands = self.next_operands();
        self.turn = (self.turn + 1) % IN_FLIGHT;
        let launch = &mut self.in_flight[self.turn];
        self.pins.tack(launch);
        black_box(self.pins.pin(operands, launch));
    }
}

impl<P: Pins> Drop for Stream<'_, P> {
    fn drop(&mut self) {
        (self.in_flight.iter_mut()).for_each(|launch| self.pins.tack(launch));
    }
}
