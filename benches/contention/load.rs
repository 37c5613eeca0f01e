//! The loads, and one slice of each on one lock.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use crate::locks::{AsyncLock, Lock, at_once};
use crate::machine;
use crate::work::Work;

/// Short enough for a round to see one state of the machine, yet several of the scheduler's turns.
pub const SLICE: Duration = Duration::from_millis(25);
/// One thread needs no turns, and this holds hundreds of thousands of its cycles.
const SOLO_SLICE: Duration = Duration::from_millis(2);
/// Operations between two looks at the clock, which then adds under 1% to the cheapest of them.
const BATCH: u64 = 4096;
/// Holds by the flood between two probes. Without them, a probe that had put the flood to sleep
/// would go on to time an idle lock.
const PROBE_GAP: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Tick,
    Toe,
}

/// Threads or tasks that each take a random gate in a random mode, over and over.
#[derive(Clone, Copy)]
pub struct Mix {
    pub workers: usize,
    pub toe_percent: u32,
    /// A power of two.
    pub gates: usize,
    pub inside: Work,
    pub outside: Work,
}

#[derive(Clone, Copy)]
pub enum Load {
    /// One thread takes and releases an idle lock.
    Solo(Mode),
    /// The same, while it holds the lock already.
    Nested,
    Mix(Mix),
    /// One thread times its waits in mode `probe`, while others take the other mode without a break.
    Flood {
        probe: Mode,
        flooders: usize,
    },
    /// One thread waits in this mode for a toe that is held for a second.
    LongWait(Mode),
}

/// What one slice measured.
#[derive(Default)]
pub struct Sample {
    /// In the unit that [`Load::unit`] gives.
    pub figure: f64,
    /// How often each thread got the lock. In a flood, the probe is first.
    pub counts: Vec<u64>,
    /// The probe's waits, in a flood.
    pub waits: Vec<Duration>,
}

/// The 99th percentile in microseconds, unless there are no waits.
pub fn p99(waits: &mut [Duration]) -> Option<f64> {
    waits.sort();
    let rank = (waits.len() * 99).div_ceil(100);
    Some(waits[..rank].last()?.as_secs_f64() * 1e6)
}

impl Load {
    pub fn unit(self) -> &'static str {
        match self {
            Load::Solo(_) | Load::Nested => "ns",
            Load::Mix(_) => "Mop/s",
            Load::Flood { .. } => "µs p99",
            Load::LongWait(_) => "µs CPU",
        }
    }

    /// How many times better one figure is than another.
    pub fn ratio(self, ours: f64, theirs: f64) -> f64 {
        match self {
            Load::Mix(_) => ours / theirs,
            _ => theirs / ours,
        }
    }

    pub fn on_threads<L: Lock>(self) -> Sample {
        let lock = CachePadded::new(L::default());
        let lock = black_box(&*lock);
        match self {
            Load::Solo(Mode::Tick) => solo(|| drop(lock.shared())),
            Load::Solo(Mode::Toe) => solo(|| drop(lock.sole())),
            Load::Nested => {
                let _outer = lock.sole();
                solo(|| drop(lock.sole()))
            }
            Load::Mix(mix) => mix_threads::<L>(mix),
            Load::Flood { probe, flooders } => flood(lock, probe, flooders),
            Load::LongWait(mode) => long_wait(lock, mode),
        }
    }

    pub fn on_tasks<L: AsyncLock>(self) -> Sample {
        let lock = CachePadded::new(L::default());
        let lock = black_box(&*lock);
        match self {
            Load::Solo(Mode::Tick) => solo(|| drop(at_once(lock.shared()))),
            Load::Solo(Mode::Toe) => solo(|| drop(at_once(lock.sole()))),
            Load::Mix(mix) => mix_tasks::<L>(mix),
            _ => unreachable!("no row gives this load to tasks"),
        }
    }
}

#[inline(never)]
fn solo(cycle: impl Fn()) -> Sample {
    let start = Instant::now();
    let mut count = 0;
    while start.elapsed() < SOLO_SLICE {
        (0..BATCH).for_each(|_| cycle());
        count += BATCH;
    }
    Sample {
        figure: start.elapsed().as_nanos() as f64 / count as f64,
        counts: vec![count],
        ..Sample::default()
    }
}

