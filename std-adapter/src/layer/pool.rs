//! Where a layer's jobs go.

use std::sync::{Arc, Mutex};
use std::{iter, mem};

use super::detached;
use super::fixed::FixedPool;
use super::job::{self, Order};
use super::scope::Scope;
use crate::platform::checked::{self, Call};
use crate::scheduler::{inbox, numbers, yield_point};
use crate::sync::lock;
use crate::{Spawner, global};

/// A pool, with the priority and the group that jobs have there.
#[derive(Clone, Debug)]
pub struct Pool(Spawner);

impl From<&FixedPool> for Pool {
    fn from(pool: &FixedPool) -> Self {
        Self(pool.0.clone())
    }
}

impl Pool {
    /// The running task's, on any platform.
    pub fn current() -> Option<Self> {
        Spawner::of_task(|_| true).map(Self)
    }

    /// The [global spawner's](Spawner::set_global), if there is one yet.
    pub fn global() -> Option<Self> {
        global::get().map(Self)
    }

    /// The same pool, with no group and the default priority.
    #[must_use]
    pub fn root(&self) -> Self {
        Self(self.0.root())
    }

    /// Every [`thread_index`](super::thread_index) is below this. Except in a [`FixedPool`], it is one more
    /// than the pool's count, for a task that runs because it has been parked too long.
    pub fn thread_count(&self) -> usize {
        self.0.pool.number_count()
    }

    /// Whether the caller is one of its workers.
    pub fn is_callers(&self) -> bool {
        self.0.pool.is_on_worker()
    }

    /// Runs `f`, numbered, and waits for it. It is told whether it had to move to another thread.
    ///
    /// # Panics
    ///
    /// If `f` does.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn enter<T: Send>(&self, f: impl FnOnce(bool) -> T + Send) -> T {
        let _call = Call::enter("install");
        let (mut f, mut value) = (Some(f), None);
        self.enter_once(&mut |has_moved| value = f.take().map(|f| f(has_moved)));
        value.expect("it is called once")
    }

    fn enter_once(&self, run: &mut (dyn FnMut(bool) + Send)) {
        if self.0.is_callers_group() {
            numbers::numbered(|| run(false));
        } else {
            Scope::run(&self.0, |scope| scope.spawn(Order::Fifo, |_| run(true)));
        }
    }

    /// Calls `body` on this thread, and waits for the jobs that it spawns. A worker runs them meanwhile.
    ///
    /// # Panics
    ///
    /// With the first panic of `body` or of a job, once all have ended.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn scope<'scope, T>(&self, body: impl FnOnce(&Scope<'scope>) -> T) -> T {
        let _call = Call::enter("scope");
        Scope::run(&self.0, body)
    }

    /// Has a worker call `job`. A panic goes to the pool's [`on_panic`](crate::Builder::on_panic), and
    /// aborts the process if there is none. One worker's jobs may take each other's places in the
    /// pool's queues, so they should share a priority and a group.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn(&self, order: Order, job: impl FnOnce() + Send + 'static) {
        let _call = Call::enter("spawn");
        self.0.pool.home.expect_caller();
        detached::spawn(&self.0, order, job);
    }

    /// Has each thread that the pool was built with call `job`, with its index and their count, outside
    /// any group. It does so between tasks, or while it is numbered and waits for a scope or a fork. A
    /// [`CpuPool`](crate::CpuPool) cannot address a thread, so there any may make each call.
    ///
    /// A panic goes where that of [`spawn`](Self::spawn) does.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn_broadcast(&self, job: impl Fn(usize, usize) + Send + Sync + 'static) {
        let _call = Call::enter("spawn_broadcast");
        self.0.pool.home.expect_caller();
        let count = self.0.pool.built;
        let copies = iter::repeat_n(Arc::new(job), count).enumerate();
        job::broadcast(&self.0, false, copies, |spawner, (index, job)| {
            detached::wrap(spawner, move || job(index, count))
        });
    }

    /// As [`spawn_broadcast`](Self::spawn_broadcast), but waits, and gives the results by index.
    ///
    /// # Panics
    ///
    /// With the first panic of `job`, once every call has ended.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn broadcast<T: Send>(&self, job: impl Fn(usize, usize) -> T + Sync) -> Vec<T> {
        let results = Mutex::new(Vec::new());
        self.scope(|scope| {
            scope.spawn_broadcast(|_, index, count| {
                let result = job(index, count);
                lock(&results).push((index, result));
            });
        });
        let mut results = mem::take(&mut *lock(&results));
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Whether jobs or forks of its group are waiting for a worker.
    pub fn has_waiting_jobs(&self) -> bool {
        self.0.pool.has_begun_work(self.0.group.as_ref())
    }

    /// A yield point, after which the caller, if it is a worker, runs one waiting job or fork of this
    /// pool and group, or else its share of any broadcast. Returns whether there may have been any.
    pub fn help(&self) -> bool {
        checked::polls("yield");
        yield_point();
        let help = || self.0.pool.help_begun(self.0.group.as_ref()) || inbox::read();
        self.is_callers() && numbers::numbered(help)
    }
}
