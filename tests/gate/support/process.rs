//! Tests that change or count what a whole process shares.

use super::{HANG, watched_for};
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

const IS_CHILD: &str = "TICKTACKTOE_TEST_CHILD";

/// Runs the calling test again, alone in a new process, and `body` there.
#[track_caller]
pub fn in_own_process(body: impl FnOnce() + Send + 'static) {
    in_own_process_for(HANG, body);
}

/// [`in_own_process`], for a body that takes long on purpose.
#[track_caller]
pub fn in_own_process_for(limit: Duration, body: impl FnOnce() + Send + 'static) {
    if env::var_os(IS_CHILD).is_some() {
        return watched_for(limit, body);
    }
    let this = thread::current();
    let test = this
        .name()
        .expect("the harness names a thread after its test");
    let output = this_binary()
        .args(["--exact", test, "--include-ignored"])
        .env(IS_CHILD, "1")
        .output()
        .expect("the test binary starts; under an emulator, set CARGO_TARGET_<TRIPLE>_RUNNER");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|out| String::from_utf8_lossy(out));
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{test} failed in its own process ({}):\n{stdout}\n{stderr}",
        output.status
    );
}

/// A command for this binary, through the emulator that cargo ran it with, if any.
fn this_binary() -> Command {
    let binary = env::current_exe().expect("the test binary's path");
    let prefix = format!("CARGO_TARGET_{}", env::consts::ARCH.to_uppercase());
    let runner = env::vars_os().find_map(|(name, value)| {
        let name = name.to_str()?;
        (name.starts_with(&prefix) && name.ends_with("_RUNNER"))
            .then(|| value.into_string().ok())?
    });
    let mut words = runner.iter().flat_map(|runner| runner.split_whitespace());
    let Some(emulator) = words.next() else {
        return Command::new(binary);
    };
    let mut command = Command::new(emulator);
    command.args(words).arg(binary);
    command
}
