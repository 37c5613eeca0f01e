//! [`Set`]: all of several gates, or none.
//!
//! Every set enters its gates in order of address, once each. A set that waits therefore holds only
//! lower gates than the one it waits for, and the waiters ahead of it there wait for that same
//! gate, so there is no cycle. Nothing is released and retried, so there is no livelock.

mod guard;
mod member;

pub use guard::{Held, SetGuard};
pub use member::Member;
pub(crate) use member::sealed;

use crate::gate::{Gate, Patience, expect_entry};
use crate::ledger::Site;
use crate::mode::Mode;
use crate::refused::Refused;
use crate::wait::Alarm;
use crate::word::RETIRED;
use sealed::Member as _;
use std::time::{Duration, Instant};

const KEY: sealed::Key = sealed::Key(());

/// Gates or `Relocatable`s to take together, such as a kernel's operands.
///
/// Taking them one by one can deadlock even with ticks alone, because a waiting toe holds back new
/// ticks. A set cannot, as long as its caller holds no other guard, a schedule included. Members
/// come in any order and may repeat; a repeated one is taken once, in the stronger mode. Toes are
/// never reentrant. Acquiring takes O(n log n) time, and allocates.
///
/// ```
/// use ticktacktoe::{Gate, Mode, Set};
///
/// let (a, b) = (Gate::new(), Gate::new());
/// let operands = Set::new().tick(&b).tick(&a).toe(&b).acquire()?;
/// assert_eq!(operands.mode(0), Mode::Toe);
/// assert!(Set::ticks([&a, &b]).try_acquire().is_err());
/// assert_eq!(a.ticks(), 1, "the failed set holds nothing");
/// # Ok::<(), ticktacktoe::Refused>(())
/// ```
///
/// # Errors
///
/// A call fails as its first refused member does, and then holds nothing. It never runs a retired
/// member's clean-up, nor delays one. A set that waits wakes with [`Refused::Retired`] when any of
/// its members is retired.
#[derive(Clone, Debug)]
#[must_use = "a set holds nothing until it is acquired"]
pub struct Set<M> {
    entries: Vec<(M, Mode)>,
}

impl<M: Member> Set<M> {
    /// An empty set.
    pub const fn new() -> Self {
        let entries = Vec::new();
        Self { entries }
    }

    /// A tick on each of `members`.
    pub fn ticks(members: impl IntoIterator<Item = M>) -> Self {
        members.into_iter().fold(Self::new(), Self::tick)
    }

    /// A toe on each of `members`.
    pub fn toes(members: impl IntoIterator<Item = M>) -> Self {
        members.into_iter().fold(Self::new(), Self::toe)
    }

    /// Adds a tick on `member`.
    pub fn tick(mut self, member: M) -> Self {
        self.entries.push((member, Mode::Tick));
        self
    }

    /// Adds a toe on `member`.
    pub fn toe(mut self, member: M) -> Self {
        self.entries.push((member, Mode::Toe));
        self
    }

    /// Takes every member, waiting as long as it must.
    ///
    /// # Panics
    ///
    /// If this thread owns a member's reentrant toe, which would be a deadlock. The other forms
    /// give [`Refused::WouldBlock`] for that.
    #[track_caller]
    pub fn acquire(&self) -> Result<SetGuard<M>, Refused> {
        let acquired = self.acquire_within(Patience::Forever);
        if let Err(deadlock @ Refused::WouldBlock) = acquired {
            expect_entry(Err(deadlock));
        }
        acquired
    }

