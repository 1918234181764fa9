//! Short work that arrives at a pool which long, parallel jobs have filled.

use std::ops::ControlFlow::{Break, Continue};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use millpond::{Priority, Spawner, ThreadPool};
use rayon::prelude::*;

use crate::contenders::{Contender, Job, Pool, Rayon};
use crate::load::Effort;
use crate::race::{Entrant, Setting, Values, Workload};
use crate::standings::Row;

const LEAF_MICROS: u64 = 500;
/// A job keeps the pool busy for 200 ms, and the next follows at once.
const LEAVES_A_WORKER: usize = 400;
const WARM_UP: Duration = Duration::from_millis(20);
/// How long the batch work is timed by itself.
const ALONE: Duration = Duration::from_millis(150);
const ARRIVALS: u32 = 40;
const GAP: Duration = Duration::from_millis(10);

/// The form that the batch work takes.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// One tree of joins.
    Tree,
    /// A parallel loop for each worker.
    Loops,
    /// A closure for each worker, with a yield point after each leaf.
    Checkpoints,
    /// A closure of 600 ms for each worker, with no yield point.
    Closures,
}

impl Shape {
    /// How many jobs run at once, and the leaves of each.
    fn jobs(self, workers: usize) -> (usize, usize) {
        match self {
            Self::Tree => (1, workers * LEAVES_A_WORKER),
            Self::Loops | Self::Checkpoints => (workers, LEAVES_A_WORKER),
            Self::Closures => (workers, 3 * LEAVES_A_WORKER),
        }
    }
}

pub fn all(workers: usize) -> Vec<Workload> {
    let shapes = [
        ("tree", "a tree of joins", Shape::Tree),
        ("loops", "a loop on each worker", Shape::Loops),
        (
            "checkpoint",
            "closures that call `checkpoint`",
            Shape::Checkpoints,
        ),
    ];
    let mut all = Vec::new();
    for (name, batch, shape) in shapes {
        let rows = wait_rows("an urgent task", batch);
        all.push(Workload::new(format!("urgent-{name}"), rows, move || {
            let pool = ThreadPool::new(workers);
            let [batch, urgent] = [Priority::Lowest, Priority::Highest].map(|it| pool.with(it));
            vec![
                on_millpond(pool, [batch, urgent], shape),
                on_rayon(workers, shape),
                on_tokio(workers, shape),
            ]
        }));
        // The peers cannot tell a tenant from an urgent task, so their figures are those above.
        let rows = wait_rows("a quiet tenant", batch);
        all.push(Workload::new(format!("tenant-{name}"), rows, move || {
            let pool = ThreadPool::new(workers);
            let tenants = tenants(&pool, [1, 1]);
            vec![on_millpond(pool, tenants, shape)]
        }));
    }
    let rows = wait_rows(
        "a quiet tenant",
        "600 ms closures, with `overtake_after(1 ms)`",
    );
    all.push(Workload::new("overtake", rows, move || {
        let builder = ThreadPool::builder().thread_count(workers);
        let pool = builder
            .overtake_after(Duration::from_millis(1))
            .build()
            .unwrap();
        let (tenants, shape) = (tenants(&pool, [1, 1]), Shape::Closures);
        vec![
            on_millpond(pool, tenants, shape),
            on_rayon(workers, shape),
            on_tokio(workers, shape),
        ]
    }));
    let rows = wait_rows("a quiet tenant", "a flood through 100 keys");
    all.push(Workload::new("tenant-keys", rows, move || {
        vec![
            flood(workers, 100),
            flood(workers, 1).named(Contender::OneKey),
        ]
    }));
    all.extend([weights(workers), cancel(workers)]);
    Vec::from_iter(all.into_iter().map(|it| it.under(Setting::Long)))
}

fn wait_rows(who: &str, behind: &str) -> [Row; 3] {
    [
        Row::new(format!("{who} behind {behind}: median wait"), "µs"),
        Row::new("its 99th percentile", "µs").quantile(0.99),
        Row::new("the batch work's throughput, of what is left for it", "%").without_ratio(),
    ]
}

fn tenants(pool: &ThreadPool, weights: [u32; 2]) -> [Spawner; 2] {
    weights.map(|weight| pool.group().weight(weight).build().unwrap().spawner())
}

/// Does and counts one party's work in a turn.
struct Leaves {
    effort: Effort,
    done: AtomicU64,
    is_over: AtomicBool,
}

impl Leaves {
    fn leak() -> &'static Self {
        Box::leak(Box::new(Self {
            effort: Effort::micros(LEAF_MICROS),
            done: AtomicU64::new(0),
            is_over: AtomicBool::new(false),
        }))
    }

    fn run_one(&self) {
        if !self.is_over.load(Relaxed) {
            self.effort.spend();
            self.done.fetch_add(1, Relaxed);
        }
    }

    fn done(&self) -> f64 {
        self.done.load(Relaxed) as f64
    }

    /// Calls `f` while each of `jobs` threads repeats `job`.
    fn during<T>(&self, jobs: usize, job: impl Fn() + Sync, f: impl FnOnce() -> T) -> T {
        let repeat = || {
            while !self.is_over.load(Relaxed) {
                job();
            }
        };
        thread::scope(|scope| {
            (0..jobs).for_each(|_| _ = scope.spawn(repeat));
            thread::sleep(WARM_UP);
            let value = f();
            self.is_over.store(true, Relaxed);
            value
        })
    }
}

