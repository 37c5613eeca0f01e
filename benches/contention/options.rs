//! The command line.

use std::error::Error;
use std::path::{Path, PathBuf};

use crate::rows::Row;

pub const USAGE: &str = "\
Usage: cargo bench --bench contention [--features biased] -- [ROW]... [OPTION]...

  ROW           measure only rows whose names contain one of these; `*` stands for any text
  --locks A,B   measure only locks whose names contain one of these, in any case
  --rounds N    slices for each lock in each row [default: 15]
  --folly FILE  add folly's SharedMutex, from the library that scripts/folly builds
  --verbose     print every lock's own figure under each row
  --list        print the rows and their locks, and measure nothing
  --out FOLDER  where contention.json and contention.svg go [default: target/tmp/contention]
";

pub struct Options {
    rows: Vec<String>,
    pub locks: Vec<String>,
    pub rounds: usize,
    pub verbose: bool,
    pub list: bool,
    pub help: bool,
    pub out: PathBuf,
    pub folly: Option<PathBuf>,
}

impl Options {
    pub fn parse(arguments: Vec<String>) -> Result<Options, Box<dyn Error>> {
        let mut options = Options {
            rows: Vec::new(),
            locks: Vec::new(),
            // Enough for the control to agree with itself within about 5% on throughput.
            rounds: 15,
            verbose: false,
            list: false,
            help: false,
            out: Path::new(env!("CARGO_TARGET_TMPDIR")).join("contention"),
            folly: None,
        };
        let mut arguments = arguments.into_iter().filter(|text| text != "--bench");
        while let Some(argument) = arguments.next() {
            let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
            match argument.as_str() {
                "--locks" => options.locks = value()?.split(',').map(str::to_lowercase).collect(),
                "--rounds" => {
                    let count = value()?.parse().ok().filter(|&rounds| rounds > 0);
                    options.rounds = count.ok_or("--rounds needs a whole number above 0")?;
                }
                "--out" => options.out = value()?.into(),
                "--folly" => options.folly = Some(value()?.into()),
                "--verbose" | "-v" => options.verbose = true,
                "--list" => options.list = true,
                "--help" | "-h" => options.help = true,
                flag if flag.starts_with('-') => {
                    return Err(format!("unknown option {flag}\n\n{USAGE}").into());
                }
                _ => options.rows.push(argument),
            }
        }
        Ok(options)
    }

    /// Keeps the rows and locks that were asked for.
    pub fn select(&self, mut rows: Vec<Row>) -> Result<Vec<Row>, &'static str> {
        let wanted = |patterns: &[String], name: &str| {
            patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern, name))
        };
        rows.retain_mut(|row| {
            row.entrants
                .retain(|entrant| wanted(&self.locks, &entrant.name.to_lowercase()));
            wanted(&self.rows, &row.name) && !row.entrants.is_empty()
        });
        if rows.is_empty() {
            return Err("no row and lock have such names; --list prints them");
        }
        Ok(rows)
    }
}

/// Whether `name` contains the pieces of `pattern` between its stars, in order.
fn matches(pattern: &str, name: &str) -> bool {
    let rest = pattern
        .split('*')
        .try_fold(name, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some()
}
