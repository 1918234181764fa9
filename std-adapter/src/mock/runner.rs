//! Starts runs, watches over them, and reports those that fail.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::MockPlatform;
use super::checker::{self, Failure, Test};
use super::platform::MockThread;
use super::replay::{self, SEED_VARIABLE};
use super::report;
use crate::platform::simulation::{Role, Rules, Run, World};

/// [`check`](super::check()), [`run`](super::run) and [`explore`](super::explore), with other limits
/// or with injected faults.
///
/// ```
/// use millpond::mock::Runner;
///
/// Runner::new()
///     .spurious_wakes(true)
///     .step_budget(10_000)
///     .explore(0..100, |mock| assert_eq!(mock.spawn_thread(|| 6 * 7).join(), 42));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Runner {
    rules: Rules,
}

impl Runner {
    /// The default limits, and no faults.
    pub fn new() -> Self {
        let rules = Rules {
            step_budget: 1_000_000,
            watchdog: Duration::from_secs(10),
            ..Rules::default()
        };
        Self { rules }
    }

    /// Fails a run that takes more than this many steps, as a livelock does. Each point at which
    /// threads may switch is a step. The default is 1,000,000.
    pub fn step_budget(mut self, steps: u64) -> Self {
        self.rules.step_budget = steps;
        self
    }

    /// Lets one park or wait on a [`Condvar`](super::sync::Condvar) in four, as the seed decides,
    /// end for no reason. Off by default. [`MockPlatform::sleep`] is never cut short.
    pub fn spurious_wakes(mut self, inject: bool) -> Self {
        self.rules.spurious_wakes = inject;
        self
    }

    /// Refuses the thread that pools ask for at position `index` in each run, counting from 0.
    /// Call it again to refuse several. [`MockPlatform::spawn_thread`] is not counted.
    pub fn fail_spawn(mut self, index: usize) -> Self {
        self.rules.failing_spawns.push(index);
        self
    }

    /// Fails a run that takes no step for this much real time, as when a thread blocks outside the
    /// mock. The report comes within twice the limit. The default is 10 seconds; pass
    /// `Duration::MAX` to use a debugger.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[track_caller]
    pub fn watchdog(mut self, limit: Duration) -> Self {
        assert!(!limit.is_zero(), "the watchdog's limit must not be zero");
        self.rules.watchdog = limit;
        self
    }

    /// Lets virtual time pass while threads could run, by up to `longest` in all in each run, so
    /// that timeouts race the work that they guard. The default is zero.
    pub fn stalls(mut self, longest: Duration) -> Self {
        self.rules.stalls = longest;
        self
    }

    /// Lets a run pass although a task, or a thread from [`thread::spawn`](super::thread::spawn),
    /// panicked and nothing read that from its handle. An `on_panic` hook does not count as reading
    /// it. Off by default.
    pub fn allow_task_panics(mut self, allow: bool) -> Self {
        self.rules.allow_task_panics = allow;
        self
    }

    /// As [`try_check`](Self::try_check), for a test that should pass.
    ///
    /// # Panics
    ///
    /// With the report, as a `String`, if a run fails. Also on bad input, as `try_check` does.
    #[track_caller]
    pub fn check(&self, seeds: Range<u64>, test: impl Fn() + Send + Sync + 'static) {
        if let Err(failure) = self.try_check(seeds, test) {
            panic!("{failure}");
        }
    }

    /// Runs `test` once for each seed, and schedules every pool and `IoContext` that it builds.
    /// Blocks until the last run has ended.
    ///
    /// The `MILLPOND_SEED` environment variable replaces `seeds` with one seed, and
    /// `MILLPOND_SCHEDULE` with one run of a schedule from a report. If a test makes several
    /// checks, a schedule replaces only the one that it came from.
    ///
    /// The first call adds to the process's panic hook, to learn where panics begin. Those inside
    /// a run are printed only under `MILLPOND_SCHEDULE`.
    ///
    /// # Errors
    ///
    /// The first run that fails: a panic ends the test, a task's panic is never read, threads
    /// deadlock, the step budget runs out or the watchdog fires. The test is then run up to 601
    /// more times, to shrink the schedule. Up to 41 of those may fail too, and the threads of a
    /// run that fails are leaked, never unwound.
    ///
    /// # Panics
    ///
    /// If `seeds` is empty, either variable cannot be read, or `MILLPOND_SCHEDULE` is stale: its
    /// run passes.
    #[track_caller]
    pub fn try_check(
        &self,
        seeds: Range<u64>,
        test: impl Fn() + Send + Sync + 'static,
    ) -> Result<(), Failure> {
        assert!(!seeds.is_empty(), "no seeds to check in {seeds:?}");
        let (body, rules) = (Arc::new(test), self.rules.clone());
        checker::search(Test { body, rules }, seeds)
    }

    /// Runs `test` on a new thread under the schedule of `seed`, and returns its value. Blocks
    /// until every thread of the run has ended, so shut pools down, or drop them, inside `test`.
    ///
    /// # Panics
    ///
    /// If a panic ends `test` or another thread, the threads deadlock, the step budget runs out or
    /// the watchdog fires. The payload is a `String` that names the seed, says what each thread
    /// waits for, and how to replay. Threads that have not ended are leaked, never unwound.
    #[track_caller]
    pub fn run<T: Send + 'static>(
        &self,
        seed: u64,
        test: impl FnOnce(&MockPlatform) -> T + Send + 'static,
    ) -> T {
        let run = Run::new(World::new(seed, self.rules.clone(), None));
        let platform = MockPlatform { run: run.clone() };
        let thread = MockThread::start(&run, "test", Role::Test, move || test(&platform));
        if let Err(fault) = run.supervise() {
            let report = report::thread_report(&run.world(), &fault);
            panic!(
                "seed {seed} failed: {report}\n\
                 To replay it, set {SEED_VARIABLE}={seed} for `explore`, or pass {seed} to `run`."
            );
        }
        thread.into_value()
    }

    /// Calls [`run`](Self::run) for each seed in turn. If the `MILLPOND_SEED` environment variable
    /// is set, runs that seed alone, whether or not it is among `seeds`.
    ///
    /// # Panics
    ///
    /// At the first run that fails. Also if `seeds` is empty, or `MILLPOND_SEED` is not a `u64`.
    #[track_caller]
    pub fn explore(&self, seeds: Range<u64>, test: impl Fn(&MockPlatform) + Send + Sync + 'static) {
        assert!(!seeds.is_empty(), "no seeds to explore in {seeds:?}");
        if let Some(seed) = replay::seed() {
            return self.run(seed, test);
        }
        let test = Arc::new(test);
        for seed in seeds {
            let test = Arc::clone(&test);
            self.run(seed, move |mock| test(mock));
        }
    }
}

impl Default for Runner {
    fn default() -> Self {
        Self::new()
    }
}
