//! A pool from rayon's builder.

use std::{fmt, thread};

use millpond::layer::{FixedPool, Order, Pool};

use crate::broadcast::BroadcastContext;
use crate::builder::ThreadPoolBuilder;
use crate::current::{self, Yield};
use crate::error::ThreadPoolBuildError;
use crate::join::join;
use crate::scope::{Scope, ScopeFifo};
use crate::thread::{ThreadBuilder, ThreadSpawn, spawn_order};

/// A Millpond pool with fixed threads and no spares. Each method does in this pool what the function of
/// the same name does in the current one.
///
/// Dropping it does not block. Its threads end once they have run every job.
pub struct ThreadPool {
    pool: Pool,
    _threads: FixedPool,
}

impl<S: ThreadSpawn> ThreadPoolBuilder<S> {
    /// Starts the pool.
    ///
    /// # Errors
    ///
    /// If a thread cannot be started, or [`use_current_thread`](Self::use_current_thread) was asked for.
    pub fn build(self) -> Result<ThreadPool, ThreadPoolBuildError> {
        self.start().map(|fixed| ThreadPool {
            pool: Pool::from(&fixed),
            _threads: fixed,
        })
    }
}

impl ThreadPoolBuilder {
    /// Calls `with_pool` with a pool whose threads may borrow, and waits for them to end. Each calls
    /// `wrapper`, which must call [`ThreadBuilder::run`].
    ///
    /// # Errors
    ///
    /// As [`build`](Self::build) does.
    pub fn build_scoped<W, F, R>(self, wrapper: W, with_pool: F) -> Result<R, ThreadPoolBuildError>
    where
        W: Fn(ThreadBuilder) + Sync,
        F: FnOnce(&ThreadPool) -> R,
    {
        thread::scope(|threads| {
            let start = |worker: ThreadBuilder| {
                let mut builder = thread::Builder::new();
                if let Some(name) = worker.name() {
                    builder = builder.name(name.to_owned());
                }
                if let Some(bytes) = worker.stack_size() {
                    builder = builder.stack_size(bytes);
                }
                builder.spawn_scoped(threads, || wrapper(worker)).map(drop)
            };
            self.spawn_handler(start)
                .build()
                .map(|pool| with_pool(&pool))
        })
    }
}

impl ThreadPool {
    /// Runs `op` in this pool, and waits for it. So do the calls of rayon's that it makes.
    ///
    /// A thread of another `ThreadPool` runs its own pool's jobs meanwhile.
    ///
    /// # Panics
    ///
    /// If `op` does.
    pub fn install<OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce() -> R + Send,
        R: Send,
    {
        self.pool.enter(|_| op())
    }

    /// As [`join`].
    pub fn join<A, B, RA, RB>(&self, oper_a: A, oper_b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.install(|| join(oper_a, oper_b))
    }

    /// As [`scope`](crate::scope()).
    pub fn scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| Scope::open(&self.pool, op))
    }

    /// As [`in_place_scope`](crate::in_place_scope).
    pub fn in_place_scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R,
    {
        Scope::open(&self.pool, op)
    }

    /// As [`scope_fifo`](crate::scope_fifo()).
    pub fn scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| ScopeFifo::open(&self.pool, op))
    }

    /// As [`in_place_scope_fifo`](crate::in_place_scope_fifo).
    pub fn in_place_scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R,
    {
        ScopeFifo::open(&self.pool, op)
    }

    /// As [`spawn`](crate::spawn()).
    pub fn spawn<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        self.pool.spawn(spawn_order(), op);
    }

    /// As [`spawn_fifo`](crate::spawn_fifo()).
    pub fn spawn_fifo<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        self.pool.spawn(Order::Fifo, op);
    }

    /// As [`broadcast`](crate::broadcast()).
    pub fn broadcast<OP, R>(&self, op: OP) -> Vec<R>
    where
        OP: Fn(BroadcastContext<'_>) -> R + Sync,
        R: Send,
    {
        (self.pool).broadcast(|index, count| op(BroadcastContext::new(index, count)))
    }

    /// As [`spawn_broadcast`](crate::spawn_broadcast).
    pub fn spawn_broadcast<OP>(&self, op: OP)
    where
        OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
    {
        (self.pool).spawn_broadcast(move |index, count| op(BroadcastContext::new(index, count)));
    }

    /// The number of its threads.
    pub fn current_num_threads(&self) -> usize {
        self.pool.thread_count()
    }

    /// As [`current_thread_index`](crate::current_thread_index), or `None` if the caller is not one of its threads.
    pub fn current_thread_index(&self) -> Option<usize> {
        self.pool.is_callers().then(current::current_thread_index)?
    }

    /// As [`current_thread_has_pending_tasks`](crate::current_thread_has_pending_tasks), or `None` if the caller is not one of its threads.
    pub fn current_thread_has_pending_tasks(&self) -> Option<bool> {
        self.pool
            .is_callers()
            .then(current::current_thread_has_pending_tasks)?
    }

    /// As [`yield_now`](crate::yield_now), or `None` if the caller is not one of its threads.
    pub fn yield_now(&self) -> Option<Yield> {
        self.pool.is_callers().then(current::yield_now)?
    }

    /// As [`yield_local`](crate::yield_local), or `None` if the caller is not one of its threads.
    pub fn yield_local(&self) -> Option<Yield> {
        self.pool.is_callers().then(current::yield_local)?
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ThreadPool")
            .field("num_threads", &self.current_num_threads()))
        .finish_non_exhaustive()
    }
}
