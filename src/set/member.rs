//! What a set can be made of.

use super::Held;
use crate::gate::{Exclusive, Gate, Tick};
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::Refused;
use crate::wait::Alarm;

/// A member of a [`Set`](super::Set): `&Gate` or `Relocatable<T>`. The trait is sealed.
///
/// ```
/// use ticktacktoe::{Gate, Member, Set};
///
/// fn are_all_idle<M: Member>(members: Vec<M>) -> bool {
///     Set::toes(members).try_acquire().is_ok()
/// }
/// assert!(are_all_idle(vec![&Gate::new()]));
/// ```
pub trait Member: sealed::Member<Self::Tick, Self::Toe> {
    /// The guard of a member that is held by a tick.
    type Tick;
    /// The guard of a member that is held by a toe.
    type Toe;
}

pub(crate) mod sealed {
    use super::{Alarm, Gate, Held, Mode, Refused, Site};

    /// Only this crate can make one, and so only it can call the methods below.
    #[derive(Debug)]
    pub struct Key(pub(in crate::set) ());

    pub trait Member<Tick, Toe> {
        fn gate(&self, _: Key) -> &Gate;

        /// Has `alarm` ring if this member is retired, now or before `unwatch`.
        fn watch(&self, _alarm: &Alarm, _: Key) {}

        fn unwatch(&self, _alarm: &Alarm, _: Key) {}

        /// The last step that can fail. `all` are entered, distinct and in order of address.
        fn admit_all<'a>(all: impl Iterator<Item = &'a Self>, _: Key) -> Result<(), Refused>
        where
            Self: 'a;

        /// # Safety
        ///
        /// The caller hands over an entry in `mode`, which `admit_all` has passed.
        unsafe fn guard(&self, mode: Mode, site: Site, _: Key) -> Held<Tick, Toe>;

        fn downgrade(toe: Toe, site: Site, _: Key) -> Tick;
    }
}

impl<'g> Member for &'g Gate {
    type Tick = Tick<'g>;
    type Toe = Exclusive<'g>;
}

impl<'g> sealed::Member<Tick<'g>, Exclusive<'g>> for &'g Gate {
    fn gate(&self, _: sealed::Key) -> &Gate {
        self
    }

    fn admit_all<'a>(_: impl Iterator<Item = &'a Self>, _: sealed::Key) -> Result<(), Refused>
    where
        Self: 'a,
    {
        Ok(())
    }

    unsafe fn guard(
        &self,
        mode: Mode,
        site: Site,
        _: sealed::Key,
    ) -> Held<Tick<'g>, Exclusive<'g>> {
        let record = self.record(mode, site);
        // SAFETY: the caller has entered in this mode.
        unsafe {
            match mode {
                Mode::Tick => Held::Tick(Tick::from_record(self, record)),
                Mode::Toe => Held::Toe(Exclusive::from_record(self, record)),
            }
        }
    }

    fn downgrade(toe: Exclusive<'g>, site: Site, _: sealed::Key) -> Tick<'g> {
        toe.downgrade_at(site)
    }
}
