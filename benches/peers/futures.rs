//! Futures on the workers, beside tokio's multi-thread runtime and async-executor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::{block_on, poll_once, yield_now};
use millpond::{Priority, Spawner, ThreadPool};
use tokio::sync::{mpsc, oneshot};

use crate::contenders::Contender;
use crate::load::Effort;
use crate::race::{Entrant, Setting, Workload};
use crate::standings::Row;

trait Spawned<T>: Future<Output = T> + Send + 'static {}
impl<T, F: Future<Output = T> + Send + 'static> Spawned<T> for F {}

/// A way into an executor, for a future to hold.
trait Executor: Clone + Send + Sync + 'static {
    const CONTENDER: Contender;

    /// Also returns what keeps its threads running.
    fn start(workers: usize) -> (Self, impl Sized + 'static);

    fn spawn<T: Send + 'static>(&self, future: impl Spawned<T>) -> impl Spawned<T>;

    /// The peers have no priorities.
    fn urgent(&self) -> Self {
        self.clone()
    }
}

trait Timers: Executor {
    fn sleep(&self, duration: Duration) -> impl Future + Send + 'static;
}

impl Executor for Spawner {
    const CONTENDER: Contender = Contender::Millpond;

    fn start(workers: usize) -> (Self, impl Sized + 'static) {
        let pool = ThreadPool::new(workers);
        (pool.spawner(), pool)
    }

    fn spawn<T: Send + 'static>(&self, future: impl Spawned<T>) -> impl Spawned<T> {
        let handle = self.spawn_future(future);
        async { handle.await.unwrap() }
    }

    fn urgent(&self) -> Self {
        self.with(Priority::Highest)
    }
}

impl Timers for Spawner {
    fn sleep(&self, duration: Duration) -> impl Future + Send + 'static {
        self.sleep(duration)
    }
}

impl Executor for tokio::runtime::Handle {
    const CONTENDER: Contender = Contender::Tokio;

    fn start(workers: usize) -> (Self, impl Sized + 'static) {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder
            .worker_threads(workers)
            .enable_time()
            .build()
            .unwrap();
        (runtime.handle().clone(), runtime)
    }

    fn spawn<T: Send + 'static>(&self, future: impl Spawned<T>) -> impl Spawned<T> {
        let handle = self.spawn(future);
        async { handle.await.unwrap() }
    }
}

impl Timers for tokio::runtime::Handle {
    fn sleep(&self, duration: Duration) -> impl Future + Send + 'static {
        tokio::time::sleep(duration)
    }
}

impl Executor for Arc<async_executor::Executor<'static>> {
    const CONTENDER: Contender = Contender::AsyncExecutor;

    fn start(workers: usize) -> (Self, impl Sized + 'static) {
        let executor = Self::default();
        let start_worker = |_| {
            let (executor, (keep_running, dropped)) = (executor.clone(), oneshot::channel::<()>());
            thread::spawn(move || block_on(executor.run(dropped)));
            keep_running
        };
        let running = Vec::from_iter((0..workers).map(start_worker));
        (executor, running)
    }

    fn spawn<T: Send + 'static>(&self, future: impl Spawned<T>) -> impl Spawned<T> {
        (**self).spawn(future)
    }
}

/// Enters all three with `entrant`, a function that is generic over the executor.
macro_rules! enter {
    ($entrant:ident, $workers:expr) => {
        move || {
            vec![
                $entrant::<Spawner>($workers),
                $entrant::<tokio::runtime::Handle>($workers),
                $entrant::<Arc<async_executor::Executor<'static>>>($workers),
            ]
        }
    };
}

pub fn all(workers: usize) -> Vec<Workload> {
    let row = |title: &str, unit| Row::new(format!("futures: {title}"), unit);
    vec![
        Workload::new(
            "spawn",
            [row(
                "spawn 10,000 from a future, and await them",
                "ns/future",
            )],
            enter!(spawn_and_await, workers),
        ),
        Workload::new(
            "yield",
            [row("100 that each yield 1,000 times", "ns/yield")],
            enter!(yields, workers),
        ),
        Workload::new(
            "ping-pong",
            [row("two pass a message back and forth", "ns/round trip")],
            enter!(ping_pong, workers),
        ),
        Workload::new(
            "urgent-wake",
            [row("an urgent wake behind 10,000 ready ones", "µs")],
            enter!(urgent, workers),
        )
        .under(Setting::Long),
        Workload::new(
            "sleeps",
            [row("set 100,000 sleeps, and drop them", "ns/sleep")],
            move || {
                vec![
                    sleeps::<Spawner>(workers),
                    sleeps::<tokio::runtime::Handle>(workers),
                ]
            },
        ),
    ]
}

