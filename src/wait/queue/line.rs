//! One gate's waiters, and the rule for whom to wake.

use super::node::{List, NodeRef, Status};
use crate::mode::Mode;
use crate::word::{CLAIMED, PARKED, QUEUED, RESERVED, RETIRED, SCHEDULED, TOE_QUEUED, Word};

/// The waiters of one gate. A woken waiter stays in the line until it has run.
#[derive(Default)]
pub(super) struct Line {
    /// Sleeping ticks: first those that have reserved, then the rest by ticket.
    ticks: List,
    /// Sleeping toes, in the order in which they will be woken.
    toes: List,
    woken: List,
    woken_toes: usize,
    reserved_ticks: usize,
    reserved_toes: usize,
    /// Tickets start at 1, which leaves 0 for a claimant.
    last_ticket: u64,
}

impl Line {
    pub(super) fn any_node(&self) -> Option<NodeRef> {
        let sleeper = self.toes.first().or(self.ticks.first());
        sleeper.or(self.woken.first())
    }

    pub(super) fn sleeping_ticks(&self) -> usize {
        self.ticks.len()
    }

    pub(super) fn sleepers(&self) -> usize {
        self.ticks.len() + self.toes.len()
    }

    /// The word's flags for this line.
    pub(super) fn flags(&self) -> u64 {
        let has_toe = self.toes.len() + self.woken_toes > 0;
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        flag(QUEUED, self.any_node().is_some())
            // A woken toe counts, so that no claim is made ahead of it.
            | flag(PARKED, has_toe || self.ticks.len() > 0)
            | flag(TOE_QUEUED, has_toe)
            | flag(RESERVED, self.reserved_ticks + self.reserved_toes > 0)
    }

    /// Puts a node to sleep. A new one goes to the back, or to the very front if it is the
    /// claimant. One that was woken in vain returns to the front and reserves the gate.
    pub(super) fn sleep(&mut self, node: NodeRef, is_claimant: bool) {
        let (mode, status) = node.get(|fields| (fields.mode, fields.status));
        match status {
            Status::Asleep => return,
            Status::Outside if is_claimant => self.toes.push_front(node),
            Status::Outside => {
                self.last_ticket += 1;
                node.edit(|fields| fields.ticket = self.last_ticket);
                self.sleepers_of(mode).push_back(node);
            }
            Status::Woken => {
                self.remove(node);
                node.edit(|fields| fields.has_reserved = true);
                *self.reserved_of(mode) += 1;
                self.sleepers_of(mode).push_front(node);
            }
        }
        node.edit(|fields| fields.status = Status::Asleep);
    }

    /// Takes a node out, if it is in.
    pub(super) fn remove(&mut self, node: NodeRef) {
        let (mode, status, has_reserved) = node.edit(|fields| {
            let status = core::mem::replace(&mut fields.status, Status::Outside);
            let has_reserved = core::mem::take(&mut fields.has_reserved);
            (fields.mode, status, has_reserved)
        });
        match status {
            Status::Outside => {}
            Status::Asleep => self.sleepers_of(mode).remove(node),
            Status::Woken => {
                self.woken.remove(node);
                self.woken_toes -= usize::from(mode == Mode::Toe);
            }
        }
        *self.reserved_of(mode) -= usize::from(has_reserved);
    }

    /// Moves a sleeping node to the woken ones.
    pub(super) fn mark_woken(&mut self, node: NodeRef) {
        let mode = node.edit(|fields| {
            fields.status = Status::Woken;
            fields.mode
        });
        self.sleepers_of(mode).remove(node);
        self.woken.push_back(node);
        self.woken_toes += usize::from(mode == Mode::Toe);
    }

    /// The sleeper whose turn it is, if `word` would let it in.
    ///
    /// Whenever this says nobody although the gate is free, a claimant or a woken waiter is on its
    /// way, or a schedule lives. Each of those asks again when it leaves.
    pub(super) fn next_to_wake(&self, word: Word) -> Option<NodeRef> {
        let (tick, toe) = (self.ticks.first(), self.toes.first());
        if word.has(RETIRED) {
            return tick.or(toe);
        }
        if word.has_toe() || word.has(CLAIMED) || self.woken_toes > 0 {
            return None;
        }
        let ticket = |node: NodeRef| node.get(|fields| fields.ticket);
        let is_before_toes = |&tick: &NodeRef| toe.is_none_or(|toe| ticket(tick) < ticket(toe));
        match tick.filter(|tick| word.lacks(SCHEDULED) && is_before_toes(tick)) {
            // Ticks that have reserved go alone: any other could upgrade, and beat them again.
            Some(tick) => {
                let may_go = self.reserved_ticks == 0 || tick.get(|fields| fields.has_reserved);
                may_go.then_some(tick)
            }
            None => toe.filter(|_| word.is_free() && self.woken.len() == 0),
        }
    }

    fn sleepers_of(&mut self, mode: Mode) -> &mut List {
        match mode {
            Mode::Tick => &mut self.ticks,
            Mode::Toe => &mut self.toes,
        }
    }

    fn reserved_of(&mut self, mode: Mode) -> &mut usize {
        match mode {
            Mode::Tick => &mut self.reserved_ticks,
            Mode::Toe => &mut self.reserved_toes,
        }
    }
}
