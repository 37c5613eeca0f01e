//! Prints steps a second on `Table` and on one mutex: `cargo run --release -p kv-cache`.

use kv_cache::workload::{Counts, Workload};
use kv_cache::{Error, on_one_mutex, on_table};
use std::time::Duration;
use tokio::runtime::Builder;

/// The two take turns, so that a noisy moment hits both. Each figure is a median of the rounds.
const ROUNDS: usize = 7;

/// What happened, and how long it took.
type Run = (Counts, Duration);

fn main() -> Result<(), Error> {
    let cores = std::thread::available_parallelism()?.get();
    let usual = Workload::default();
    let roomy = Workload {
        frames: 200_000,
        ..usual
    };
    let brief = Workload {
        steps: 4,
        requests: 64,
        ..usual
    };
    let slow = Workload {
        latency: Duration::from_millis(1),
        requests: 4,
        ..usual
    };

    println!("{usual:?}\n");
    println!(
        "{:28}   steps a second    Table / mutex     evicted a step  cancelled",
        ""
    );
    println!(
        "{:20} workers    Table    mutex  median (range)      Table  mutex  (in a copy)",
        ""
    );
    compare("as above", cores, usual)?;
    compare("as above", 1, usual)?;
    compare("no eviction", cores, roomy)?;
    compare("no eviction", 1, roomy)?;
    compare("4 steps a request", cores, brief)?;
    compare("1 ms a kernel", cores, slow)?;
    println!("\nEvery step found the right contents in every block, and no frame was lost.");
    Ok(())
}

fn compare(name: &str, workers: usize, workload: Workload) -> Result<(), Error> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_time()
        .build()?;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let table = runtime.block_on(on_table::clients::run(workload))?;
        let mutex = runtime.block_on(on_one_mutex::clients::run(workload))?;
        rounds.push([table, mutex]);
    }

    let sorted = |figure: &dyn Fn(&[Run; 2]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    };
    let medians = |figure: fn(&Run) -> f64| {
        [0, 1].map(|side| sorted(&|pair| figure(&pair[side]))[ROUNDS / 2])
    };
    let rate = |(counts, time): &Run| counts.steps as f64 / time.as_secs_f64();
    let [table, mutex] = medians(rate);
    let ratios = sorted(&|[table, mutex]| rate(table) / rate(mutex));
    let [low, ratio, high] = [0, ROUNDS / 2, ROUNDS - 1].map(|rank| ratios[rank]);
    let evicted = medians(|(counts, _)| counts.evicted as f64 / counts.steps as f64);
    let [cancelled, _] = medians(|(counts, _)| counts.cancelled as f64);
    let [in_copy, _] = medians(|(counts, _)| counts.cancelled_in_copy as f64);
    println!(
        "{name:20} {workers:7} {table:8.0} {mutex:8.0}  {ratio:.2} ({low:.2} to {high:.2}) {:5.0} {:6.0}  {cancelled} ({in_copy})",
        evicted[0], evicted[1],
    );
    Ok(())
}
