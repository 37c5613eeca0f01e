//! The gates against other locks, as a table of ratios: `cargo bench --bench contention`.
//!
//! The cost of moving a cache line between cores can drift twofold within seconds, so two long runs
//! cannot be compared. Instead, a row is measured in rounds. A round gives each lock one short
//! slice, in an order that rotates, and a ratio is the median over the rounds of two figures from
//! the same round. One peer enters twice, as a control: its ratio to itself shows the noise.

mod adapters;
mod chart;
mod folly;
mod json;
mod load;
#[path = "../locks/mod.rs"]
mod locks;
mod machine;
mod mix;
mod options;
mod outcome;
mod race;
mod rows;
mod table;
mod waits;
mod work;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use machine::Machine;
use options::{Options, USAGE};
use outcome::Outcome;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    // `cargo bench` passes this flag, and `cargo test` does not.
    if !arguments.iter().any(|argument| argument == "--bench") {
        eprintln!("contention measures only under `cargo bench`, or when given --bench");
        return ExitCode::SUCCESS;
    }
    match Options::parse(arguments).and_then(|options| run(&options)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    if options.help {
        print!("{USAGE}");
        return Ok(());
    }
    if let Some(library) = &options.folly {
        folly::load(library)?;
    }
    let machine = Machine::detect();
    let rows = options.select(rows::all(machine.cores))?;
    if options.list {
        for row in &rows {
            let names: Vec<_> = row.entrants.iter().map(|entrant| entrant.name).collect();
            println!("{}: {}", row.name, names.join(", "));
        }
        return Ok(());
    }
    // Before measuring, so that a bad folder costs no time.
    let folder = &options.out;
    fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;

    // Registering with the kernel can take as long as a slice.
    #[cfg(feature = "biased")]
    ticktacktoe::BiasedGate::uses_membarrier();

    let start = Instant::now();
    table::print_heading(&machine, options);
    let outcomes: Vec<Outcome> = rows
        .into_iter()
        .map(|row| Outcome::measure(row, options.rounds))
        .inspect(|outcome| table::print_row(outcome, options.verbose))
        .collect();
    table::print_summary(&outcomes, start.elapsed());

    let files = [
        (
            "contention.json",
            json::render(&machine, options, &outcomes),
        ),
        ("contention.svg", chart::render(&machine, &outcomes)),
    ];
    for (name, text) in files {
        let path = folder.join(name);
        fs::write(&path, text).map_err(|error| format!("{}: {error}", path.display()))?;
        println!("wrote {}", path.display());
    }
    Ok(())
}
