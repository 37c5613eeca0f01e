//! The command line.

pub const USAGE: &str = "\
Usage: cargo bench --bench handles|launch -- [ROW]... [OPTION]...

  ROW         measure only rows whose names contain one of these; `*` stands for any text
  --rounds N  slices for each contender in each row [default: 11]
  --list      print the rows' names, and measure nothing
";

pub struct Options {
    patterns: Vec<String>,
    pub rounds: usize,
    pub list: bool,
    pub help: bool,
    /// `cargo bench` passes `--bench`, and `cargo test` does not.
    pub is_bench: bool,
}

impl Options {
    pub fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self {
            patterns: Vec::new(),
            // The most that keeps a full run near a minute.
            rounds: 11,
            list: false,
            help: false,
            is_bench: false,
        };
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--rounds" => {
                    let rounds = arguments.next().and_then(|text| text.parse().ok());
                    let rounds = rounds.filter(|&rounds| rounds > 0);
                    options.rounds = rounds.ok_or("--rounds needs a whole number above 0")?;
                }
                "--list" => options.list = true,
                "--help" | "-h" => options.help = true,
                "--bench" => options.is_bench = true,
                flag if flag.starts_with('-') => return Err(format!("unknown option {flag}")),
                _ => options.patterns.push(argument),
            }
        }
        Ok(options)
    }

    pub fn wants(&self, name: &str) -> bool {
        let matches = |pattern: &String| {
            let after = |rest, piece| Some(str::split_once(rest, piece)?.1);
            pattern.split('*').try_fold(name, after).is_some()
        };
        self.patterns.is_empty() || self.patterns.iter().any(matches)
    }
}
