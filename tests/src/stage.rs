//! A `ThreadPool` with any settings, on the mock, for tests that state exact times.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use millpond::mock::{self, MockPlatform, MockThread};
use millpond::{Builder, Group, ThreadPool};

use crate::{Log, assert_balanced, millis};

/// A group of a [`Stage`].
pub type MockGroup = Group<MockPlatform>;

/// A builder for a pool of `count` workers.
pub fn workers(count: usize) -> Builder {
    ThreadPool::builder().thread_count(count)
}

/// Calls `leaf` `2^levels` times, in a tree of joins.
pub fn tree(levels: u32, leaf: &(dyn Fn() + Sync)) {
    match levels {
        0 => leaf(),
        _ => _ = millpond::join(|| tree(levels - 1, leaf), || tree(levels - 1, leaf)),
    }
}

/// How often the hosted pools on `mock` have taken a lock or changed the state of a task.
pub fn steps(mock: &MockPlatform) -> usize {
    mock.trace().matches(" reaches for shared state").count()
}

/// A pool, which it derefs to, and its mock. Times are in milliseconds since the scenario began.
#[derive(Clone, Debug)]
pub struct Stage {
    /// The pool's platform.
    pub mock: MockPlatform,
    pool: Arc<ThreadPool<MockPlatform>>,
}

impl Stage {
    /// Runs `scenario` under `seeds` schedules, then shuts the pool down and checks its counters.
    pub fn explore(
        seeds: u64,
        builder: impl Fn() -> Builder + Send + Sync + 'static,
        scenario: impl Fn(&Self) + Send + Sync + 'static,
    ) {
        mock::explore(0..seeds, move |mock| {
            let pool = Arc::new(builder().build_on(mock.clone()).unwrap());
            let mock = mock.clone();
            let stage = Self { mock, pool };
            scenario(&stage);
            stage.shutdown();
            assert_balanced(&stage.metrics());
        });
    }

    /// The time now.
    pub fn time(&self) -> u64 {
        self.mock.elapsed().as_millis() as u64
    }

    /// Sleeps until `time`.
    pub fn sleep_until(&self, time: u64) {
        let left = millis(time).saturating_sub(self.mock.elapsed());
        self.mock.sleep(left);
    }

    /// A task that takes `length`.
    pub fn lasting(&self, length: u64) -> impl Fn() + Clone + Send + Sync + use<> {
        let mock = self.mock.clone();
        move || mock.sleep(millis(length))
    }

    /// A task that logs its name and the time, and then takes `length`.
    pub fn logged<T: Copy + Send>(
        &self,
        log: &Log<(T, u64)>,
        name: T,
        length: u64,
    ) -> impl Fn() + Send + use<T> {
        let (mock, log) = (self.mock.clone(), log.clone());
        move || {
            log.push((name, mock.elapsed().as_millis() as u64));
            mock.sleep(millis(length));
        }
    }

    /// Keeps every worker of an idle pool busy from 0 until `time`, and returns at 1.
    pub fn occupy(&self, time: u64) {
        for index in 0..self.thread_count() {
            let worker = millpond::WorkerId::from_index(index);
            self.try_post(worker, self.lasting(time)).unwrap();
        }
        self.sleep_until(1);
    }

    /// A group with a cap.
    pub fn capped(&self, cap: usize) -> MockGroup {
        self.group().max_running(cap).build().unwrap()
    }

    /// A group with a weight.
    pub fn weighted(&self, weight: u32) -> MockGroup {
        self.group().weight(weight).build().unwrap()
    }

    /// Starts another client.
    pub fn spawn<T: Send + 'static>(
        &self,
        f: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> MockThread<T> {
        let stage = self.clone();
        self.mock.spawn_thread(move || f(&stage))
    }

    /// Its mock's [`steps`].
    pub fn steps(&self) -> usize {
        steps(&self.mock)
    }

    /// How often the clock has been read.
    pub fn clock_readings(&self) -> usize {
        self.mock.trace().matches(" reads the clock").count()
    }
}

impl Deref for Stage {
    type Target = ThreadPool<MockPlatform>;

    fn deref(&self) -> &Self::Target {
        &self.pool
    }
}

/// Counts how many of its tasks run at once. Clones share one count.
#[derive(Clone, Debug, Default)]
pub struct Crowd(Arc<[AtomicUsize; 2]>);

impl Crowd {
    /// A task that is counted while it calls `f`.
    pub fn task<F: Fn()>(&self, f: F) -> impl Fn() + use<F> {
        let crowd = self.clone();
        move || {
            let [present, most] = &*crowd.0;
            most.fetch_max(present.fetch_add(1, SeqCst) + 1, SeqCst);
            f();
            present.fetch_sub(1, SeqCst);
        }
    }

    /// The most that have run at once.
    pub fn most(&self) -> usize {
        self.0[1].load(SeqCst)
    }
}
