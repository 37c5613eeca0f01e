//! Running the program in a folder of its own, with a deadline.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::HANG;

/// Four buffers that fit their peak of 500 bytes only by moving.
pub const TIGHT: &str = "id,lower,upper,size\na,0,1,100\nb,0,3,300\nc,0,1,100\nd,2,3,200\n";

#[derive(Debug)]
pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert(&self, code: i32, message: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(message),
            "expected {code} and {message:?}, but got {self:?}"
        );
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.assert(0, "");
        serde_json::from_str(&self.stdout).expect("one JSON object")
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        for (name, bytes) in files {
            fs::write(folder.path(name), bytes).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn run(&self, args: &str) -> Outcome {
        self.run_with(args, |command| command)
    }

    pub fn run_with(
        &self,
        args: &str,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_allocator"));
        self.finish(command.args(args.split_whitespace()), adjust)
    }

    pub fn finish(
        &self,
        command: &mut Command,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Outcome {
        let capture = |name| File::create(self.path(name)).unwrap();
        command.stdout(capture("stdout")).stderr(capture("stderr"));
        let child = adjust(command.current_dir(&self.0)).spawn().unwrap();
        Outcome {
            code: wait(child),
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
        }
    }
}

fn wait(mut child: Child) -> Option<i32> {
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() && start.elapsed() < HANG {
        thread::sleep(Duration::from_millis(2));
    }
    let has_hung = child.try_wait().unwrap().is_none();
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(!has_hung, "the program hung");
    status.code()
}