/// Times `root`, which runs on the executor, does `count` of something and returns how many it did.
fn timed<E: Executor, F: Spawned<u64>>(
    workers: usize,
    count: u64,
    root: fn(E, u64) -> F,
) -> Entrant {
    let (executor, running) = E::start(workers);
    Entrant::repeating(E::CONTENDER, move || {
        let (_running, start) = (&running, Instant::now());
        assert_eq!(
            block_on(executor.spawn(root(executor.clone(), count))),
            count
        );
        start.elapsed().as_nanos() as f64 / count as f64
    })
}

async fn sum(handles: Vec<impl Spawned<u64>>) -> u64 {
    let mut sum = 0;
    for handle in handles {
        sum += handle.await;
    }
    sum
}

fn spawn_and_await<E: Executor>(workers: usize) -> Entrant {
    timed(workers, 10_000, |executor: E, count| async move {
        sum((0..count).map(|_| executor.spawn(async { 1 })).collect()).await
    })
}

fn yields<E: Executor>(workers: usize) -> Entrant {
    const FUTURES: u64 = 100;
    timed(workers, FUTURES * 1000, |executor: E, count| async move {
        let yielder = || async move {
            for _ in 0..count / FUTURES {
                yield_now().await;
            }
            count / FUTURES
        };
        sum((0..FUTURES).map(|_| executor.spawn(yielder())).collect()).await
    })
}

fn ping_pong<E: Executor>(workers: usize) -> Entrant {
    timed(workers, 10_000, |executor: E, count| async move {
        let ((ping, mut pinged), (pong, mut ponged)) = (mpsc::channel(1), mpsc::channel(1));
        let partner = executor.spawn(async move {
            while let Some(number) = pinged.recv().await {
                pong.send(number + 1).await.unwrap();
            }
        });
        let mut number = 0;
        for _ in 0..count {
            ping.send(number).await.unwrap();
            number = ponged.recv().await.unwrap();
        }
        drop(ping);
        partner.await;
        number
    })
}

fn sleeps<E: Timers>(workers: usize) -> Entrant {
    timed(workers, 100_000, |executor: E, count| async move {
        let mut random = fastrand::Rng::with_seed(1);
        let mut length = || Duration::from_millis(random.u64(60_000..3_600_000));
        let mut sleeps = Vec::from_iter((0..count).map(|_| Box::pin(executor.sleep(length()))));
        let mut waiting = 0;
        for sleep in &mut sleeps {
            // Or tokio would run out of budget, and set no timer.
            let polled = tokio::task::unconstrained(poll_once(sleep)).await;
            waiting += u64::from(polled.is_none());
        }
        waiting
    })
}

/// Reads how long a future waits after another thread wakes it, while 10,000 others are always ready
/// and take a microsecond a poll.
fn urgent<E: Executor>(workers: usize) -> Entrant {
    const READY: u64 = 10_000;
    // Few, since one takes tokio about a second.
    const TRIALS: usize = 2;
    let ((executor, running), effort) = (E::start(workers), Effort::micros(1));
    Entrant::once(E::CONTENDER, move |values| {
        let _running = &running;
        let shared = Arc::new((AtomicU64::new(0), AtomicBool::new(false)));
        let start_one = |_| {
            let shared = shared.clone();
            executor.spawn(async move {
                shared.0.fetch_add(1, Relaxed);
                while !shared.1.load(Relaxed) {
                    effort.spend();
                    yield_now().await;
                }
                1
            })
        };
        let (wake, mut woken) = mpsc::channel::<Instant>(1);
        let (report, waited) = crossbeam_channel::bounded(1);
        let urgent = executor.urgent();
        let listener = urgent.spawn(async move {
            while let Some(sent) = woken.recv().await {
                report.send(sent.elapsed()).unwrap();
            }
        });
        let ready = Vec::from_iter((0..READY).map(start_one));
        for _ in 0..TRIALS {
            // Until the listener is suspended again, and all the others have begun.
            thread::sleep(Duration::from_millis(1));
            while shared.0.load(Relaxed) < READY {
                thread::sleep(Duration::from_millis(1));
            }
            wake.blocking_send(Instant::now()).unwrap();
            let micros = waited.recv().unwrap().as_secs_f64() * 1e6;
            values[0].push(micros);
        }
        shared.1.store(true, Relaxed);
        drop(wake);
        block_on(listener);
        assert_eq!(block_on(sum(ready)), READY);
    })
}
