//! Prints steps a second on `Table` and on one mutex: `cargo run --release -p kv-cache`.

use kv_cache::workload::{Counts, Workload};
use kv_cache::{Error, on_one_mutex, on_table};
use std::time::Duration;
use tokio::runtime::Builder;

/// The two take turns, so that a noisy moment hits both, and each shows its median.
const ROUNDS: usize = 5;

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
        "steps a second      workers    Table  one mutex  ratio  evicted a step  cancelled (in a copy)"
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
    let (mut table, mut mutex) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        table.push(runtime.block_on(on_table::clients::run(workload))?);
        mutex.push(runtime.block_on(on_one_mutex::clients::run(workload))?);
    }
    let ((table, counts), (mutex, _)) = (median(table), median(mutex));
    println!(
        "{name:<19} {workers:>7} {table:>8.0} {mutex:>10.0} {:>6.2} {:>15.1}  {} ({})",
        table / mutex,
        counts.evicted as f64 / counts.steps as f64,
        counts.cancelled,
        counts.cancelled_in_copy,
    );
    Ok(())
}

/// The steps a second, and the counts, of the middle run.
fn median(runs: Vec<(Counts, Duration)>) -> (f64, Counts) {
    let rate =
        |(counts, time): (Counts, Duration)| (counts.steps as f64 / time.as_secs_f64(), counts);
    let mut rates: Vec<_> = runs.into_iter().map(rate).collect();
    rates.sort_by(|a, b| a.0.total_cmp(&b.0));
    rates[rates.len() / 2]
}
