//! A way to call off a wait from outside the gate that it waits for.

use crate::queue;
use crate::sys::{self, Lock, Parker};
use core::fmt;
use core::hash::{Hash, Hasher};
use core::task::Waker;
use std::sync::Arc;
use std::task::Wake;

/// Ends the wait for one of several buffers when another is retired. A thread sleeps on the alarm's
/// parker, and the queue wakes it as it would a task.
pub struct Alarm(Arc<Bell>);

struct Bell {
    /// The parker is reset and notified under this lock, so a ring is never reset unseen.
    state: Lock<State>,
    parker: Parker,
}

#[derive(Default)]
struct State {
    has_rung: bool,
    /// The waiter, if it is a task. It is never woken or dropped under the lock.
    task: Option<Waker>,
}

/// For [`sys::by_value`], in the sections that leave no task.
impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.has_rung.hash(hasher);
    }
}

impl Bell {
    fn notify(&self, rings: bool) {
        let mut state = sys::by_value(self.state.lock());
        state.has_rung |= rings;
        let task = state.task.take();
        let unparker = self.parker.notify();
        drop(state);
        if let Some(unparker) = unparker {
            unparker.unpark();
        }
        if let Some(task) = task {
            queue::contain_panic(|| task.wake());
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.notify(false);
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        queue::discard(self.state.get_mut().task.take());
    }
}

impl Alarm {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Bell {
            state: Lock::new(State::default()),
            parker: Parker::new(),
        }))
    }

    #[cfg(any(feature = "relocatable", feature = "table"))]
    pub(crate) fn ring(&self) {
        self.0.notify(true);
    }

    /// Waits for nothing but the ring, which gives `Retired` as it does in any wait.
    #[cfg(feature = "table")]
    pub(crate) async fn wait(
        &self,
        patience: super::Patience,
    ) -> Result<(), crate::refused::Refused> {
        use super::condition::{Condition, Topic};
        let never = Condition {
            topic: Topic::of(&*self.0),
            holds: || false,
            announce: || (),
        };
        super::wait(never, patience, Some(self)).await
    }

    pub(super) fn parker(&self) -> &Parker {
        &self.0.parker
    }

    /// Readies the parker for one sleep, and gives the waker that ends it. Gives `None` once the
    /// alarm has rung.
    pub(super) fn arm_for_thread(&self) -> Option<Waker> {
        let state = sys::by_value(self.0.state.lock());
        self.0.parker.reset();
        (!state.has_rung).then(|| Arc::clone(&self.0).into())
    }

    /// Has a ring wake `task`. Returns false once the alarm has rung.
    pub(super) fn arm_for_task(&self, task: &Waker) -> bool {
        let task = task.clone();
        let mut state = self.0.state.lock();
        let (old, has_rung) = (state.task.replace(task), state.has_rung);
        drop(state);
        queue::discard(old);
        !has_rung
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alarm").finish_non_exhaustive()
    }
}

/// The alarms of the calls that wait, each with what it needs to be told of.
///
/// A call that stops waiting just drops its alarm. Searching each list that it is in would take time
/// in proportion to the other waiters, so the dead are swept out when the list is full.
#[cfg(any(feature = "relocatable", feature = "table"))]
pub(crate) struct Alarms<Interest = ()>(Vec<(std::sync::Weak<Bell>, Interest)>);

#[cfg(any(feature = "relocatable", feature = "table"))]
impl<Interest> Default for Alarms<Interest> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

#[cfg(any(feature = "relocatable", feature = "table"))]
impl<Interest> Alarms<Interest> {
    pub(crate) fn add(&mut self, alarm: &Alarm, interest: Interest) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|(bell, _)| bell.strong_count() > 0);
            // With as much room as there are live ones, each sweep is paid for by as many additions.
            self.0.reserve(self.0.len());
        }
        self.0.push((Arc::downgrade(&alarm.0), interest));
    }

    /// Takes out those that are concerned, and sweeps.
    #[cfg(feature = "table")]
    pub(crate) fn take_if(&mut self, is_concerned: impl Fn(&Interest) -> bool) -> Alarms {
        let mut taken = Vec::new();
        self.0.retain(|(bell, interest)| {
            let is_taken = is_concerned(interest);
            taken.extend(is_taken.then(|| (bell.clone(), ())));
            !is_taken && bell.strong_count() > 0
        });
        Alarms(taken)
    }

    /// Runs wakers, so no lock may be held.
    pub(crate) fn ring_all(self) {
        for bell in self.0.iter().filter_map(|(bell, _)| bell.upgrade()) {
            // No model sees an `Arc`'s count, so this puts in the thread's history that the bell lives.
            sys::from_here().keep_only(());
            bell.notify(true);
        }
    }
}
