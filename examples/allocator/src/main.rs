//! The command line.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use allocator::device::Kind;
use allocator::{Capacity, Locking, Options, Policy, Rate, Report, Trace, replay, write_map};
use clap::Parser;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The rate of `--compare`: a few seconds give enough launches for a 99.9th percentile.
const COMPARE_RATE: NonZeroU32 = NonZeroU32::new(5000).unwrap();

/// Replays a buffer trace on an allocator that moves buffers while kernels run, checking every byte.
///
/// Exits with 0 if every allocation succeeded and no byte was wrong, with 1 if the replay failed,
/// and with 2 if it could not start.
#[derive(Debug, Parser)]
#[command(version)]
struct Args {
    /// A CSV file with the columns id,lower,upper,size [default: a generated trace]
    trace: Option<PathBuf>,
    /// The arena: bytes (64MiB), or a multiple of the trace's peak live bytes
    #[arg(long, value_name = "BYTES|1.0x", default_value = "1.0x")]
    capacity: Capacity,
    /// Worker threads that launch kernels
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// Draws operands, delays and the generated trace
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Never move a buffer within the arena
    #[arg(long)]
    no_compact: bool,
    /// Evict cold buffers to host memory, so that the arena can be smaller than the peak
    #[arg(long)]
    spill: bool,
    /// Where the arena is and kernels run
    #[arg(long, value_enum, default_value_t = Kind::Host)]
    device: Kind,
    /// Live buffers in the generated trace, of 32 KiB on average
    #[arg(long, value_name = "N", default_value_t = 512, conflicts_with = "trace", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    generate: u32,
    /// What keeps launches away from a move
    #[arg(long, value_enum, default_value_t = Locking::Buffer)]
    lock: Locking,
    /// Also launch this many times a second on random buffers, and measure the stalls
    #[arg(long, value_name = "N|max")]
    rate: Option<Rate>,
    /// Replay with each --lock, at --rate (default 5000) and at the top rate
    #[arg(long, conflicts_with_all = ["lock", "map", "timeline"])]
    compare: bool,
    /// The control: end ticks at launch instead of at completion, which corrupts data
    #[arg(long)]
    tack_early: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Draw the arena over time
    #[arg(long, value_name = "FILE.svg")]
    map: Option<PathBuf>,
    /// Write the threads' waits as a Chrome trace, for Perfetto
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
}

fn main() -> ExitCode {
    let (code, message) = match run(&Args::parse()) {
        Ok(None) => return ExitCode::SUCCESS,
        Ok(Some(failure)) => (1, failure),
        Err(error) => (2, error.to_string()),
    };
    eprintln!("error: {message}");
    ExitCode::from(code)
}

/// Returns why the replay failed, if it did.
fn run(args: &Args) -> Result<Option<String>> {
    let trace = match &args.trace {
        Some(path) => {
            let bytes = fs::read(path).map_err(|error| about(path, error))?;
            Trace::from_csv(&bytes).map_err(|error| about(path, error))?
        }
        None => Trace::generate(args.generate as usize, args.seed),
    };
    let trace = trace.aligned_to(args.device.alignment());
    let options = Options {
        policy: Policy {
            compact: !args.no_compact,
            spill: args.spill,
            locking: args.lock,
            keep_history: args.map.is_some(),
            ..Policy::default()
        },
        threads: args.threads.into(),
        seed: args.seed,
        rate: args.rate,
        tack_early: args.tack_early,
    };
    if args.compare {
        compare(args, &trace, options)
    } else {
        replay_once(args, &trace, options)
    }
}

fn replay_once(args: &Args, trace: &Trace, options: Options) -> Result<Option<String>> {
    // Before the replay, so that a wrong path does not waste a long run.
    let map = args.map.as_deref().map(Output::create).transpose()?;
    let timeline = args.timeline.as_deref().map(Output::create).transpose()?;

    let report = replay_on_device(args, trace, options)?;
    let mut out = io::stdout();
    if args.json {
        writeln!(out, "{}", report.to_json())?;
    } else {
        writeln!(out, "{report}\n{}", report.timings)?;
        if !args.no_compact && !args.spill && report.error.is_none() {
            show_gain(args, trace, options)?;
        }
    }

    if let (Some(map), Some(history)) = (map, &report.history) {
        map.write(|file| write_map(history, report.capacity_bytes, file))?;
    }
    if let Some(timeline) = timeline {
        timeline.write(|file| report.timings.write_chrome_trace(file))?;
    }
    Ok(report.failure().map(|failure| match report.error {
        Some(allocator::Error::OutOfMemory(oom)) if oom.requested <= oom.capacity => {
            format!("{failure}; raise --capacity, or add --spill")
        }
        _ => failure,
    }))
}

