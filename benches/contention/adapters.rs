//! What is built on the gate, and a fair peer, as locks.

use std::time::Duration;

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use ticktacktoe::{Gate, Key, Mode, Relocatable, Set, Table};

use crate::locks::{Lock, ParkingRwLock};

/// A [`Gate`] that is entered with a deadline.
#[derive(Default)]
pub struct Timed(Gate);

const NEVER_REACHED: Duration = Duration::from_secs(600);

impl Lock for Timed {
    const NAME: &'static str = "Gate, timed";

    fn shared(&self) -> impl Sized {
        self.0.try_tick_for(NEVER_REACHED).expect("it hangs")
    }

    fn sole(&self) -> impl Sized {
        self.0.try_toe_for(NEVER_REACHED).expect("it hangs")
    }
}

pub struct Buffer(Relocatable<u64>);

impl Default for Buffer {
    fn default() -> Self {
        Self(Relocatable::new(0))
    }
}

impl Lock for Buffer {
    const NAME: &'static str = "Relocatable";

    fn shared(&self) -> impl Sized {
        self.0.tick().expect("nothing is retired")
    }

    fn sole(&self) -> impl Sized {
        self.0.relocate().expect("nothing is retired")
    }
}

/// Two gates that are taken together. Ticks wait for the second with the first held, since toes
/// take only that.
#[derive(Default)]
pub struct Pair([Gate; 2]);

impl Lock for Pair {
    const NAME: &'static str = "Set";

    fn shared(&self) -> impl Sized {
        let set = Set::from_iter(self.0.iter().map(|gate| (gate, Mode::Tick)));
        set.acquire().expect("a gate is never retired")
    }

    fn sole(&self) -> impl Sized {
        let set = Set::from_iter([(&self.0[0], Mode::Tick), (&self.0[1], Mode::Toe)]);
        set.acquire().expect("a gate is never retired")
    }
}

/// A table of one buffer.
pub struct Leased(Table<u64>, [Key; 1]);

impl Default for Leased {
    fn default() -> Self {
        let table = Table::new();
        let key = table.insert(0);
        Self(table, [key])
    }
}

impl Lock for Leased {
    const NAME: &'static str = "Table";

    fn shared(&self) -> impl Sized {
        self.0.lease(&self.1).expect("nothing is retired")
    }

    fn sole(&self) -> impl Sized {
        self.0.relocate(&self.1).expect("nothing is retired")
    }
}

/// parking_lot's `RwLock`, handed to the next waiter at every release.
#[derive(Default)]
pub struct Fair(ParkingRwLock);

struct Fairly<G, F: Fn(G)>(Option<G>, F);

impl<G, F: Fn(G)> Drop for Fairly<G, F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.take().map(&self.1);
    }
}

impl Lock for Fair {
    const NAME: &'static str = "parking_lot::RwLock, fair";

    #[inline(always)]
    fn shared(&self) -> impl Sized {
        Fairly(Some(self.0.read()), RwLockReadGuard::unlock_fair)
    }

    #[inline(always)]
    fn sole(&self) -> impl Sized {
        Fairly(Some(self.0.write()), RwLockWriteGuard::unlock_fair)
    }
}
