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

/// Enough that uneven items even out, and that an urgent task need not wait long for a worker.
const CHUNKS_PER_WORKER: usize = 16;

/// A reduction cuts its items into about as many runs as the square root of their number, within these.
const FEWEST_RUNS: usize = 32;
const MOST_RUNS: usize = 1024;

impl<P: Platform> Spawner<P> {
    #[doc = crate::spawner::doc_of!(parallel_for)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_for(
        &self,
        range: Range<usize>,
        f: impl Fn(usize) + Sync,
    ) -> Result<(), TaskError> {
        let _call = Call::enter("parallel_for");
        self.run_loop(range, |indices| call_each(indices, &f))
    }

    #[doc = crate::spawner::doc_of!(parallel_for_each_mut)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_for_each_mut<I: Send>(
        &self,
        items: &mut [I],
        f: impl Fn(&mut I) + Sync,
    ) -> Result<(), TaskError> {
        let _call = Call::enter("parallel_for_each_mut");
        self.run_loop(items, |items| call_each(items.iter_mut(), &f))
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
            self.run_loop((whole, items), |(part, items)| {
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
        let (limits, stopped) = (Limits::new(self), Mutex::new(Ok(())));
        let run_len = items
            .len()
            .div_ceil(items.len().isqrt().clamp(FEWEST_RUNS, MOST_RUNS))
            .max(1);
        let mut partials = Vec::from_iter(items.chunks(run_len).map(|run| (run, None)));
        let pace = Pace::new(run_len);
        let reduce = |runs: &mut [(&'a [I], Option<T>)]| {
            let mut since = None;
            for (rest, partial) in runs {
                // A run is folded by one thread, from left to right, however often it stops on the way.
                loop {
                    pace.step(&self.pool, &mut since, |most| {
                        let piece = rest.take_front(most.min(rest.len()));
                        let mut values = piece.iter().map(&map);
                        *partial = partial
                            .take()
                            .or_else(|| values.next())
                            .map(|it| values.fold(it, &combine));
                        piece.len()
                    });
                    if rest.is_empty() {
                        break;
                    } else if let error @ Err(_) = limits.check() {
                        return drop(stopped.replace(error));
                    }
                    yield_point();
                }
            }
        };
        let longest = self.longest_chunk(partials.len());
        Driver::run(
            self,
            &limits,
            &Loop::new(&mut *partials, self.thread_count(), reduce),
            longest,
        )?;
        stopped.into_inner()?;
        let partials = partials.into_iter().filter_map(|(_, partial)| partial);
        catch_panic(|| partials.fold(initial, combine)).map_err(TaskError::Panicked)
    }

    fn longest_chunk(&self, items: usize) -> usize {
        items
            .div_ceil(self.thread_count() * CHUNKS_PER_WORKER)
            .max(1)
    }

    fn run_loop<I: Items>(&self, items: I, body: impl Fn(I) + Sync) -> Result<(), TaskError> {
        let longest = self.longest_chunk(items.len());
        Driver::run(
            self,
            &Limits::new(self),
            &Loop::new(items, self.thread_count(), body),
            longest,
        )
    }
}

/// As an argument, `f` is known not to change, so what it captures is loaded once and not per item.
#[inline(never)]
fn call_each<I: Iterator>(items: I, f: &impl Fn(I::Item)) {
    items.for_each(f);
}
