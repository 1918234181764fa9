//! Loops over ranges and slices.

use std::ops::Range;

use super::chunks::{Items, Loop};
use super::driver::Driver;
use super::fill;
use super::limits::Limits;
use super::pace::Pace;
use crate::contain::catch_panic;
use crate::platform::checked::Call;
use crate::scheduler::yield_point;
use crate::sync::Mutex;
use crate::{Platform, Spawner, TaskError};

/// A reduction cuts its items into about as many runs as the square root of their number, within these.
const MIN_RUNS: usize = 32;
const MAX_RUNS: usize = 1024;

impl<P: Platform> Spawner<P> {
    #[doc = crate::spawner::doc_of!(parallel_for)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_for(
        &self,
        range: Range<usize>,
        f: impl Fn(usize) + Sync,
    ) -> Result<(), TaskError> {
        let _call = Call::enter("parallel_for");
        Limits::new(self).run_loop(range, |indices| call_each(indices, &f))
    }

    #[doc = crate::spawner::doc_of!(parallel_for_each_mut)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_for_each_mut<I: Send>(
        &self,
        items: &mut [I],
        f: impl Fn(&mut I) + Sync,
    ) -> Result<(), TaskError> {
        let _call = Call::enter("parallel_for_each_mut");
        Limits::new(self).run_loop(items, |items| call_each(items.iter_mut(), &f))
    }

    #[doc = crate::spawner::doc_of!(parallel_map)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_map<'a, I: Sync, T: Send>(
        &self,
        items: &'a [I],
        f: impl Fn(&'a I) -> T + Sync,
    ) -> Result<Vec<T>, TaskError> {
        let _call = Call::enter("parallel_map");
        fill::in_parts(items.len(), |whole| {
            let parts = Mutex::new(Vec::new());
            Limits::new(self).run_loop((whole, items), |(part, items)| {
                let part = part.fill(items.iter().map(&f));
                parts.with(|parts| parts.push(part));
            })?;
            Ok(parts.into_inner())
        })
    }

    #[doc = crate::spawner::doc_of!(parallel_reduce)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_reduce<'a, I: Sync, T: Send>(
        &self,
        items: &'a [I],
        initial: T,
        map: impl Fn(&'a I) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, TaskError> {
        let _call = Call::enter("parallel_reduce");
        let run_count = items.len().isqrt().clamp(MIN_RUNS, MAX_RUNS);
        let run_len = items.len().div_ceil(run_count).max(1);
        let mut runs = Vec::from_iter(items.chunks(run_len).map(|rest| Run { rest, value: None }));
        let (limits, pace) = (Limits::new(self), Pace::up_to(run_len));
        limits.run_loop(&mut *runs, |runs| {
            for run in runs {
                let mut since = None;
                loop {
                    pace.step(&self.pool, &mut since, |max| run.fold(max, &map, &combine));
                    if run.rest.is_empty() {
                        break;
                    } else if let Err(error) = limits.check() {
                        return limits.fail(error);
                    }
                    yield_point();
                }
            }
        })?;
        let values = runs.into_iter().filter_map(|run| run.value);
        catch_panic(|| values.fold(initial, combine)).map_err(TaskError::Panicked)
    }
}

impl<P: Platform> Limits<'_, P> {
    /// Calls `body` on each chunk of `items`, in parallel, until they run out or a limit stops it.
    fn run_loop<I: Items>(&self, items: I, body: impl Fn(I) + Sync) -> Result<(), TaskError> {
        let threads = self.spawner.thread_count();
        let pace = Pace::for_loop(items.len(), threads);
        Driver::run(self, &Loop::new(items, threads, body), pace);
        self.take_failure().map_or(Ok(()), Err)
    }
}

/// Consecutive items of a reduction. One thread folds them, from left to right, however often it stops
/// on the way.
struct Run<'a, I, T> {
    rest: &'a [I],
    value: Option<T>,
}

impl<'a, I: Sync, T> Run<'a, I, T> {
    /// Folds in up to `max` more items, and returns how many there were.
    fn fold(
        &mut self,
        max: usize,
        map: &impl Fn(&'a I) -> T,
        combine: &impl Fn(T, T) -> T,
    ) -> usize {
        let items = self.rest.take_front(max.min(self.rest.len()));
        let mut values = items.iter().map(map);
        let first = self.value.take().or_else(|| values.next());
        self.value = first.map(|first| values.fold(first, combine));
        items.len()
    }
}

/// As an argument, `f` is known not to change, so what it captures is loaded once and not per item.
#[inline(never)]
fn call_each<I: Iterator>(items: I, f: &impl Fn(I::Item)) {
    items.for_each(f);
}
