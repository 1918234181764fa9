//! The static scheduler's own protocols: how its workers sleep, and the life of a work item.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use loom::thread;
use millpond_core::Priority::Normal;
use millpond_core::{
    Config, Entry, Instant, Platform, Scheduler, TaskOptions, ThreadSettings, WorkItem, WorkerId,
};

use crate::platform::{LoomLock, LoomPlatform, Signal};

loom::thread_local! {
    /// Stands for a thread that is preempted for good, just before each wake that it would send.
    static IS_STARVED: Cell<bool> = Cell::new(false);
}

struct Starving(LoomPlatform);

// SAFETY: every call goes to `LoomPlatform`, or does nothing.
#[allow(unsafe_code)]
unsafe impl Platform for Starving {
    type Lock = LoomLock;
    type Thread = Signal;
    type SpawnError = io::Error;

    fn spawn(&self, settings: &ThreadSettings<'_>, entry: Entry) -> io::Result<()> {
        self.0.spawn(settings, entry)
    }

    fn current(&self) -> Signal {
        self.0.current()
    }

    fn park(&self, thread: &Signal, timeout: Option<Duration>) {
        self.0.park(thread, timeout);
    }

    fn unpark(thread: &Signal) {
        if !IS_STARVED.with(Cell::get) {
            LoomPlatform::unpark(thread);
        }
    }

    fn now(&self) -> Instant {
        self.0.now()
    }
}

type Pool = Scheduler<Starving, 2, 2, 16, 1>;
type Item = WorkItem<Pool>;

/// Explores `race`, which begins with every worker asleep. The start and the shutdown have one schedule.
fn check(workers: usize, race: impl Fn(&'static Pool) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    (builder.max_branches, builder.expect_explicit_explore) = (10_000, true);
    builder.check(move || {
        let threads = LoomPlatform::default();
        let pool = &*Box::leak(Box::new(Pool::new(
            Starving(threads.clone()),
            Config::new(),
        )));
        pool.start_with(workers, 0).unwrap();
        pool.wait_idle().unwrap();
        loom::explore();
        race(pool);
        loom::skip_branch();
        pool.shutdown();
        threads.join_all();
    });
}

fn item(pool: &'static Pool, run: fn()) -> &'static Item {
    Box::leak(Box::new(Item::new(pool, Normal, run)))
}

fn while_starved(f: impl FnOnce()) {
    IS_STARVED.with(|is_starved| is_starved.set(true));
    f();
    IS_STARVED.with(|is_starved| is_starved.set(false));
}

#[test]
fn a_static_worker_going_to_sleep_sees_the_next_task() {
    for workers in [1, 2] {
        check(workers, |pool| {
            let done = Signal::default();
            pool.post(done.setter()).unwrap();
            done.wait();
            pool.post_with(WorkerId::from_index(0), done.setter())
                .unwrap();
            done.wait();
        });
    }
}

#[test]
fn a_static_worker_that_takes_one_of_two_tasks_wakes_the_next() {
    check(2, |pool| {
        let (second_ran, done) = (Signal::default(), Signal::default());
        let (wait, finish) = (second_ran.clone(), done.setter());
        pool.post(move || {
            wait.wait();
            finish();
        })
        .unwrap();
        pool.post(second_ran.setter()).unwrap();
        done.wait();
    });
}

#[test]
fn a_post_sends_again_the_wake_that_a_starved_thread_has_claimed() {
    let (anywhere, pinned) = (None, Some(WorkerId::from_index(0)));
    for (first, second) in [(anywhere, anywhere), (pinned, anywhere), (anywhere, pinned)] {
        check(2, move |pool| {
            let options = |to: Option<WorkerId>| to.map_or_else(TaskOptions::new, Into::into);
            let done = Signal::default();
            while_starved(|| pool.try_post(options(first), || ()).unwrap());
            pool.try_post(options(second), done.setter()).unwrap();
            done.wait();
        });
    }
}

#[test]
fn a_refused_post_sends_again_the_wake_that_a_starved_thread_has_claimed() {
    check(1, |pool| {
        let done = Signal::default();
        while_starved(|| {
            pool.post(|| ()).unwrap();
            pool.post(done.setter()).unwrap();
        });
        _ = pool.try_post(Normal, || ());
        done.wait();
    });
}

#[test]
fn a_request_for_an_item_sends_again_the_wake_that_a_starved_thread_has_claimed() {
    let ways: [fn(&'static Item); 2] = [
        |item| _ = item.submit().unwrap(),
        |item| _ = item.schedule(Duration::ZERO).unwrap(),
    ];
    for ask in ways {
        check(1, move |pool| {
            let item = item(pool, || ());
            while_starved(|| ask(item));
            ask(item);
            item.wait().unwrap();
        });
    }
}

#[test]
fn an_items_runs_never_overlap_and_one_follows_the_last_request() {
    // Loom does not see these, so they add no ordering to the model.
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    loom::lazy_static!(static ref HAS_STARTED: Signal = Signal::default(););

    fn run() {
        assert_eq!(RUNNING.fetch_add(1, Relaxed), 0);
        SEEN.store(REQUESTS.load(Relaxed), Relaxed);
        HAS_STARTED.set();
        thread::yield_now();
        RUNNING.fetch_sub(1, Relaxed);
    }

    check(2, |pool| {
        let item = item(pool, run);
        REQUESTS.store(1, Relaxed);
        item.submit().unwrap();
        HAS_STARTED.wait();
        REQUESTS.store(2, Relaxed);
        item.submit().unwrap();
        item.wait().unwrap();
        assert_eq!(SEEN.load(Relaxed), 2);
    });
}

#[test]
fn an_item_that_races_a_cancel_runs_or_is_cancelled_and_its_waiter_is_released() {
    check(1, |pool| {
        let item = item(pool, || ());
        item.submit().unwrap();
        let canceller = thread::spawn(|| item.cancel());
        item.wait().unwrap();
        let was_cancelled = canceller.join().unwrap();
        assert_eq!(pool.metrics().completed, u64::from(!was_cancelled));
    });
}

#[test]
fn work_that_is_due_as_it_races_a_stop_is_refused_or_run() {
    let ways: [fn(&'static Pool) -> bool; 3] = [
        |pool| item(pool, || ()).submit().is_ok(),
        |pool| item(pool, || ()).schedule(Duration::ZERO).is_ok(),
        |pool| pool.post_after(Duration::ZERO, || ()).is_ok(),
    ];
    for ask in ways {
        check(1, move |pool| {
            let asker = thread::spawn(move || ask(pool));
            pool.shutdown();
            let is_accepted = asker.join().unwrap();
            assert_eq!(pool.metrics().completed, u64::from(is_accepted));
        });
    }
}