/// The start and end of a slice. The workers keep the time themselves, since a thread that slept
/// through the slice would wake late on a crowded machine.
///
/// Its atomics publish nothing but themselves, so they are all Relaxed.
#[derive(Default)]
struct Clock {
    arrived: AtomicUsize,
    start: OnceLock<Instant>,
    length: OnceLock<Duration>,
    over: AtomicBool,
}

impl Clock {
    /// The last of `workers` to arrive starts the slice.
    fn arrive(&self, workers: usize) {
        if self.arrived.fetch_add(1, Relaxed) + 1 == workers {
            self.start.get_or_init(Instant::now);
        }
    }

    fn has_started(&self) -> bool {
        self.start.get().is_some()
    }

    /// Whether a worker that has done `count` operations should do another.
    #[inline(always)]
    fn runs(&self, count: u64, batch: u64) -> bool {
        if count & (batch - 1) == 0 {
            self.look();
        }
        !self.over.load(Relaxed)
    }

    #[cold]
    fn look(&self) {
        let elapsed = self.start.get().expect("the slice has started").elapsed();
        if elapsed >= SLICE {
            self.over.store(true, Relaxed);
            self.length.get_or_init(|| elapsed);
        }
    }

    fn throughput(&self, counts: Vec<u64>) -> Sample {
        let micros = self.length.get().expect("the slice is over").as_secs_f64() * 1e6;
        Sample {
            figure: counts.iter().sum::<u64>() as f64 / micros,
            counts,
            ..Sample::default()
        }
    }
}

/// Runs `worker` on each of `threads` new threads, from the moment when all of them are ready.
fn race<L: Lock, T: Send>(
    clock: &Clock,
    threads: usize,
    worker: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let run = &|index| {
        // A lock's set-up for a new thread is not part of the slice.
        let own = L::default();
        drop(own.shared());
        drop(own.sole());
        machine::spread(index);
        clock.arrive(threads);
        while !clock.has_started() {
            thread::yield_now();
        }
        worker(index)
    };
    thread::scope(|scope| {
        let spawn = |index| scope.spawn(move || run(index));
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        let results = handles.into_iter().map(|handle| handle.join());
        results
            .collect::<Result<_, _>>()
            .expect("a worker panicked")
    })
}

impl Mix {
    /// Each lock has a cache line to itself, whatever its size.
    fn locks<L: Default>(&self) -> Vec<CachePadded<L>> {
        (0..self.gates).map(|_| CachePadded::default()).collect()
    }

    /// The next gate and mode. A worker's sequence is the same for every lock.
    #[inline(always)]
    fn draw(&self, random: &mut fastrand::Rng) -> (usize, Mode) {
        if self.gates == 1 && self.toe_percent == 0 {
            return (0, Mode::Tick);
        }
        let bits = random.u64(..);
        let percentile = ((bits >> 32) * 100) >> 32;
        let is_toe = percentile < u64::from(self.toe_percent);
        let mode = if is_toe { Mode::Toe } else { Mode::Tick };
        (bits as usize & (self.gates - 1), mode)
    }

    /// With work to do, a whole [`BATCH`] could outlast the slice.
    fn batch(&self) -> u64 {
        if self.inside.is_none() { BATCH } else { 256 }
    }
}

#[inline(always)]
fn hold(lock: &impl Lock, mode: Mode, inside: impl FnOnce()) {
    match mode {
        Mode::Tick => {
            let _guard = lock.shared();
            inside();
        }
        Mode::Toe => {
            let _guard = lock.sole();
            inside();
        }
    }
}

