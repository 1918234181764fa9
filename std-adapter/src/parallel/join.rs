//! Two halves, of which another worker may take the second.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{mem, thread};

use crate::contain::{call_through, contain_panic};
use crate::fork::{self, Role, WorkOnce};
use crate::platform::checked::{Call, Forker};
use crate::scheduler::{context, yield_point};
use crate::{Platform, Spawner};

/// Runs `a` and `b`, in parallel if a worker is free, and returns when both have ended.
///
/// In a task, `a` runs on this thread while `b` is offered to that task's pool, with its priority
/// and group. That takes a few nanoseconds and allocates nothing, so recursion may fork at every
/// level. Outside any pool both run on this thread: enter one with [`Spawner::join`].
///
/// While it waits for a `b` that another worker has taken, this thread runs nothing but `b`'s own
/// forks, so it is safe to call with a lock held. Tokens and deadlines do not affect it.
///
/// Each fork is a [yield point](crate::checkpoint), but there is none between the two halves. So an
/// urgent task may wait for up to two leaves of a tree of joins.
///
/// ```
/// fn sum(numbers: &[u64]) -> u64 {
///     if numbers.len() <= 1024 {
///         return numbers.iter().sum();
///     }
///     let (left, right) = numbers.split_at(numbers.len() / 2);
///     let (left, right) = millpond::join(|| sum(left), || sum(right));
///     left + right
/// }
///
/// let pool = millpond::ThreadPool::new(2);
/// let total = pool.submit(|| sum(&Vec::from_iter(0..100_000))).join()?;
/// assert_eq!(total, 4_999_950_000);
/// # Ok::<(), millpond::TaskError>(())
/// ```
///
/// The halves cannot share a mutable borrow:
///
/// ```compile_fail,E0499
/// let mut count = 0;
/// millpond::join(|| count += 1, || count += 1);
/// ```
///
/// # Panics
///
/// If either half does, once both have ended. If both do, with `a`'s payload.
#[inline]
#[cfg_attr(feature = "mock", track_caller)]
pub fn join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    let _call = Call::enter("join");
    if !fork::is_forking() {
        return first_join(a, b);
    }
    fork_and_join(a, b)
}

#[inline(always)]
fn fork_and_join<A, B: Send>(a: impl FnOnce() -> A, b: impl FnOnce() -> B + Send) -> (A, B) {
    yield_point();
    let b = Half::Offered(b, Forker::here());
    let (b, a) = fork::offer_once(b, || catch_unwind(AssertUnwindSafe(a)));
    finish(a, || b.finish())
}

/// The outermost join of a task.
#[inline(never)]
fn first_join<A, B: Send>(a: impl FnOnce() -> A, b: impl FnOnce() -> B + Send) -> (A, B) {
    context::with(|context| match context.frame {
        Some(frame) => call_through(
            |run| fork::forking(frame.origin, Role::Task, run),
            || fork_and_join(a, b),
        ),
        None => finish(catch_unwind(AssertUnwindSafe(a)), b),
    })
}

#[inline(always)]
fn finish<A, B>(a: thread::Result<A>, b: impl FnOnce() -> B) -> (A, B) {
    match a {
        Ok(a) => (a, b()),
        Err(payload) => {
            contain_panic(|| drop(b()));
            resume_unwind(payload)
        }
    }
}

fn resume<T>(result: thread::Result<T>) -> T {
    result.unwrap_or_else(|payload| resume_unwind(payload))
}

/// The second half of a join.
enum Half<F, T> {
    Offered(F, Forker),
    Stolen,
    Ended(thread::Result<T>),
}

impl<F: FnOnce() -> T + Send, T: Send> WorkOnce for Half<F, T> {
    fn run(&mut self) {
        if let Self::Offered(f, forker) = mem::replace(self, Self::Stolen) {
            *self = Self::Ended(forker.run_fork(|| catch_unwind(AssertUnwindSafe(f))));
        }
    }
}

impl<F: FnOnce() -> T, T> Half<F, T> {
    #[inline(always)]
    fn finish(self) -> T {
        match self {
            Self::Offered(f, _) => f(),
            Self::Ended(result) => resume(result),
            Self::Stolen => unreachable!("a stolen half is run to its end"),
        }
    }
}

impl<P: Platform> Spawner<P> {
    #[doc = crate::spawner::doc_of!(join)]
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn join<A: Send, B: Send>(
        &self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let _call = Call::enter("join");
        if fork::is_forking() && self.is_callers_own() {
            return fork_and_join(a, b);
        }
        self.install(|| join(a, b))
    }

    #[doc = crate::spawner::doc_of!(install)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn install<T: Send>(&self, f: impl FnOnce() -> T + Send) -> T {
        let _call = Call::enter("install");
        let (mut f, mut result) = (Some(f), None);
        self.enter(&mut || result = f.take().map(|f| catch_unwind(AssertUnwindSafe(f))));
        resume(result.expect("it is called once"))
    }

    /// Calls `run` once, as this spawner's task if it can.
    fn enter(&self, run: &mut (dyn FnMut() + Send)) {
        if self.is_callers_group() {
            return self.forking(run);
        }
        let (unlimited, mut has_run) = (self.without_limits(), false);
        while !has_run {
            let task = || {
                has_run = true;
                self.forking(run);
            };
            _ = unlimited.scope(|scope| scope.spawn(task));
            if !has_run && !self.node().is_capped() {
                return run();
            }
        }
    }
}
