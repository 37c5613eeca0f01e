//! The command line.

use std::num::NonZero;
use std::str::FromStr;

pub(super) const USAGE: &str = "\
usage: cargo test --features loom --test models -- [OPTIONS] [FILTER]...

  FILTER              run the scenarios whose SUITE/NAME contains it
  --exact             a filter is a whole name
  --skip FILTER       leave these out
  --list              print the names
  --verbose           print each search as it ends
  --long              run only the searches that the usual run leaves out for their length
  --merged            only merge states; with --long, only where that run does
  --brief             cut each search short, as scripts/mutate does; it proves nothing
  --deep              search as far as --limit allows
  --limit N           with --deep, or --merged alone, the executions after which a search gives up
  --seed N            for shuttle's schedules and the generated programs
  --replay SCHEDULE   run the one execution that shuttle printed
  --test-threads N    how many scenarios to run at once";

/// About half a minute of one search.
const DEFAULT_LIMIT: usize = 500_000;

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) is_deep: bool,
    pub(crate) seed: u64,
    pub(super) limit: usize,
    pub(super) replay: Option<String>,
    pub(super) workers: usize,
    pub(super) is_only_merged: bool,
    pub(super) is_long: bool,
    pub(super) is_brief: bool,
    pub(super) lists: bool,
    pub(super) wants_help: bool,
    pub(super) is_verbose: bool,
    /// This process is the child in which a scenario is meant to fail.
    pub(super) is_child: bool,
    filters: Vec<String>,
    skipped: Vec<String>,
    is_exact: bool,
    wants_only_ignored: bool,
}

impl Options {
    pub(super) fn parse(arguments: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self {
            limit: DEFAULT_LIMIT,
            workers: std::thread::available_parallelism().map_or(1, NonZero::get),
            ..Self::default()
        };
        let mut words = arguments.flat_map(|argument| match argument.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => vec![flag.into(), value.into()],
            _ => vec![argument],
        });
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or(format!("{word} needs a value"));
            match word.as_str() {
                "--deep" => options.is_deep = true,
                "--merged" => options.is_only_merged = true,
                "--long" => options.is_long = true,
                "--brief" => options.is_brief = true,
                "--exact" => options.is_exact = true,
                "--list" => options.lists = true,
                "--help" | "-h" => options.wants_help = true,
                "--verbose" => options.is_verbose = true,
                "--child" => options.is_child = true,
                "--ignored" => options.wants_only_ignored = true,
                "--skip" => options.skipped.push(value()?),
                "--replay" => options.replay = Some(value()?),
                "--seed" => options.seed = number(&value()?)?,
                "--limit" => options.limit = number::<NonZero<_>>(&value()?)?.get(),
                "--test-threads" => options.workers = number::<NonZero<_>>(&value()?)?.get(),
                // `cargo test` passes the standard harness's options to every target.
                "--color" | "--format" => drop(value()?),
                "--nocapture" | "--no-capture" | "--show-output" | "--include-ignored" => {}
                "--quiet" | "-q" => {}
                _ if word.starts_with('-') => return Err(format!("unknown option {word}")),
                _ => options.filters.push(word),
            }
        }
        Ok(options)
    }

    pub(super) fn selects(&self, name: &str) -> bool {
        let matches = |filter: &String| name == filter || !self.is_exact && name.contains(filter);
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skipped.iter().any(matches)
            && !self.wants_only_ignored
    }

    /// The options that decide what a scenario's searches do.
    pub(super) fn rerun_arguments(&self) -> String {
        let flags = [
            (self.is_long, " --long"),
            (self.is_only_merged, " --merged"),
            (self.is_brief, " --brief"),
            (self.is_deep, " --deep"),
        ];
        let given: String = (flags
            .iter()
            .filter_map(|&(is_on, flag)| is_on.then_some(flag)))
        .collect();
        format!(" --seed {} --limit {}{given}", self.seed, self.limit)
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().or(Err(format!("{text} is not a valid count")))
}
