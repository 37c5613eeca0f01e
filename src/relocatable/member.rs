//! [`Relocatable`]s as members of a [`Set`](crate::Set).

use super::retirement::Retirement;
use super::{InUse, Moving, Relocatable};
use crate::gate::Gate;
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::Refused;
use crate::set::{Held, Member, SetGuard, sealed};
use crate::wait::Alarm;
use std::sync::Arc;

impl<T: Copy + Send + Sync + 'static> Member for Relocatable<T> {
    type Tick = InUse<T>;
    type Toe = Moving<T>;
}

impl<T: Copy + Send + Sync + 'static> sealed::Member<InUse<T>, Moving<T>> for Relocatable<T> {
    fn gate(&self, _: sealed::Key) -> &Gate {
        &self.0.gate
    }

    fn watch(&self, alarm: &Alarm, _: sealed::Key) {
        self.0.retirement.watch(alarm);
    }

    fn unwatch(&self, alarm: &Alarm, _: sealed::Key) {
        self.0.retirement.unwatch(alarm);
    }

    fn admit_all<'a>(all: impl Iterator<Item = &'a Self>, _: sealed::Key) -> Result<(), Refused> {
        Retirement::admit_all(all.map(|member| &member.0.retirement))
    }

    unsafe fn guard(&self, mode: Mode, site: Site, _: sealed::Key) -> Held<InUse<T>, Moving<T>> {
        let shared = Arc::clone(&self.0);
        // SAFETY: the caller has entered in this mode, and `admit_all` has counted it.
        unsafe {
            match mode {
                Mode::Tick => Held::Tick(InUse::new(shared, site)),
                Mode::Toe => Held::Toe(Moving::new(shared, site)),
            }
        }
    }

    fn downgrade(toe: Moving<T>, site: Site, _: sealed::Key) -> InUse<T> {
        toe.downgrade_at(site)
    }
}

impl<T: Copy + Send + Sync + 'static> SetGuard<Relocatable<T>> {
    /// The place of the member that was given at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is out of range.
    #[must_use]
    #[track_caller]
    pub fn place(&self, index: usize) -> T {
        match self.held(index) {
            Held::Tick(in_use) => **in_use,
            Held::Toe(moving) => **moving,
        }
    }

    /// The places in input order, one for each entry of the set.
    pub fn places(&self) -> impl ExactSizeIterator<Item = T> {
        (0..self.len()).map(|index| self.place(index))
    }

    /// [`Moving::commit`] for the member that was given at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is out of range, or the member is held by a tick.
    #[track_caller]
    pub fn commit(&mut self, index: usize, place: T) -> T {
        match self.held_mut(index) {
            Held::Tick(_) => panic!("member {index} is held by a tick, and a commit needs a toe"),
            Held::Toe(moving) => moving.commit(place),
        }
    }
}
