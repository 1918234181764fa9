//! Each pool behind the same few calls.

use std::thread;
use std::time::Duration;

use crossbeam_channel::Sender;
use millpond::{Priority, RejectionPolicy, ThreadPool};

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Millpond,
    Rayon,
    Tokio,
    AsyncExecutor,
    Threadpool,
    Affinitypool,
    Channel,
    Chili,
    Pariter,
    Forkunion,
    Micropool,
    Paralight,
    /// Rayon, with none of the shares or order that the row is about.
    PlainRayon,
    /// Millpond, with no group inside another.
    OneLevel,
    /// Millpond, with all of a flood under one key.
    OneKey,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Millpond => "millpond",
            Self::Rayon => "rayon",
            Self::Tokio => "tokio",
            Self::AsyncExecutor => "async-executor",
            Self::Threadpool => "threadpool",
            Self::Affinitypool => "affinitypool",
            Self::Channel => "channel",
            Self::Chili => "chili",
            Self::Pariter => "pariter",
            Self::Forkunion => "forkunion",
            Self::Micropool => "micropool",
            Self::Paralight => "paralight",
            Self::OneKey => "millpond with one key",
            Self::PlainRayon => "plain rayon",
            Self::OneLevel => "millpond at one level",
        }
    }
}

pub trait Job<T = ()>: FnOnce() -> T + Send + 'static {}
impl<T, F: FnOnce() -> T + Send + 'static> Job<T> for F {}

pub trait Pool: Send + Sync + 'static {
    const CONTENDER: Contender;

    fn start(workers: usize) -> Self;

    /// Returns whatever must be kept until the task has run: `()` for all but affinitypool, which
    /// cancels a task whose future is dropped. Workloads drop it with the clock stopped.
    fn post(&self, job: impl Job) -> impl Send + 'static;

    /// The peers have no priorities.
    fn post_at(&self, _: Priority, job: impl Job) -> impl Send + 'static {
        self.post(job)
    }
}

/// A pool whose results can be awaited.
pub trait Offload: Pool {
    fn offload(&self, job: impl Job<u64>) -> impl Future<Output = u64>;
}

pub struct Millpond(pub ThreadPool);

impl Millpond {
    pub fn bounded(workers: usize, per_worker: usize) -> Self {
        let builder = ThreadPool::builder()
            .thread_count(workers)
            .max_queue_size(per_worker)
            .rejection_policy(RejectionPolicy::Block);
        Self(builder.build().unwrap())
    }
}

impl Pool for Millpond {
    const CONTENDER: Contender = Contender::Millpond;

    fn start(workers: usize) -> Self {
        Self(ThreadPool::new(workers))
    }

    fn post(&self, job: impl Job) -> impl Send + 'static {
        self.0.post(job).unwrap();
    }

    fn post_at(&self, priority: Priority, job: impl Job) -> impl Send + 'static {
        self.0.post_with(priority, job).unwrap();
    }
}

pub struct MillpondCpu(millpond::CpuPool);

impl Pool for MillpondCpu {
    const CONTENDER: Contender = Contender::Millpond;

    fn start(workers: usize) -> Self {
        Self(millpond::CpuPool::new(workers))
    }

    fn post(&self, job: impl Job) -> impl Send + 'static {
        self.0.post(job).unwrap();
    }
}

impl Offload for MillpondCpu {
    fn offload(&self, job: impl Job<u64>) -> impl Future<Output = u64> {
        let handle = self.0.submit(job);
        async { handle.await.unwrap() }
    }
}

pub struct Rayon(pub rayon::ThreadPool);

impl Pool for Rayon {
    const CONTENDER: Contender = Contender::Rayon;

    fn start(workers: usize) -> Self {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(workers);
        Self(builder.build().unwrap())
    }

    fn post(&self, job: impl Job) -> impl Send + 'static {
        self.0.spawn(job);
    }
}

impl Offload for Rayon {
    fn offload(&self, job: impl Job<u64>) -> impl Future<Output = u64> {
        let (reply, result) = tokio::sync::oneshot::channel();
        self.0.spawn(move || reply.send(job()).unwrap());
        async { result.await.unwrap() }
    }
}

/// `spawn_blocking`, limited to the same number of threads as the others, and keeping them.
pub struct Tokio(tokio::runtime::Runtime);

impl Pool for Tokio {
    const CONTENDER: Contender = Contender::Tokio;

    fn start(workers: usize) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(workers)
            .thread_keep_alive(Duration::from_secs(3600))
            .build();
        Self(runtime.unwrap())
    }

    fn post(&self, job: impl Job) -> impl Send + 'static {
        self.0.spawn_blocking(job);
    }
}

impl Offload for Tokio {
    fn offload(&self, job: impl Job<u64>) -> impl Future<Output = u64> {
        let handle = self.0.spawn_blocking(job);
        async { handle.await.unwrap() }
    }
}

pub struct Threadpool(threadpool::ThreadPool);

impl Pool for Threadpool {
    const CONTENDER: Contender = Contender::Threadpool;

    fn start(workers: usize) -> Self {
        Self(threadpool::ThreadPool::new(workers))
    }

    fn post(&self, job: impl Job) -> impl Send + 'static {
        self.0.execute(job);
    }
}

pub struct Affinitypool(affinitypool::Threadpool);

impl Pool for Affinitypool {
    const CONTENDER: Contender = Contender::Affinitypool;

    fn start(workers: usize) -> Self {
        Self(affinitypool::Threadpool::new(workers))
    }

    fn post(&self, job: impl Job) -> impl Send + 'static {
        self.0.spawn(job)
    }
}

impl Offload for Affinitypool {
    fn offload(&self, job: impl Job<u64>) -> impl Future<Output = u64> {
        self.0.spawn(job)
    }
}

/// Plain threads that take boxed closures from one crossbeam channel.
pub struct Channel(Sender<Box<dyn Job>>);

impl Channel {
    /// Holds as many tasks as all of Millpond's queues together.
    pub fn bounded(workers: usize, per_worker: usize) -> Self {
        Self::serve(workers, crossbeam_channel::bounded(workers * per_worker))
    }

    fn serve(workers: usize, (sender, receiver): Ends) -> Self {
        for _ in 0..workers {
            let jobs = receiver.clone();
            thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        }
        Self(sender)
    }
}

type Ends = (
    Sender<Box<dyn Job>>,
    crossbeam_channel::Receiver<Box<dyn Job>>,
);

impl Pool for Channel {
    const CONTENDER: Contender = Contender::Channel;

    fn start(workers: usize) -> Self {
        Self::serve(workers, crossbeam_channel::unbounded())
    }

    fn post(&self, job: impl Job) -> impl Send + 'static {
        self.0.send(Box::new(job)).unwrap();
    }
}
