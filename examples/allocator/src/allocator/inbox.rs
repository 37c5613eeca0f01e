//! How clean-ups reach the allocator, and how threads that lack room learn to look again.

use std::mem;
use std::time::Duration;

use ticktacktoe::{Condvar, Mutex};

use super::{Buffer, Place};

/// Its lock is held for a few instructions and around no other, so a device's callback may take it.
#[derive(Debug, Default)]
pub(super) struct Inbox {
    contents: Mutex<Contents>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Contents {
    freed: Vec<(Buffer, Place)>,
    changes: u64,
}

impl Inbox {
    /// Reports that nobody uses `buffer` any more, and where it ended up.
    pub fn post(&self, buffer: Buffer, place: Place) {
        self.contents.lock().freed.push((buffer, place));
        self.announce_change();
    }

    pub fn collect(&self) -> Vec<(Buffer, Place)> {
        mem::take(&mut self.contents.lock().freed)
    }

    /// Call after anything that may let a waiting request go on.
    pub fn announce_change(&self) {
        self.contents.lock().changes += 1;
        self.changed.notify_all();
    }

    /// Read this before looking at the books, so that no change falls between the look and the wait.
    pub fn changes(&self) -> u64 {
        self.contents.lock().changes
    }

    /// Says whether there have been more than `seen` changes, waiting for one if need be.
    pub fn wait_for_change(&self, seen: u64, patience: Duration) -> bool {
        let mut contents = self.contents.lock();
        self.changed
            .wait_while_for(&mut contents, |it| it.changes == seen, patience);
        contents.changes != seen
    }
}