fn mix_threads<L: Lock>(mix: Mix) -> Sample {
    let locks = mix.locks::<L>();
    let clock = CachePadded::new(Clock::default());
    let counts = race::<L, _>(&clock, mix.workers, |index| {
        let (mix, batch, locks) = (mix, mix.batch(), locks.as_slice());
        let mut random = fastrand::Rng::with_seed(index as u64);
        let (mut count, mut chain) = (0, 1);
        while clock.runs(count, batch) {
            let (gate, mode) = mix.draw(&mut random);
            hold(&*locks[gate], mode, || mix.inside.run(&mut chain));
            mix.outside.run(&mut chain);
            count += 1;
        }
        count
    });
    clock.throughput(counts)
}

fn mix_tasks<L: AsyncLock>(mix: Mix) -> Sample {
    /// A task yields this often. Otherwise only tokio's lock, which does so itself, would share a thread.
    const TURN: u64 = 64;
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().expect("tokio did not start"));

    let shared = Arc::new((mix.locks::<L>(), CachePadded::new(Clock::default())));
    let spawn = |index| {
        let shared = Arc::clone(&shared);
        RUNTIME.spawn(async move {
            let (locks, clock) = &*shared;
            let mut random = fastrand::Rng::with_seed(index as u64);
            clock.arrive(mix.workers);
            while !clock.has_started() {
                tokio::task::yield_now().await;
            }
            let (mut count, mut chain) = (0, 1);
            while clock.runs(count, TURN) {
                let (gate, mode) = mix.draw(&mut random);
                if mode == Mode::Toe {
                    let _guard = locks[gate].sole().await;
                    mix.inside.run(&mut chain);
                } else {
                    let _guard = locks[gate].shared().await;
                    mix.inside.run(&mut chain);
                }
                mix.outside.run(&mut chain);
                count += 1;
                if count % TURN == 0 {
                    tokio::task::yield_now().await;
                }
            }
            count
        })
    };
    let tasks: Vec<_> = (0..mix.workers).map(spawn).collect();
    let join =
        |task| pollster::block_on::<tokio::task::JoinHandle<_>>(task).expect("a task panicked");
    shared.1.throughput(tasks.into_iter().map(join).collect())
}

/// A probe that is starved gets in when the slice ends, so no wait is reported as much longer than that.
fn flood<L: Lock>(lock: &L, probe: Mode, flooders: usize) -> Sample {
    let other = match probe {
        Mode::Tick => Mode::Toe,
        Mode::Toe => Mode::Tick,
    };
    let inside = Work::of_nanos(1000);
    let clock = CachePadded::new(Clock::default());
    // Relaxed: it only paces the probe.
    let holds = CachePadded::new(AtomicU64::new(0));
    let results = race::<L, _>(&clock, 1 + flooders, |index| {
        let (mut count, mut chain) = (0, 1);
        let mut waits = Vec::new();
        if index == 0 {
            let mut random = fastrand::Rng::with_seed(0);
            while count == 0 || clock.runs(count, 1) {
                let resumed = holds.load(Relaxed) + PROBE_GAP;
                while holds.load(Relaxed) < resumed && clock.runs(count, 1) {}
                // So that the probe arrives at any point of a hold.
                Work::of_nanos(random.u32(..2000)).run(&mut chain);
                let start = Instant::now();
                let mut end = start;
                hold(lock, probe, || end = Instant::now());
                waits.push(end - start);
                count += 1;
            }
        } else {
            while clock.runs(count, 256) {
                hold(lock, other, || {
                    holds.fetch_add(1, Relaxed);
                    inside.run(&mut chain);
                });
                count += 1;
            }
        }
        (count, waits)
    });
    let (counts, mut waits): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let mut waits = waits.swap_remove(0);
    Sample {
        figure: p99(&mut waits).expect("the probe waits at least once"),
        counts,
        waits,
    }
}

fn long_wait(lock: &impl Lock, mode: Mode) -> Sample {
    let guard = lock.sole();
    let used = thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            let before = machine::thread_cpu_time()?;
            hold(lock, mode, || ());
            Some(machine::thread_cpu_time()? - before)
        });
        thread::sleep(Duration::from_secs(1));
        drop(guard);
        waiter.join().expect("the waiter panicked")
    });
    Sample {
        figure: used.expect("the row needs a CPU clock").as_secs_f64() * 1e6,
        counts: vec![1],
        ..Sample::default()
    }
}
