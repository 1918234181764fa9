//! The load, and the books that are kept on it apart from the pool's own.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use millpond::{CancelSource, Priority, TaskError, TaskOptions, ThreadPool, WorkerId};

use crate::elastic;
use crate::futures;
use crate::tenants::Tenants;

const PRODUCERS: usize = 3;
const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

#[derive(Default)]
struct Books {
    made: AtomicU64,
    ran: AtomicU64,
    dropped: AtomicU64,
}

/// Carried by one task.
struct Receipt(Arc<Books>);

impl Receipt {
    fn new(books: &Arc<Books>) -> Self {
        books.made.fetch_add(1, Relaxed);
        Self(books.clone())
    }

    fn task(books: &Arc<Books>) -> impl FnOnce() + Send + use<> {
        let receipt = Self::new(books);
        move || receipt.run()
    }

    fn run(self) {
        self.0.ran.fetch_add(1, Relaxed);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.0.dropped.fetch_add(1, Relaxed);
    }
}

/// A pool under test.
pub struct Subject {
    pool: Arc<ThreadPool>,
    tenants: Tenants,
    books: Arc<Books>,
}

impl Subject {
    pub fn new(pool: ThreadPool) -> Self {
        Self {
            tenants: Tenants::new(&pool),
            pool: Arc::new(pool),
            books: Arc::default(),
        }
    }

    pub fn submitted(&self) -> u64 {
        self.books.made.load(Relaxed)
    }

    fn task(&self) -> impl FnOnce() + Send + use<> {
        Receipt::task(&self.books)
    }

    /// Submits from several threads at once, while this one calls `meanwhile`.
    pub fn burst(&self, meanwhile: fn(&ThreadPool)) {
        let start = Barrier::new(PRODUCERS + 1);
        let length = 1 << fastrand::u32(0..12);
        // A busy group takes the workers off their fast path, so half of the bursts use none.
        let submit = if fastrand::bool() {
            Self::submit_something
        } else {
            Self::submit_anywhere
        };
        thread::scope(|scope| {
            let producers = [(); PRODUCERS].map(|()| {
                scope.spawn(|| {
                    start.wait();
                    (0..length).for_each(|_| submit(self));
                })
            });
            start.wait();
            meanwhile(&self.pool);
            // The scope alone would not wait for their thread-locals to be freed.
            for producer in producers {
                producer.join().unwrap();
            }
        });
        self.audit();
    }

    fn submit_anywhere(&self) {
        if fastrand::bool() {
            return self.submit_something();
        }
        if fastrand::u32(0..32) == 0 {
            let spawners = [self.pool.spawner(), self.tenants.any_spawner()];
            let spawner = fastrand::choice(spawners).unwrap();
            let priority = fastrand::choice(PRIORITIES).unwrap();
            return futures::spawn_some(&spawner.with(priority), || self.task());
        }
        let (priority, books) = (fastrand::choice(PRIORITIES).unwrap(), self.books.clone());
        self.tenants
            .submit(&self.pool, priority.into(), move || Receipt::task(&books));
    }

    /// A refusal is as good an outcome as any, so none is checked here: the audit counts them.
    fn submit_something(&self) {
        let (pool, task) = (&self.pool, self.task());
        let options = TaskOptions::new().priority(fastrand::choice(PRIORITIES).unwrap());
        let soon = Duration::from_micros(fastrand::u64(0..100));
        match fastrand::u32(0..64) {
            0 => drop(pool.submit_with(options, task).join()),
            1 => {
                let handle = pool.submit_with(options, task);
                if handle.cancel() {
                    assert_eq!(handle.join(), Err(TaskError::Cancelled));
                }
            }
            2 => {
                let source = CancelSource::new();
                drop(pool.post_with(options.cancel_token(source.token()), task));
                source.cancel();
            }
            3 => drop(pool.submit_with(options.deadline_in(soon), task).join()),
            4 => drop(pool.post_with(options, || {
                task();
                resume_unwind(Box::new("a panic that skips the hook"));
            })),
            5 => {
                let (same_pool, books) = (pool.clone(), self.books.clone());
                drop(pool.post_with(options, move || {
                    task();
                    let inner = Receipt::new(&books);
                    drop(same_pool.submit(|| inner.run()).join());
                }));
            }
            6 => {
                // `wait_idle` does not wait for work that is not yet due.
                if let Ok(timer) = pool.post_after(soon / 16, task) {
                    timer.cancel();
                }
            }
            7 => {
                drop(pool.post_with(options, task));
                if fastrand::u32(0..16) == 0 {
                    pool.clear();
                }
            }
            8..12 => drop(pool.post_with(options.allow_after_stop(true), task)),
            12..16 => drop(pool.try_post(options, task)),
            16..24 => {
                let worker = WorkerId::from_index(fastrand::usize(..pool.thread_count()));
                drop(pool.post_with(options.affinity(worker), task));
            }
            24 => drop(pool.post_with(options, || {
                millpond::blocking(thread::yield_now);
                task();
            })),
            _ => drop(pool.post_with(options, task)),
        }
    }

    /// One task at a time, so that each races a worker on its way to sleep.
    pub fn round_trips(&self) {
        for _ in 0..50 {
            self.pool.submit(self.task()).join().unwrap();
            (0..fastrand::u32(0..400)).for_each(|_| std::hint::spin_loop());
        }
        let (task, (sender, due)) = (self.task(), mpsc::channel());
        let timed = move || {
            task();
            sender.send(()).unwrap();
        };
        self.pool
            .post_after(Duration::from_micros(50), timed)
            .unwrap();
        due.recv().unwrap();
        self.audit();
    }

    /// Ends only if no worker sleeps while a task waits.
    pub fn meeting(&self) {
        let workers = self.pool.thread_count();
        let everyone = Arc::new(Barrier::new(workers));
        for _ in 0..workers {
            let (task, everyone) = (self.task(), everyone.clone());
            let attend = move || {
                everyone.wait();
                task();
            };
            self.pool.post(attend).unwrap();
        }
        self.audit();
    }

    pub fn meeting_in_blocking(&self) {
        elastic::meet_in_blocking(&self.pool, || self.task());
        self.audit();
    }

    fn audit(&self) {
        self.pool.wait_idle().unwrap();
        self.tenants.audit();
        let metrics = self.pool.metrics();
        let Books { made, ran, dropped } = &*self.books;
        let [made, ran, dropped] = [made, ran, dropped].map(|count| count.load(Relaxed));
        let started = metrics.completed + metrics.panicked;
        let never_started = metrics.cancelled
            + metrics.expired
            + metrics.evicted
            + metrics.discarded
            + metrics.rejected;
        assert_eq!(dropped, made, "closures dropped and made: {metrics:?}");
        assert_eq!(metrics.submitted, made, "submissions: {metrics:?}");
        assert_eq!(started, ran, "runs: {metrics:?}");
        assert_eq!(started + never_started, made, "outcomes: {metrics:?}");
        assert_eq!((metrics.pending, metrics.active), (0, 0), "{metrics:?}");
        assert_eq!(self.pool.suspended(), 0, "suspended futures");
    }
}
