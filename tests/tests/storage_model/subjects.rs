//! The four real queues, behind one interface.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millpond::{
    QueuePolicy, RejectionPolicy, TaskHandle, TaskId, TaskOptions, TaskStatus, ThreadPool,
};
use millpond_core::{Config, Handle, Scheduler, SpinLock};
use millpond_tests::{PATIENCE, Probe, assert_balanced, eventually, pinned, worker};

use crate::model::Arrival;

/// The size of the fixed storages.
pub const CAPACITY: usize = 150;
const LIFETIME: Duration = Duration::from_secs(3_600);

pub trait Subject: Sized {
    const CAPACITY: usize;
    const IS_POOL: bool;

    fn new(policy: QueuePolicy) -> Self;
    /// Returns whether the task was accepted.
    fn push(&mut self, label: u64, arrival: Arrival) -> bool;
    /// Called only when there is a task to take.
    fn pop(&mut self) -> u64;
    fn clear(&mut self) -> usize;
    fn set_bound(&mut self, bound: usize);
    /// The length, and whether that is full.
    fn fill(&self) -> (usize, bool);

    fn age(&mut self) {}

    fn finish(self) {}

    fn cancel(&mut self, _label: u64) {
        unreachable!("only a pool cancels");
    }

    fn expect_status(&self, _label: u64, _status: TaskStatus) {
        unreachable!("only a pool ends tasks");
    }
}

pub type HostedQueue = millpond::TaskQueue;
pub type FixedQueue = millpond_core::TaskQueue<SpinLock, CAPACITY>;

/// The hosted and the fixed types have the same methods, but share no trait.
macro_rules! queue_subject {
    ($Queue:ty, $Task:ty, $capacity:expr) => {
        impl Subject for $Queue {
            const CAPACITY: usize = $capacity;
            const IS_POOL: bool = false;

            fn new(policy: QueuePolicy) -> Self {
                Self::with_policy(0, policy)
            }

            fn push(&mut self, label: u64, arrival: Arrival) -> bool {
                let task = <$Task>::new(TaskId::new(label).unwrap(), || {});
                Self::push(self, task.with_priority(arrival.priority)).is_ok()
            }

            fn pop(&mut self) -> u64 {
                let (next, task) = (self.peek().unwrap(), Self::pop(self).unwrap());
                assert_eq!((next.id, next.priority), (task.id(), task.priority()));
                task.id().get()
            }

            fn clear(&mut self) -> usize {
                Self::clear(self)
            }

            fn set_bound(&mut self, bound: usize) {
                self.set_max_size(bound);
            }

            fn fill(&self) -> (usize, bool) {
                (self.len(), self.is_full())
            }
        }
    };
}

queue_subject!(HostedQueue, millpond::Task, usize::MAX);
queue_subject!(FixedQueue, millpond_core::Task, CAPACITY);

/// A pool of one worker, which is always inside a task: each reports its label and then waits.
pub struct Stepped<P, H> {
    /// Dropped before the pool, so that a failing test frees the worker.
    proceed: Sender<()>,
    pool: P,
    probe: Probe,
    handles: HashMap<u64, H>,
    turnstile: Arc<Turnstile>,
    started: Receiver<u64>,
}

struct Turnstile {
    started: Sender<u64>,
    proceed: Mutex<Receiver<()>>,
}

pub type HostedPool = Stepped<ThreadPool<Probe>, TaskHandle<(), Probe>>;
pub type FixedPool = Stepped<&'static Scheduler<Probe, 1, CAPACITY>, Handle<Probe, ()>>;

impl HostedPool {
    fn start(policy: QueuePolicy, probe: Probe) -> ThreadPool<Probe> {
        let builder = ThreadPool::builder().thread_count(1).queue_policy(policy);
        let builder = builder.rejection_policy(RejectionPolicy::EvictLowest);
        builder.build_on(probe).unwrap()
    }

    fn submit(&self, options: TaskOptions, label: u64) -> TaskHandle<(), Probe> {
        self.pool.submit_with(options, self.task(label))
    }
}

