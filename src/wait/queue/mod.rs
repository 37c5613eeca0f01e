//! The queue in which threads and tasks wait, outside the word and with no allocation.
//!
//! Nothing here touches a gate. An address is only a key, and a word only a copy, so a release can
//! come here after the next holder has freed the gate.

#[forbid(unsafe_code)]
mod line;
mod node;
#[forbid(unsafe_code)]
pub(crate) mod table;

pub(crate) use node::Node;

use crate::word::Word;
use core::task::Waker;
use node::{NodeRef, Status};
use std::panic::{AssertUnwindSafe, catch_unwind};
use table::LockedLine;

/// The queue of one address, locked.
pub(crate) struct Queue(LockedLine);

/// What the queue has done with a node so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    NotWoken,
    Woken,
    /// It was woken in vain, and holds a reservation.
    Reserved,
}

impl Queue {
    pub(crate) fn lock(address: usize) -> Self {
        Self(LockedLine::new(address))
    }

    /// The word's flags for this queue.
    pub(crate) fn flags(&self) -> u64 {
        self.0.line.flags()
    }

    pub(crate) fn sleeping_ticks(&self) -> usize {
        self.0.line.sleeping_ticks()
    }

    /// Abandons the nodes that forgotten futures of a dead gate left under this address.
    ///
    /// # Safety
    ///
    /// None of the queue's nodes is passed to it again.
    pub(crate) unsafe fn abandon_nodes(&mut self) {
        self.0.line = Default::default();
    }

    /// # Safety
    ///
    /// `node` is used with this address only.
    pub(crate) unsafe fn progress(&self, node: &Node) -> Progress {
        // SAFETY: the lock is held, and is the node's by the caller's promise.
        unsafe { NodeRef::new(node) }.get(|fields| match (fields.has_reserved, fields.status) {
            (true, _) => Progress::Reserved,
            (false, Status::Woken) => Progress::Woken,
            (false, Status::Asleep | Status::Outside) => Progress::NotWoken,
        })
    }

    /// Puts `node` to sleep, until `waker` is woken or, with none, its parker is notified. Returns
    /// the waker that it had before, for [`discard`].
    ///
    /// # Safety
    ///
    /// `node` is used with this address only, and is neither moved nor dropped until it has been
    /// passed to [`remove`](Self::remove).
    pub(crate) unsafe fn sleep(
        &mut self,
        node: &Node,
        is_claimant: bool,
        waker: Option<Waker>,
    ) -> Option<Waker> {
        if waker.is_none() {
            node.parker.reset();
        }
        // SAFETY: the lock is held, and the caller promises the rest of invariants 1 and 2.
        let node = unsafe { NodeRef::new(node) };
        self.0.line.sleep(node, is_claimant);
        node.edit(|fields| core::mem::replace(&mut fields.waker, waker))
    }

    /// Takes `node` out, if it is in. Returns its waker, for [`discard`].
    ///
    /// # Safety
    ///
    /// `node` is used with this address only.
    pub(crate) unsafe fn remove(&mut self, node: &Node) -> Option<Waker> {
        // SAFETY: the lock is held, and is the node's by the caller's promise.
        let node = unsafe { NodeRef::new(node) };
        self.0.line.remove(node);
        node.edit(|fields| fields.waker.take())
    }

    /// Wakes those whose turn it is and whom `word` would let in, each outside the lock.
    ///
    /// `word` may be out of date. Waking too many is harmless, and whoever changed the word so as
    /// to let more in comes here with a later one.
    pub(crate) fn wake(mut self, word: Word) {
        let address = self.0.address;
        // A waiter that goes back to sleep brings a later word here itself. Counting keeps this
        // call from waking it again and again on the old one.
        let mut left = self.0.line.sleepers();
        while let Some(node) = self.0.line.next_to_wake(word) {
            self.0.line.mark_woken(node);
            left -= 1;
            let is_last = left == 0 || self.0.line.next_to_wake(word).is_none();
            if let Some(waker) = node.edit(|fields| fields.waker.take()) {
                drop(self);
                contain_panic(|| waker.wake());
            } else {
                let unparker = node.with_node(|node| node.parker.notify());
                drop(self);
                if let Some(unparker) = unparker {
                    unparker.unpark();
                }
            }
            if is_last {
                return;
            }
            self = Self::lock(address);
        }
    }
}

/// Drops a waker that the queue gave back. The lock must be free, since this runs its code.
pub(crate) fn discard(waker: Option<Waker>) {
    if let Some(waker) = waker {
        contain_panic(|| drop(waker));
    }
}

/// Runs a waker's code. The panic hook reports a panic in it, which goes no further: it is another
/// task's fault, and unwinding would strand the other waiters or abort a guard's drop.
fn contain_panic(run: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(run)) {
        // Dropping the payload could panic too.
        core::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}
