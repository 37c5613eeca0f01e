//! The static table that maps a gate's address to its line.

use super::line::Line;
use super::node::{Hosted, NodeRef};
use crate::spread::spread;
use crate::sys::{self, Lock, LockGuard};

/// Aligned so that two buckets never share a cache line.
#[repr(align(64))]
struct Bucket(Lock<Option<NodeRef>>);

sys::global! {
    /// Each bucket is a chain of the nodes that host a line.
    static TABLE: [Bucket; sys::BUCKETS] = [const { Bucket(Lock::new(None)) }; sys::BUCKETS];
}

/// A line that is out of its bucket's chain, with the bucket locked. Dropping it puts it back.
pub(super) struct LockedLine {
    pub(super) address: usize,
    pub(super) line: Line,
    chain: LockGuard<'static, Option<NodeRef>>,
}

impl LockedLine {
    pub(super) fn new(address: usize) -> Self {
        let mut chain = TABLE[spread(address, sys::BUCKETS)].0.lock();
        let line = unlink(&mut chain, address).unwrap_or_default();
        Self {
            address,
            line,
            chain,
        }
    }
}

fn unlink(chain: &mut Option<NodeRef>, address: usize) -> Option<Line> {
    let mut previous: Option<NodeRef> = None;
    let mut host = (*chain)?;
    loop {
        let (found, next_host) =
            host.get(|fields| fields.hosted.as_ref().map(|h| (h.address, h.next_host)))?;
        if found == address {
            match previous {
                Some(previous) => previous
                    .edit(|fields| fields.hosted.as_mut().map(|h| h.next_host = next_host))?,
                None => *chain = next_host,
            }
            return host.edit(|fields| fields.hosted.take().map(|hosted| hosted.line));
        }
        previous = Some(host);
        host = next_host?;
    }
}

impl Drop for LockedLine {
    fn drop(&mut self) {
        if cfg!(debug_assertions) {
            self.line.assert_invariants();
        }
        if let Some(host) = self.line.any_node() {
            let hosted = Hosted {
                address: self.address,
                line: core::mem::take(&mut self.line),
                next_host: self.chain.replace(host),
            };
            host.edit(|fields| fields.hosted = Some(hosted));
        }
    }
}

/// Whether no gate has a waiter.
#[cfg(test)]
#[allow(dead_code, reason = "the models check it after every execution")]
pub(crate) fn is_empty() -> bool {
    TABLE.iter().all(|bucket| bucket.0.lock().is_none())
}