impl FixedPool {
    fn start(policy: QueuePolicy, probe: Probe) -> &'static Scheduler<Probe, 1, CAPACITY> {
        let config = Config::new().queue_policy(policy);
        let config = config.rejection_policy(RejectionPolicy::EvictLowest);
        let pool: &Scheduler<_, 1, CAPACITY> = Box::leak(Box::new(Scheduler::new(probe, config)));
        pool.start().unwrap();
        pool
    }

    fn submit(&self, options: TaskOptions, label: u64) -> Handle<Probe, ()> {
        let slot = Box::leak(Box::default());
        self.pool
            .submit_with(options, slot, self.task(label))
            .unwrap()
    }
}

impl<P, H> Stepped<P, H> {
    fn task(&self, label: u64) -> impl FnOnce() + use<P, H> {
        let turnstile = Arc::clone(&self.turnstile);
        move || {
            // Both fail, and so let the task through, once the test is over.
            let _ = turnstile.started.send(label);
            let _ = turnstile.proceed.lock().unwrap().recv();
        }
    }
}

macro_rules! pool_subject {
    ($Pool:ty, $capacity:expr) => {
        impl Subject for $Pool {
            const CAPACITY: usize = $capacity;
            const IS_POOL: bool = true;

            fn new(policy: QueuePolicy) -> Self {
                let (probe, (report, started), (proceed, wait)) =
                    (Probe::new(), channel(), channel());
                let subject = Self {
                    pool: Self::start(policy, probe.clone()),
                    probe,
                    handles: HashMap::new(),
                    turnstile: Arc::new(Turnstile {
                        started: report,
                        proceed: Mutex::new(wait),
                    }),
                    started,
                    proceed,
                };
                subject.pool.post(subject.task(0)).unwrap();
                subject.started.recv_timeout(PATIENCE).unwrap();
                subject
            }

            fn push(&mut self, label: u64, arrival: Arrival) -> bool {
                let mut options = if arrival.pinned {
                    pinned(1)
                } else {
                    TaskOptions::new()
                };
                if arrival.mortal {
                    options = options.deadline_in(LIFETIME);
                }
                let handle = self.submit(options.priority(arrival.priority), label);
                let accepted = handle.status() == TaskStatus::Queued;
                self.handles.insert(label, handle);
                accepted
            }

            fn pop(&mut self) -> u64 {
                self.proceed.send(()).unwrap();
                self.started.recv_timeout(PATIENCE).unwrap()
            }

            fn clear(&mut self) -> usize {
                self.pool.clear()
            }

            fn set_bound(&mut self, bound: usize) {
                self.pool
                    .worker(worker(1))
                    .unwrap()
                    .set_max_queue_size(bound);
            }

            fn fill(&self) -> (usize, bool) {
                let worker = self.pool.worker(worker(1)).unwrap();
                (worker.len(), worker.is_full())
            }

            fn age(&mut self) {
                self.probe.advance(LIFETIME);
                // A second thread keeps a hosted pool's time. Between two parks, it reads the clock.
                let parks = self.probe.parks();
                eventually("the timer's thread has seen the time", || {
                    self.probe.wake_everyone();
                    self.probe.spawns() == 1 || self.probe.parks() >= parks + 2
                });
            }

            fn cancel(&mut self, label: u64) {
                assert!(self.handles[&label].cancel());
            }

            fn expect_status(&self, label: u64, status: TaskStatus) {
                assert_eq!(self.handles[&label].status(), status, "task {label}");
            }

            fn finish(self) {
                drop(self.proceed);
                self.pool.shutdown();
                assert_balanced(&self.pool.metrics());
                assert!(self.handles.values().all(|handle| handle.is_finished()));
                assert_eq!(Arc::strong_count(&self.turnstile), 1, "a closure leaked");
            }
        }
    };
}

pool_subject!(HostedPool, usize::MAX);
pool_subject!(FixedPool, CAPACITY);
