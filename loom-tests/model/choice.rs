//! Choices that the checker explores both ways, as it does the order of threads.

use super::execution::{Checker, Execution, Settings, execution};
use super::merge;
use loom::sync::atomic::AtomicBool;
use shuttle::rand::RngCore;
use std::cell::{Cell, OnceCell};
use std::sync::atomic::Ordering::Relaxed;

/// How many choices can come out true in one execution under loom, disturbances aside.
const FREE_CHOICES: u8 = 4;

/// Something that may happen any number of times, and so needs a budget.
#[derive(Clone, Copy)]
pub(crate) enum Disturbance {
    Spin,
    SpuriousWakeUp,
    CasFailure,
    Overdue,
}

pub(super) struct Choices {
    left: [Cell<u8>; 4],
    left_in_all: Cell<u8>,
    is_disturbed: Cell<bool>,
    /// loom has no call for a choice, but it explores every value that a load may see. A coin is
    /// set by the main thread, which no other synchronises with, so it reads either way until it
    /// has once read true.
    coins: OnceCell<Vec<AtomicBool>>,
    coins_used: Cell<usize>,
    /// The call that was last disturbed, and the length of the trace just after that.
    last_call: Cell<Option<([u64; 3], usize)>>,
}

impl Choices {
    pub(super) fn new(budget: Settings) -> Self {
        Self {
            left: [
                budget.spins,
                budget.spurious_wake_ups,
                budget.cas_failures,
                budget.overdue_threads,
            ]
            .map(Cell::new),
            left_in_all: Cell::new(budget.disturbances),
            is_disturbed: Cell::new(false),
            coins: OnceCell::new(),
            coins_used: Cell::new(0),
            last_call: Cell::new(None),
        }
    }

    /// For loom's main thread, before it starts the others.
    pub(super) fn make_coins(&self) {
        let coins = (0..self.left_in_all.get() + FREE_CHOICES).map(|_| AtomicBool::new(false));
        let is_first = self.coins.set(coins.collect()).is_ok();
        assert!(is_first, "a scenario has one scope");
    }

    /// For loom's main thread, after it has started the others and before they run.
    pub(super) fn toss_coins(&self) {
        for coin in self.coins.get().into_iter().flatten() {
            coin.store(true, Relaxed);
        }
    }

    /// What later choices depend on, as one number.
    pub(super) fn budgets(&self) -> u64 {
        let is_disturbed = u64::from(self.is_disturbed.get());
        let left = self
            .left
            .iter()
            .map(|left| left.get().min(self.left_in_all.get()));
        let all = left.chain([self.left_in_all.get()]);
        all.fold(is_disturbed, |number, left| number << 8 | u64::from(left))
    }

    fn read_coin(&self, is_wanted: impl Fn() -> bool) -> bool {
        // Other threads may run as the step or the load begins, and use up the budget or the coin.
        while is_wanted() {
            let used = self.coins_used.get();
            let coin = self.coins.get().and_then(|coins| coins.get(used));
            let is_true = coin.expect("raise FREE_CHOICES").load(Relaxed);
            if self.coins_used.get() == used {
                self.coins_used.set(used + usize::from(is_true));
                return is_true;
            }
        }
        false
    }
}

fn choose_if(execution: &Execution, what: &'static str, is_wanted: impl Fn() -> bool) -> bool {
    let is_chosen = execution.is_exploring.get()
        && match execution.checker {
            Checker::Merging => merge::choose(is_wanted()),
            _ if !is_wanted() => false,
            Checker::Loom => execution.read(|| execution.choices.read_coin(is_wanted)),
            // One time in four at random, while the depth-first search supplies 0 and then 1.
            Checker::Shuttle => shuttle::rand::thread_rng().next_u64() % 4 == 1,
        };
    if is_chosen {
        execution.record(what, None, 0);
    }
    is_chosen
}

/// Both true and false, inside the scope. Outside it, false.
pub(crate) fn choose(what: &'static str) -> bool {
    choose_if(&execution(), what, || true)
}

/// Each of `0..count`.
pub(crate) fn pick(count: usize) -> usize {
    (1..count).find(|_| choose("picks")).unwrap_or(0)
}

/// Like [`choose`] while the budget lasts, and then false.
pub(crate) fn disturb(kind: Disturbance) -> bool {
    let execution = execution();
    let choices = &execution.choices;
    let budgets = [&choices.left[kind as usize], &choices.left_in_all];
    let what = match kind {
        Disturbance::Spin => "spins",
        Disturbance::SpuriousWakeUp => "wakes spuriously",
        Disturbance::CasFailure => "fails a weak CAS",
        Disturbance::Overdue => "finds a woken thread overdue",
    };
    let is_chosen = choose_if(&execution, what, || budgets.iter().all(|b| b.get() > 0));
    if is_chosen {
        budgets.iter().for_each(|left| left.set(left.get() - 1));
        choices.is_disturbed.set(true);
    }
    is_chosen
}

/// Whether a thread has been found overdue in this execution.
pub(crate) fn has_found_overdue() -> bool {
    let execution = execution();
    execution.choices.left[Disturbance::Overdue as usize].get() < execution.settings.overdue_threads
}

/// [`disturb`], for a call that then returns having done nothing. `call` is its object and arguments.
pub(crate) fn disturb_call(kind: Disturbance, call: [u64; 3]) -> bool {
    let execution = execution();
    let last_call = &execution.choices.last_call;
    let is_retry = last_call.get() == Some((call, execution.trace.len()));
    if is_retry && !execution.settings.follows_retries {
        match execution.checker {
            Checker::Loom => loom::skip_branch(),
            Checker::Merging => merge::stop_branching(),
            Checker::Shuttle => {}
        }
    }
    let is_chosen = disturb(kind);
    if is_chosen {
        last_call.set(Some((call, execution.trace.len())));
    }
    is_chosen
}

/// Whether a deadline passes now.
pub(crate) fn expire() -> bool {
    let execution = execution();
    let (settings, choices) = (execution.settings, &execution.choices);
    let is_wanted =
        || settings.has_expiry && (settings.mixes_expiry || !choices.is_disturbed.get());
    let is_chosen = choose_if(&execution, "times out", is_wanted);
    if is_chosen && !settings.mixes_expiry {
        choices.left_in_all.set(0);
    }
    is_chosen
}
