//! [`Table`]: many buffers, leased together. docs/design.md explains how its parts fit.

mod books;
mod chunks;
#[forbid(unsafe_code)]
mod key;
mod lease;
#[forbid(unsafe_code)]
mod leasing;
#[forbid(unsafe_code)]
mod passing;
mod pointers;
mod record;
#[forbid(unsafe_code)]
mod relocating;
mod relocation;
mod ring;
mod scan;
mod shared;
mod slot;
mod taking;
#[forbid(unsafe_code)]
mod wanted;
#[forbid(unsafe_code)]
mod watch;

pub use key::Key;
pub use lease::Lease;
pub use relocation::Relocation;
pub use watch::Watch;

use crate::mode::Mode;
use crate::refused::{Denied, Refused};
use crate::sys::from_here;
use core::fmt;
use shared::{Home, Shared};
use slot::Slot;

/// An allocator's buffers and their places, such as offsets and lengths. A clone is another handle to
/// the same table.
///
/// A launch [`lease`](Self::lease)s all its operands at once. That writes only memory of its own
/// thread, with one fence however many they are, so launches on many cores do not slow one another,
/// even with operands in common. A move pays instead: it scans the leases in flight, once for its
/// whole batch.
///
/// ```
/// use ticktacktoe::Table;
///
/// let table = Table::new();
/// let (weights, output) = (table.insert(0_u64), table.insert(4096));
///
/// let launch = table.lease(&[weights, output])?;
/// std::thread::spawn(move || assert_eq!(*launch.place(1), 4096)); // the drop is the tack
///
/// let mut moving = table.relocate(&[output])?; // waits for the tack
/// assert_eq!(moving.commit(0, 1024), 4096);
/// # Ok::<(), ticktacktoe::Denied>(())
/// ```
///
/// # What it guarantees
///
/// - **Exclusion.** A relocation's toe excludes every other holder of that buffer, and each release
///   happens before every later acquisition. Places never move in memory.
/// - **No deadlock**, whatever the order of the keys, as long as a caller that waits holds no other
///   lease or relocation. Nothing is reentrant.
/// - **Nobody starves.** A move that waits for leases holds back new ones of its buffers. A lease that
///   is refused waits with nothing held, and after three rounds queues at each buffer in turn.
/// - **Tries never wait**, and do not fail on idle buffers. A lease and a move both write before they
///   look, so two that race may refuse each other, and a refused lease may refuse a try for a moment.
/// - **Waiting** spins for a few microseconds and then sleeps until woken. Deadlines are on the
///   monotonic clock, futures may be dropped at any point, and there is no poisoning.
///
/// # Locks and allocation
///
/// | Call | Locks | Allocates |
/// |---|---|---|
/// | a lease that does not wait, `Lease::clone`, `try_extend` | none, once warm | nothing, once warm |
/// | a tack, `Relocation::release` and its drop | none | nothing |
/// | a move that does not wait, `relocate_idle`, `busy` | none | lists as long as its keys |
/// | `contains`, `watch` | none | nothing |
/// | `peek`, `commit` | one of 64 short locks | nothing |
/// | `insert`, `retire`, `reap`, `len` | the table's short lock | as the table's lists grow |
/// | any call that waits, or passes a move | that lock, and the queue's | lists as long as its keys |
///
/// Whichever call wakes a sleeper also takes the queue's short lock. A thread is *warm* once it has had
/// as many leases in flight, of as many keys, as it has now. Their records are kept until the table is
/// dropped, and pass to a later thread when theirs exits. Every scan reads each of them, so a moment
/// with very many leases in flight makes later moves slower. A buffer takes 16 bytes beside its place.
///
/// # Errors
///
/// An acquisition that fails holds nothing, and its [`Denied`] says which key it was and why:
///
/// - [`Refused::Retired`] if a key is retired, before or during the wait, or names no buffer. This
///   reason goes before any other.
/// - [`Refused::WouldBlock`] from a try, and [`Refused::TimedOut`] from a call with a deadline.
/// - [`Refused::Full`] for a lease of 2³² keys or more, past [`Gate::MAX_OWNERS`](crate::Gate) threads,
///   or past [`Gate::MAX_TICKS`](crate::Gate::MAX_TICKS) mixed acquisitions of one buffer.
///
/// Keys may repeat, and an empty list gives an empty lease or relocation.
pub struct Table<T>(Home<T>);

impl<T> Table<T> {
    /// An empty table, which grows to at most 2³² − 1 buffers.
    #[must_use]
    pub fn new() -> Self {
        Self::with_limit(usize::MAX)
    }

    /// An empty table that is full when it has `limit` buffers. It takes memory only as it grows.
    ///
    /// ```
    /// let table = ticktacktoe::Table::with_limit(1);
    /// assert!(table.try_insert("first").is_ok());
    /// assert_eq!(table.try_insert("second"), Err("second"));
    /// ```
    #[must_use]
    pub fn with_limit(limit: usize) -> Self {
        Self(Home::new(limit))
    }

    /// Whether `key` names a buffer that is not retired.
    #[must_use]
    pub fn contains(&self, key: Key) -> bool {
        self.0.find(key).is_some()
    }

    /// The last committed place of `key`, or `None` once it is retired.
    ///
    /// It does not wait for a move, and does not keep the buffer in place: plan with it, and then
    /// check under a lease or a relocation.
    #[must_use]
    pub fn peek(&self, key: Key) -> Option<T>
    where
        T: Copy,
    {
        self.0.slot_of(key)?.peek(key)
    }
}

impl<T> Shared<T> {
    /// The slot that `key` points to, whoever its tenant is.
    #[inline]
    fn slot_of(&self, key: Key) -> Option<&Slot<T>> {
        self.slots.view().get(key.index() as usize)
    }

    /// The slot of `key`, unless that is retired.
    #[inline]
    fn find(&self, key: Key) -> Option<&Slot<T>> {
        (self.slot_of(key)).filter(|slot| from_here().keep_only(slot.word_for(key).is_some()))
    }

    /// The slot of `key`, if its word would let a toe in. It may still be leased.
    #[inline]
    fn find_idle(&self, key: Key) -> Option<&Slot<T>> {
        (self.find(key)).filter(|slot| slot.gate.would_admit(Mode::Toe))
    }

    fn first_retired(&self, mut keys: impl Iterator<Item = Key>) -> Option<Denied> {
        let index = keys.position(|key| self.find(key).is_none())?;
        let why = Refused::Retired;
        Some(Denied { index, why })
    }

    /// A retirement is final, so it is the reason to give, whatever else was in the way.
    #[cold]
    fn explain(&self, keys: impl Iterator<Item = Key>, denied: Denied) -> Denied {
        self.first_retired(keys).unwrap_or(denied)
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = f.debug_struct("Table");
        table.field("len", &self.len()).finish_non_exhaustive()
    }
}