    /// Takes every member if that needs no waiting. Other threads may see it hold some of them for
    /// a moment before it fails. For `Relocatable`s it takes a short lock on each, as `retire` does.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_acquire(&self) -> Result<SetGuard<M>, Refused> {
        self.acquire_within(Patience::None)
    }

    /// Takes every member, waiting at most `timeout` in all.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_acquire_for(&self, timeout: Duration) -> Result<SetGuard<M>, Refused> {
        self.acquire_within(Patience::For(timeout).start())
    }

    /// Takes every member, waiting until `deadline` at the latest.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_acquire_until(&self, deadline: Instant) -> Result<SetGuard<M>, Refused> {
        self.acquire_within(Patience::Until(deadline))
    }

    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn acquire_within(&self, patience: Patience) -> Result<SetGuard<M>, Refused> {
        let Plan {
            members,
            order,
            slots,
        } = Plan::new(&self.entries);
        let in_order = || order.iter().map(|&slot| members[slot]);
        if in_order().any(|(member, _)| member.gate(KEY).load().has(RETIRED)) {
            return Err(Refused::Retired);
        }

        // Plain gate guards until nothing can fail, so that giving up runs no clean-up.
        let site = Site::caller();
        let mut watch = None;
        let mut entered = Vec::with_capacity(members.len());
        for (member, mode) in in_order() {
            let gate: &Gate = member.gate(KEY);
            match gate.try_enter(mode.into()) {
                Err(Refused::WouldBlock) if !matches!(patience, Patience::None) => {
                    let watch = watch.get_or_insert_with(|| Watch::new(&members));
                    gate.acquire_contended(mode.into(), patience, Some(&watch.alarm))?;
                }
                settled => settled?,
            }
            // SAFETY: the call has entered in this mode.
            entered.push(unsafe { gate.guard(mode, site, KEY) });
        }
        M::admit_all(in_order().map(|(member, _)| member), KEY)?;
        for held in entered {
            match held {
                Held::Tick(tick) => tick.into_record().end(),
                Held::Toe(toe) => toe.into_record().end(),
            }
        }

        // SAFETY: each member was entered in its mode and admitted, and its plain guard forgotten.
        let guards = members
            .iter()
            .map(|&(member, mode)| unsafe { member.guard(mode, site, KEY) });
        let guards = guards.collect();
        Ok(SetGuard { guards, slots })
    }
}

/// While this lives, its alarm rings if any member is retired. Only a set that waits needs one.
struct Watch<'a, M: Member> {
    members: &'a [(&'a M, Mode)],
    alarm: Alarm,
}

impl<'a, M: Member> Watch<'a, M> {
    fn new(members: &'a [(&'a M, Mode)]) -> Self {
        let alarm = Alarm::new();
        for (member, _) in members {
            member.watch(&alarm, KEY);
        }
        Self { members, alarm }
    }
}

impl<M: Member> Drop for Watch<'_, M> {
    fn drop(&mut self) {
        for (member, _) in self.members {
            member.unwatch(&self.alarm, KEY);
        }
    }
}

/// A set with its duplicates merged.
struct Plan<'a, M> {
    /// The distinct members, in order of first mention.
    members: Vec<(&'a M, Mode)>,
    /// Indexes of `members`, in order of address.
    order: Vec<usize>,
    /// For each entry, its index in `members`.
    slots: Vec<usize>,
}

impl<'a, M: Member> Plan<'a, M> {
    fn new(entries: &'a [(M, Mode)]) -> Self {
        let addresses = entries.iter().map(|(member, _)| member.gate(KEY).address());
        let mut sorted: Vec<(usize, usize)> = addresses.zip(0..).collect();
        sorted.sort_unstable();
        let mentions = || sorted.chunk_by(|a, b| a.0 == b.0);

        // Each entry first points at its member's first mention, and then takes that one's slot.
        let mut slots = vec![0; entries.len()];
        for same in mentions() {
            same.iter().for_each(|&(_, entry)| slots[entry] = same[0].1);
        }
        let mut members: Vec<(&M, Mode)> = Vec::with_capacity(entries.len());
        for (entry, (member, mode)) in entries.iter().enumerate() {
            if slots[entry] == entry {
                slots[entry] = members.len();
                members.push((member, *mode));
            } else {
                slots[entry] = slots[slots[entry]];
                let strongest = &mut members[slots[entry]].1;
                *strongest = (*strongest).max(*mode);
            }
        }
        let order = mentions().map(|same| slots[same[0].1]).collect();
        Self {
            members,
            order,
            slots,
        }
    }
}

impl<M: Member> Default for Set<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: Member> FromIterator<(M, Mode)> for Set<M> {
    fn from_iter<I: IntoIterator<Item = (M, Mode)>>(entries: I) -> Self {
        let entries = entries.into_iter().collect();
        Self { entries }
    }
}

impl<M: Member> Extend<(M, Mode)> for Set<M> {
    fn extend<I: IntoIterator<Item = (M, Mode)>>(&mut self, entries: I) {
        self.entries.extend(entries);
    }
}
