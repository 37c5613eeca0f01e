//! Which searches a scenario gets.

use super::Options;
use super::scenario::{Method, Scenario};
use super::table::{Row, Searched, cpu_time};
use crate::model::{Findings, Search, Settings};
use std::process::Command;

/// shuttle's random runs of a scenario that loom has searched, and as many PCT runs.
const SAMPLES: usize = 20;
/// How many times more the deep run samples.
const DEEP_SAMPLES: usize = 50;
/// Sampling costs the same with any budget.
const SAMPLED_SETTINGS: Settings = Settings::each(8);
/// Where shuttle's depth-first search gives up, outside the deep run.
const DFS_LIMIT: usize = 1_500;

pub(super) fn check(name: &str, scenario: &Scenario, options: &Options) -> Vec<Row> {
    let mut plan = Plan {
        scenario,
        options,
        rows: Vec::new(),
    };
    match (&options.replay, scenario.failure, &scenario.method) {
        (Some(schedule), ..) => plan.replay(schedule),
        (_, Some(message), _) if !options.is_child => plan.expect_failure(name, message),
        (_, _, &Method::Samples(runs)) => plan.sample(runs),
        (_, _, &Method::Loom(bound)) => plan.search(bound),
    }
    plan.rows
}

struct Plan<'a> {
    scenario: &'a Scenario,
    options: &'a Options,
    rows: Vec<Row>,
}

impl Plan<'_> {
    fn run(&mut self, search: Search, settings: Settings, wants_histories: bool) -> Findings {
        let started = cpu_time();
        let found = search.run(&self.scenario.body, settings, wants_histories);
        let searched = match search {
            Search::Loom { .. } if found.is_cut_off => Searched::LoomCutOff,
            Search::Loom { .. } if settings != self.scenario.settings => Searched::LoomCombined,
            Search::Loom { bound: None, .. } if found.has_passed_window => Searched::LoomWindowed,
            Search::Loom { bound: None, .. } => Searched::Loom,
            Search::Loom {
                bound: Some(bound), ..
            } => Searched::LoomBounded(bound),
            Search::Dfs { .. } if found.is_cut_off => Searched::DfsCutOff,
            Search::Dfs { .. } => Searched::Dfs,
            Search::Random { .. } | Search::Replay(_) => Searched::Random,
            Search::Pct { .. } => Searched::Pct,
        };
        self.rows.push(Row::new(searched, &found, started));
        found
    }

    fn search(&mut self, bound: Option<usize>) {
        let Scenario {
            settings,
            is_canary,
            is_cross_checked,
            ..
        } = *self.scenario;
        let goes_deep = self.options.is_deep && !is_canary;
        // shuttle cannot run a crossbeam-epoch that is built on loom.
        let has_shuttle = !cfg!(crossbeam_loom);
        let compares = has_shuttle && bound.is_none() && (is_cross_checked || goes_deep);

        let found = self.run(Search::Loom { bound, limit: None }, settings, compares);
        for expectation in &self.scenario.expectations {
            expectation(&found);
        }
        if compares {
            self.compare_with_dfs(&found);
        }
        match bound {
            Some(bound) if goes_deep => self.raise(bound),
            None if goes_deep => self.combine_disturbances(),
            _ => {}
        }
        if has_shuttle && !is_canary && found.most_threads > 0 {
            self.sample(SAMPLES);
        }
    }

    /// loom skips executions that it takes for equivalent, and shuttle skips none. So whatever the
    /// threads saw under shuttle, they must have seen under loom. loom may see more: stale reads.
    fn compare_with_dfs(&mut self, loom: &Findings) {
        let is_deep = self.options.is_deep;
        let limit = if is_deep {
            self.options.limit
        } else {
            DFS_LIMIT
        };
        let shuttle = self.run(
            Search::Dfs { bound: None, limit },
            self.scenario.settings,
            true,
        );
        let missed = shuttle.histories.difference(&loom.histories).count();
        assert!(
            missed == 0 && shuttle.outcomes().is_subset(&loom.outcomes()),
            "loom missed {missed} of shuttle's histories\nloom: {loom}\nshuttle: {shuttle}"
        );
    }

    /// Gives a scenario with no bound one disturbance of each kind, in any combination.
    fn combine_disturbances(&mut self) {
        let (bound, limit) = (None, Some(self.options.limit));
        let settings = Settings {
            steps: self.scenario.settings.steps,
            has_large_stack: self.scenario.settings.has_large_stack,
            ..Settings::each(1)
        };
        if settings != self.scenario.settings {
            self.run(Search::Loom { bound, limit }, settings, false);
        }
    }

    /// Drops the bound, and failing that raises it for as long as the search ends within the limit.
    fn raise(&mut self, first: usize) {
        let (settings, limit) = (self.scenario.settings, Some(self.options.limit));
        for bound in [None].into_iter().chain((first + 1..).map(Some)) {
            let found = self.run(Search::Loom { bound, limit }, settings, false);
            if !found.is_cut_off {
                // The table shows a scenario at the highest bound that it finished.
                self.rows.retain(|row| match row.searched {
                    Searched::LoomBounded(earlier) => Some(earlier) == bound,
                    _ => true,
                });
            }
            if found.is_cut_off == bound.is_some() {
                break;
            }
        }
    }

    fn sampled_settings(&self) -> Settings {
        if self.scenario.is_canary {
            self.scenario.settings
        } else {
            SAMPLED_SETTINGS
        }
    }

    fn sample(&mut self, runs: usize) {
        let runs = runs
            * if self.options.is_deep {
                DEEP_SAMPLES
            } else {
                1
            };
        let (seed, settings) = (self.options.seed, self.sampled_settings());
        let found = self.run(Search::Random { seed, runs }, settings, false);
        if let Method::Samples(_) = self.scenario.method {
            for expectation in &self.scenario.expectations {
                expectation(&found);
            }
        }
        // PCT refuses a scenario in which it never has a choice of thread.
        if found.most_threads > 1 {
            self.run(Search::Pct { seed, runs }, settings, false);
        }
    }

    fn replay(&mut self, schedule: &str) {
        self.run(
            Search::Replay(schedule.into()),
            self.sampled_settings(),
            false,
        );
    }

    /// A failure ends the process, so the scenario runs in another.
    fn expect_failure(&mut self, name: &str, message: &str) {
        let started = cpu_time();
        let child = Command::new(std::env::current_exe().expect("the program has a path"))
            .args(["--child", "--exact", name])
            // Each of these would make loom stop early and report success, if it were heeded.
            .env("LOOM_MAX_PREEMPTIONS", "0")
            .env("LOOM_MAX_PERMUTATIONS", "1")
            .env("LOOM_MAX_DURATION", "0")
            .output()
            .expect("the program can start itself");
        let output = String::from_utf8_lossy(&child.stderr);
        assert!(
            !child.status.success() && output.contains(message),
            "it should have failed with `{message}`, but printed:\n{output}"
        );
        let nothing = Findings::default();
        self.rows
            .push(Row::new(Searched::Failure, &nothing, started));
    }
}
