//! The rows that count allocations and bytes.

use crate::load::Load;
use crate::pins::Place;
use crate::versus::Row;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::thread;
use ticktacktoe::Table;

/// Launches, for a table to warm up and then again to be counted.
const LAUNCHES: usize = 20_000;
const CYCLES: usize = 10_000_000;
const CHURNED_THREADS: usize = 2_000;
/// Threads that live at one time, while they churn.
const THREADS_AT_ONCE: usize = 4;

/// Off unless a row counts, since shared counters would slow the timed rows. Relaxed: the threads
/// that are counted are started and joined, or send, in between.
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicIsize = AtomicIsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[inline]
fn note(allocations: usize, bytes: isize) {
    if IS_COUNTING.load(Relaxed) {
        ALLOCATIONS.fetch_add(allocations, Relaxed);
        BYTES.fetch_add(bytes, Relaxed);
    }
}

// SAFETY: every call goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(1, layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        note(0, -(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(1, size as isize - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(memory, layout, size) }
    }
}

/// What all threads allocated during some call.
struct Count {
    allocations: f64,
    /// Less those that they freed.
    bytes: f64,
}

fn count(call: impl FnOnce()) -> Count {
    IS_COUNTING.store(true, Relaxed);
    call();
    IS_COUNTING.store(false, Relaxed);
    Count {
        allocations: ALLOCATIONS.swap(0, Relaxed) as f64,
        bytes: BYTES.swap(0, Relaxed) as f64,
    }
}

fn allocations_once_warm(launch: &mut dyn FnMut()) -> f64 {
    let mut launch_all = || (0..LAUNCHES).for_each(|_| launch());
    launch_all();
    count(launch_all).allocations
}

fn bytes_beside_place(buffers: usize) -> f64 {
    let mut table = None;
    let filled = count(|| {
        let table = table.insert(Table::new());
        (0..buffers).for_each(|index| _ = table.insert(Place::of(index)));
    });
    filled.bytes / buffers as f64 - size_of::<Place>() as f64
}

fn growth_over_cycles(buffers: usize) -> f64 {
    let table = Load::new(buffers, 1, (0, 4)).plan::<Table<Place>>().pins;
    let mut keys = Vec::new();
    let mut cycle = || crate::moves::insert_and_retire(&table, &mut keys);
    cycle();
    count(|| (0..CYCLES.div_ceil(crate::moves::BATCH)).for_each(|_| cycle())).bytes
}

fn growth_over_thread_churn(buffers: usize) -> f64 {
    let plan = Load::new(buffers, THREADS_AT_ONCE, (2, 2)).plan::<Table<Place>>();
    let generation = || {
        let all_have_launched = std::sync::Barrier::new(THREADS_AT_ONCE);
        let live = |index| {
            let mut stream = plan.stream(index);
            (0..100).for_each(|_| stream.launch());
            all_have_launched.wait();
        };
        thread::scope(|scope| {
            let spawn = |index| scope.spawn(move || live(index));
            for thread in std::array::from_fn::<_, THREADS_AT_ONCE, _>(spawn) {
                thread.join().expect("a thread panicked");
            }
        });
    };
    (0..10).for_each(|_| generation());
    count(|| (0..CHURNED_THREADS / THREADS_AT_ONCE).for_each(|_| generation())).bytes
}

pub fn rows(buffers: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for operands in [4, 1024] {
        let plan = move || Load::new(buffers, 1, (0, operands)).plan::<Table<Place>>();
        let here = move || {
            let plan = plan();
            let mut stream = plan.stream(0);
            allocations_once_warm(&mut || stream.launch())
        };
        let elsewhere = move || plan().hand_over(allocations_once_warm);
        let (name, none) = (format!("allocations/{operands}"), (0.0, "in all"));
        rows.push(Row::counted(&name, none, here));
        rows.push(Row::counted(name + "/tack-elsewhere", none, elsewhere));
    }
    let bytes = |name, limit, count: fn(usize) -> f64| {
        Row::counted(name, (limit, "bytes"), move || count(buffers))
    };
    rows.extend([
        bytes("memory/beside-place", 16.0, bytes_beside_place),
        bytes("memory/growth/10M-cycles", 0.0, growth_over_cycles),
        bytes("memory/growth/2000-threads", 0.0, growth_over_thread_churn),
    ]);
    rows
}