/// Shows what moving gained. The generated trace is also replayed again, without moving.
fn show_gain(args: &Args, trace: &Trace, mut options: Options) -> Result<()> {
    let mut out = io::stdout();
    let needed = trace.bytes_without_moving() as f64 / trace.peak_bytes().max(1) as f64;
    writeln!(
        out,
        "\nWithout moving, best fit needs {needed:.3}x the peak."
    )?;
    if args.trace.is_none() {
        options.policy.compact = false;
        let outcome = replay_on_device(args, trace, options)?.failure();
        let outcome = outcome.as_deref().unwrap_or("it fits too");
        writeln!(out, "The same arena with --no-compact: {outcome}.")?;
    }
    Ok(())
}

fn compare(args: &Args, trace: &Trace, mut options: Options) -> Result<Option<String>> {
    let rate = match args.rate {
        Some(Rate::Max) => return Err("--compare needs a number for --rate".into()),
        Some(Rate::PerSecond(rate)) => rate,
        None => COMPARE_RATE,
    };
    let mut object = json!({ "rate": rate });
    let mut table = format!(
        "Stalls at {rate} launches a second\n{:<8}{:>10}{:>10}{:>10}{:>13}{:>16}\n",
        "lock", "p99", "p99.9", "max", "compactions", "top launches/s"
    );
    for (name, locking) in [("buffer", Locking::Buffer), ("arena", Locking::Arena)] {
        options.policy.locking = locking;
        options.rate = Some(Rate::PerSecond(rate));
        let fixed = replay_on_device(args, trace, options)?;
        options.rate = Some(Rate::Max);
        let top = replay_on_device(args, trace, options)?;
        if let Some(failure) = fixed.failure().or(top.failure()) {
            return Ok(Some(failure));
        }
        let Some(stalls) = fixed.stalls else {
            return Err("the replay ended before a launch was due; raise --rate".into());
        };
        table += &format!(
            "{name:<8}{:>10.2?}{:>10.2?}{:>10.2?}{:>13}{:>16.0}\n",
            stalls.p99,
            stalls.p999,
            stalls.max,
            fixed.stats.compactions,
            top.launch_rate()
        );
        object[name] = json!({ "fixed_rate": fixed.to_json(), "top_rate": top.to_json() });
    }
    if args.json {
        writeln!(io::stdout(), "{object}")?;
    } else {
        write!(io::stdout(), "{table}")?;
    }
    Ok(None)
}

fn replay_on_device(args: &Args, trace: &Trace, options: Options) -> Result<Report> {
    let capacity = args.capacity.bytes(trace.peak_bytes());
    let device = (args.device).open(capacity, trace.largest_bytes(), args.seed)?;

    // Short runs show nothing. Longer ones update a line five times a second.
    let terminal = io::stderr().is_terminal();
    let started = Instant::now();
    let (mut due, mut shown) = (Duration::from_secs(1), false);
    let report = replay(trace, device, options, |done| {
        if terminal && started.elapsed() >= due {
            due = started.elapsed() + Duration::from_millis(200);
            eprint!(
                "\rreplaying: {:3.0}% in {:4} s",
                done * 100.0,
                due.as_secs()
            );
            shown = true;
        }
    });
    if shown {
        eprint!("\r{:30}\r", "");
    }
    Ok(report)
}

/// A file whose errors name it.
struct Output<'a>(&'a Path, File);

impl<'a> Output<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        let file = File::create(path).map_err(|error| about(path, error))?;
        Ok(Self(path, file))
    }

    fn write(self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        let mut file = BufWriter::new(self.1);
        let written = write(&mut file).and_then(|()| file.flush());
        Ok(written.map_err(|error| about(self.0, error))?)
    }
}

fn about(path: &Path, error: impl Error) -> String {
    format!("{}: {error}", path.display())
}
