//! The replay tool.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
