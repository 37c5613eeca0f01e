//! The three ways into a gate, so that a test can go through all of them.

use super::Task;
use std::time::{Duration, Instant};
use ticktacktoe::{Exclusive, Gate, State, Tick, Toe};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Tick,
    Toe,
    Exclusive,
}

#[derive(Debug)]
pub enum Guard<'a> {
    Tick(Tick<'a>),
    Toe(#[expect(dead_code, reason = "it is only held")] Toe<'a>),
    Exclusive(Exclusive<'a>),
}

impl Guard<'_> {
    pub fn way(&self) -> Way {
        match self {
            Self::Tick(_) => Way::Tick,
            Self::Toe(_) => Way::Toe,
            Self::Exclusive(_) => Way::Exclusive,
        }
    }
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Tick, Self::Toe, Self::Exclusive];

    /// Every (held, wanted) that cannot be in together, on two threads.
    pub fn conflicts() -> impl Iterator<Item = (Self, Self)> {
        let pairs = Self::ALL
            .into_iter()
            .flat_map(|held| Self::ALL.map(|wanted| (held, wanted)));
        pairs.filter(|&pair| pair != (Self::Tick, Self::Tick))
    }

    /// The conflicts among the two ways that have a future, and whose guards no thread owns.
    pub fn unowned_conflicts() -> impl Iterator<Item = (Self, Self)> {
        Self::conflicts().filter(|&(held, wanted)| held != Self::Toe && wanted != Self::Toe)
    }

    pub fn state(self) -> State {
        match self {
            Self::Tick => State::Tick,
            Self::Toe | Self::Exclusive => State::Toe,
        }
    }

    pub fn take(self, gate: &Gate) -> Guard<'_> {
        match self {
            Self::Tick => Guard::Tick(gate.tick()),
            Self::Toe => Guard::Toe(gate.toe()),
            Self::Exclusive => Guard::Exclusive(gate.exclusive()),
        }
    }

    pub fn try_take(self, gate: &Gate) -> Option<Guard<'_>> {
        match self {
            Self::Tick => gate.try_tick().map(Guard::Tick),
            Self::Toe => gate.try_toe().map(Guard::Toe),
            Self::Exclusive => gate.try_exclusive().map(Guard::Exclusive),
        }
    }

    pub fn take_for(self, gate: &Gate, timeout: Duration) -> Option<Guard<'_>> {
        match self {
            Self::Tick => gate.try_tick_for(timeout).map(Guard::Tick),
            Self::Toe => gate.try_toe_for(timeout).map(Guard::Toe),
            Self::Exclusive => gate.try_exclusive_for(timeout).map(Guard::Exclusive),
        }
    }

    pub fn take_until(self, gate: &Gate, deadline: Instant) -> Option<Guard<'_>> {
        match self {
            Self::Tick => gate.try_tick_until(deadline).map(Guard::Tick),
            Self::Toe => gate.try_toe_until(deadline).map(Guard::Toe),
            Self::Exclusive => gate.try_exclusive_until(deadline).map(Guard::Exclusive),
        }
    }

    pub async fn take_async(self, gate: &Gate) -> Guard<'_> {
        match self {
            Self::Tick => Guard::Tick(gate.tick_async().await),
            Self::Toe => panic!("a reentrant toe has no future"),
            Self::Exclusive => Guard::Exclusive(gate.exclusive_async().await),
        }
    }

    /// A task that waits in the gate's queue.
    #[track_caller]
    pub fn queue(self, gate: &Gate) -> Task<'_, Guard<'_>> {
        Task::queued(self.take_async(gate))
    }
}
