//! A shuttle scheduler that tries every order of steps and every choice, with no reduction.
//!
//! shuttle's own depth-first scheduler does not branch on choices, so it would never see a timeout.

use shuttle::scheduler::{Schedule, Scheduler, Task, TaskId};

pub(super) struct Dfs {
    limit: usize,
    bound: Option<usize>,
    executions: usize,
    preemptions: usize,
    /// For each branch of the current execution, the way taken and how many there are.
    path: Vec<(usize, usize)>,
    depth: usize,
    /// The task that was last chosen at a branch.
    running: Option<TaskId>,
    /// Tasks are numbered as they are spawned. Those from here up have not run yet.
    first_new_task: usize,
}

impl Dfs {
    /// It stops after `limit` executions, so a search with fewer was complete.
    pub(super) fn new(bound: Option<usize>, limit: usize) -> Self {
        Self {
            limit,
            bound,
            executions: 0,
            preemptions: 0,
            path: Vec::new(),
            depth: 0,
            running: None,
            first_new_task: 0,
        }
    }

    fn branch(&mut self, ways: usize) -> usize {
        if self.depth == self.path.len() {
            self.path.push((0, ways));
        }
        let (taken, ways_before) = self.path[self.depth];
        assert_eq!(ways, ways_before, "the scenario is not deterministic");
        self.depth += 1;
        taken
    }
}

impl Scheduler for Dfs {
    fn new_execution(&mut self) -> Option<Schedule> {
        if self.executions > 0 {
            let open = |&(taken, ways): &(usize, usize)| taken + 1 < ways;
            let last_open = self.path.iter().rposition(open)?;
            self.path.truncate(last_open + 1);
            self.path[last_open].0 += 1;
        }
        self.executions += 1;
        (self.depth, self.first_new_task, self.preemptions) = (0, 0, 0);
        self.running = None;
        (self.executions <= self.limit).then(|| Schedule::new(0))
    }

    fn next_task(&mut self, runnable: &[&Task], _: Option<TaskId>, _: bool) -> Option<TaskId> {
        // The main thread only starts and awaits the others, and a new thread stops before its
        // first shared step. Running either at once loses no order.
        let ids = || runnable.iter().map(|task| usize::from(task.id()));
        if let Some(id) = ids().find(|&id| id == 0 || id >= self.first_new_task) {
            self.first_new_task = self.first_new_task.max(id + 1);
            return Some(id.into());
        }
        let can_go_on = runnable.iter().any(|task| Some(task.id()) == self.running);
        if !can_go_on || Some(self.preemptions) != self.bound {
            let next = Some(runnable[self.branch(runnable.len())].id());
            self.preemptions += usize::from(can_go_on && next != self.running);
            self.running = next;
        }
        self.running
    }

    fn next_u64(&mut self) -> u64 {
        self.branch(2) as u64
    }
}