/// Fills the rows of [`wait_rows`]. `job` runs one batch job to its end, and `post` starts an arrival,
/// which does one leaf's work.
fn arrivals(
    values: &mut Values,
    jobs: usize,
    job: impl Fn(&'static Leaves) + Sync,
    post: impl Fn(Box<dyn Job>),
) {
    let (batch, arrived) = (Leaves::leak(), Leaves::leak());
    let measure = || {
        let (start, before) = (Instant::now(), batch.done());
        thread::sleep(ALONE);
        let rate_alone = (batch.done() - before) / start.elapsed().as_secs_f64();

        let (report, waits) = crossbeam_channel::unbounded();
        let (start, before) = (Instant::now(), batch.done());
        for n in 1..=ARRIVALS {
            let (report, posted) = (report.clone(), Instant::now());
            post(Box::new(move || {
                let wait = posted.elapsed();
                arrived.run_one();
                report.send(wait).unwrap();
            }));
            // Uneven, or the arrivals would keep step with the leaves.
            let due = GAP * n + Duration::from_micros(fastrand::u64(..2 * LEAF_MICROS));
            thread::sleep(due.saturating_sub(start.elapsed()));
        }
        let left = rate_alone * start.elapsed().as_secs_f64() - arrived.done();
        let throughput = 100.0 * (batch.done() - before) / left;
        let wait = |_| waits.recv_timeout(Duration::from_secs(60)).ok();
        (
            throughput,
            (0..ARRIVALS).map(wait).collect::<Option<Vec<_>>>(),
        )
    };
    let (throughput, waits) = batch.during(jobs, || job(batch), measure);
    for wait in waits.expect("an arrival was starved") {
        values[..2]
            .iter_mut()
            .for_each(|row| row.push(wait.as_secs_f64() * 1e6));
    }
    values[2].push(throughput);
}

fn millpond_job(shape: Shape, count: usize, leaves: &Leaves) {
    match shape {
        Shape::Tree if count == 1 => leaves.run_one(),
        Shape::Tree => {
            let half = |count| move || millpond_job(shape, count, leaves);
            millpond::join(half(count / 2), half(count - count / 2));
        }
        Shape::Loops => {
            let spawner = Spawner::current().unwrap();
            spawner
                .parallel_for(0..count, |_| leaves.run_one())
                .unwrap();
        }
        Shape::Checkpoints => (0..count).for_each(|_| {
            leaves.run_one();
            millpond::checkpoint().unwrap();
        }),
        Shape::Closures => (0..count).for_each(|_| leaves.run_one()),
    }
}

fn rayon_job(shape: Shape, count: usize, leaves: &Leaves) {
    match shape {
        Shape::Tree if count == 1 => leaves.run_one(),
        Shape::Tree => {
            let half = |count| move || rayon_job(shape, count, leaves);
            rayon::join(half(count / 2), half(count - count / 2));
        }
        Shape::Loops => (0..count).into_par_iter().for_each(|_| leaves.run_one()),
        Shape::Checkpoints => (0..count).for_each(|_| {
            leaves.run_one();
            rayon::yield_now();
        }),
        Shape::Closures => (0..count).for_each(|_| leaves.run_one()),
    }
}

/// Tokio has no forks or loops, so each half, and each item, is a future.
fn tokio_job(
    shape: Shape,
    count: usize,
    leaves: &'static Leaves,
) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        match shape {
            Shape::Tree if count == 1 => leaves.run_one(),
            Shape::Tree => {
                let half = |count| tokio::spawn(tokio_job(shape, count, leaves));
                for half in [count / 2, count - count / 2].map(half) {
                    half.await.unwrap();
                }
            }
            Shape::Loops => {
                // A few at a time, or they would spill into the shared queue, ahead of the arrivals.
                for first in (0..count).step_by(50) {
                    let spawn = |_| tokio::spawn(async { leaves.run_one() });
                    for item in Vec::from_iter((first..count.min(first + 50)).map(spawn)) {
                        item.await.unwrap();
                    }
                }
            }
            Shape::Checkpoints => {
                for _ in 0..count {
                    leaves.run_one();
                    tokio::task::yield_now().await;
                }
            }
            Shape::Closures => {
                let closure = move || (0..count).for_each(|_| leaves.run_one());
                tokio::task::spawn_blocking(closure).await.unwrap();
            }
        }
    })
}

fn on_millpond(pool: ThreadPool, [batch, short]: [Spawner; 2], shape: Shape) -> Entrant {
    Entrant::once(Contender::Millpond, move |values| {
        let (jobs, count) = shape.jobs(pool.thread_count());
        let job = |leaves| batch.install(|| millpond_job(shape, count, leaves));
        arrivals(values, jobs, job, |task| short.post(task).unwrap());
    })
}

