//! Starts runs, watches over them, and reports those that fail.

use std::env;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::MockPlatform;
use super::platform::MockThread;
use super::thread::Run;
use super::world::{Rules, World};

const SEED_VARIABLE: &str = "MILLPOND_SEED";

/// [`run`](super::run) and [`explore`](super::explore), with other limits or with injected faults.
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
    watchdog: Duration,
}

impl Runner {
    /// The default limits, and no faults.
    pub fn new() -> Self {
        Self {
            rules: Rules {
                step_budget: 1_000_000,
                spurious_wakes: false,
                failing_spawns: Vec::new(),
            },
            watchdog: Duration::from_secs(10),
        }
    }

    /// Fails a run that takes more than this many steps, as a livelock does. Each point at which
    /// threads may switch is a step. The default is 1,000,000.
    pub fn step_budget(mut self, steps: u64) -> Self {
        self.rules.step_budget = steps;
        self
    }

    /// Lets one park in four, as the seed decides, end with no unpark and ahead of its timeout.
    /// Off by default. [`MockPlatform::sleep`] is never cut short.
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
        self.watchdog = limit;
        self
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
        let run = Run::new(World::new(seed, self.rules.clone()));
        let platform = MockPlatform::new(Arc::clone(&run));
        let thread = MockThread::start(&run, "test", move || test(&platform));
        match run.supervise(self.watchdog) {
            Ok(()) => thread.into_value(),
            Err(report) => panic!(
                "seed {seed} failed: {report}\n\
                 To replay it, set {SEED_VARIABLE}={seed} for `explore`, or pass {seed} to `run`."
            ),
        }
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
        if let Some(seed) = seed_to_replay() {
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

#[track_caller]
fn seed_to_replay() -> Option<u64> {
    let text = env::var_os(SEED_VARIABLE).filter(|text| !text.is_empty())?;
    match text.to_string_lossy().trim().parse() {
        Ok(seed) => Some(seed),
        Err(error) => panic!("{SEED_VARIABLE}={text:?} is not a seed: {error}"),
    }
}