fn on_rayon(workers: usize, shape: Shape) -> Entrant {
    let (Rayon(pool), (jobs, count)) = (Rayon::start(workers), shape.jobs(workers));
    Entrant::once(Contender::Rayon, move |values| {
        let job = |leaves| pool.install(|| rayon_job(shape, count, leaves));
        arrivals(values, jobs, job, |task| pool.spawn(task));
    })
}

fn on_tokio(workers: usize, shape: Shape) -> Entrant {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // So that it looks for new work after every leaf.
    let builder = builder.worker_threads(workers).global_queue_interval(1);
    let (runtime, (jobs, count)) = (builder.build().unwrap(), shape.jobs(workers));
    Entrant::once(Contender::Tokio, move |values| {
        let job = |leaves| block_on(runtime.spawn(tokio_job(shape, count, leaves))).unwrap();
        arrivals(values, jobs, job, |task| {
            drop(runtime.spawn(async { task() }))
        });
    })
}

/// One tenant keeps hundreds of leaves queued under `keys` keys. A single key has a group with no cap, since
/// one lane would leave the other workers idle.
fn flood(workers: usize, keys: usize) -> Entrant {
    let pool = ThreadPool::new(workers);
    let [loud, quiet] = tenants(&pool, [1, 1]);
    Entrant::once(Contender::Millpond, move |values| {
        let job = |leaves: &'static Leaves| {
            let by_key = |n| match keys {
                1 => loud.group().get_or_build(0).unwrap().spawner(),
                _ => loud.lane(n % keys),
            };
            let submit = |n| by_key(n).submit(|| leaves.run_one());
            let handles = Vec::from_iter((0..LEAVES_A_WORKER).map(submit));
            // From the last, so that this thread is seldom woken.
            handles.into_iter().rev().for_each(|it| it.join().unwrap());
        };
        arrivals(values, pool.thread_count(), job, |task| {
            quiet.lane(0).post(task).unwrap()
        });
    })
}

fn weights(workers: usize) -> Workload {
    let row = Row::new(
        "two tenants' trees, at weights of 3 and 1: the first one's share",
        "%",
    );
    let turn = move |values: &mut Values| {
        let pool = ThreadPool::new(workers);
        let ([first, second], [heavy, light]) =
            (tenants(&pool, [3, 1]), [(); 2].map(|()| Leaves::leak()));
        let tree = |tenant: &Spawner, leaves| {
            tenant.install(|| millpond_job(Shape::Tree, workers * LEAVES_A_WORKER, leaves));
        };
        let share = || {
            let before = (heavy.done(), light.done());
            thread::sleep(GAP * ARRIVALS);
            let (heavy, light) = (heavy.done() - before.0, light.done() - before.1);
            100.0 * heavy / (heavy + light)
        };
        let beside_light = || light.during(1, || tree(&second, light), share);
        values[0].push(heavy.during(1, || tree(&first, heavy), beside_light));
    };
    Workload::new("weights", [row.without_ratio()], move || {
        vec![Entrant::once(Contender::Millpond, turn)]
    })
}

fn cancel(workers: usize) -> Workload {
    /// `start` starts the loop, and gives a closure that cancels it and waits for its end.
    fn entrant<F: FnOnce()>(contender: Contender, start: impl Fn() -> F + 'static) -> Entrant {
        Entrant::once(contender, move |values| {
            for _ in 0..5 {
                let stop = start();
                thread::sleep(WARM_UP + Duration::from_micros(fastrand::u64(..1000)));
                let cancelled = Instant::now();
                stop();
                values[0].push(cancelled.elapsed().as_secs_f64() * 1e6);
            }
        })
    }

    let (items, effort) = (600 * workers, Effort::micros(1000));
    let row = Row::new("from a cancel to the end of a loop of 1 ms items", "µs");
    Workload::new("cancel", [row], move || {
        let (millpond, Rayon(rayon)) = (ThreadPool::new(workers), Rayon::start(workers));
        let ours = move || {
            let (report, ended) = crossbeam_channel::bounded(1);
            let handle = millpond.submit(move || {
                let result = Spawner::current()
                    .unwrap()
                    .parallel_for(0..items, |_| effort.spend());
                report.send(result.is_err()).unwrap();
            });
            move || {
                handle.cancel();
                // On a busy machine the task may not have started, and then it sends nothing.
                assert_ne!(ended.recv(), Ok(false), "the loop ran to its end");
            }
        };
        // Each item checks a flag.
        let theirs = move || {
            let (report, ended) = crossbeam_channel::bounded(1);
            let is_cancelled: &AtomicBool = Box::leak(Box::default());
            rayon.spawn(move || {
                let result = (0..items).into_par_iter().try_for_each(|_| {
                    if is_cancelled.load(Relaxed) {
                        return Break(());
                    }
                    effort.spend();
                    Continue(())
                });
                report.send(result.is_break()).unwrap();
            });
            move || {
                is_cancelled.store(true, Relaxed);
                assert_eq!(ended.recv(), Ok(true));
            }
        };
        vec![
            entrant(Contender::Millpond, ours),
            entrant(Contender::Rayon, theirs),
        ]
    })
}
