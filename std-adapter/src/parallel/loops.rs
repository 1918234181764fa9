//! Loops over ranges and slices.

use std::ops::Range;

use super::chunks::{Items, Loop};
use super::crew::Crew;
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
    /// Calls `f` once for each index, in parallel, and blocks until all calls have ended.
    ///
    /// Workers claim the indices in chunks, which start at one and grow while the calls are quick,
    /// to a sixteenth of a worker's share at most. They shrink again near the end. Between chunks,
    /// workers [give way](crate::checkpoint) to more urgent work. A caller that is a worker takes part, so loops nest. Any other sleeps,
    /// while the loop enters the pool as one task, and runs that task itself if the pool is full or
    /// stopped. The loop has the spawner's options and group, except for affinity.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// let pool = millpond::ThreadPool::new(2);
    /// let by_last_digit = [const { AtomicUsize::new(0) }; 10];
    /// pool.parallel_for(0..1000, |n| {
    ///     by_last_digit[n * n % 10].fetch_add(1, Relaxed);
    /// })?;
    /// assert_eq!(by_last_digit[6].load(Relaxed), 200);
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope). No chunk starts after a panic. A cancelled
    /// token, a passed deadline, `clear` and `cancel_all` fail the loop if some of it has not started.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_for(
        &self,
        range: Range<usize>,
        f: impl Fn(usize) + Sync,
    ) -> Result<(), TaskError> {
        let _call = Call::enter("parallel_for");
        self.run_loop(range, |indices| call_each(indices, &f))
    }

    /// Calls `f` on each of `items`, as [`parallel_for`](Self::parallel_for) runs.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let mut rows = [[3, 1, 2], [9, 8, 7]];
    /// pool.parallel_for_each_mut(&mut rows, |row| row.sort())?;
    /// assert_eq!(rows, [[1, 2, 3], [7, 8, 9]]);
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`parallel_for`](Self::parallel_for). Items that have been changed stay so.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn parallel_for_each_mut<I: Send>(
        &self,
        items: &mut [I],
        f: impl Fn(&mut I) + Sync,
    ) -> Result<(), TaskError> {
        let _call = Call::enter("parallel_for_each_mut");
        self.run_loop(items, |items| call_each(items.iter_mut(), &f))
    }

    /// Maps `items` in parallel, as [`parallel_for`](Self::parallel_for) runs, and keeps their order.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let lines = ["mill pond", "weir gate"];
    /// let first_words = pool.parallel_map(&lines, |line| &line[..4])?;
    /// assert_eq!(first_words, ["mill", "weir"]);
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope). The values made so far are dropped.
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

    /// Maps `items` and combines the results in parallel, as [`parallel_for`](Self::parallel_for)
    /// runs.
    ///
    /// If `combine` is associative, this equals `items.iter().map(map).fold(initial, combine)`. It
    /// need not be commutative, and `initial` is used once, so it need not be neutral. Otherwise,
    /// as with floating-point sums, the result depends only on the items: they are grouped by their
    /// number alone, so it is the same on every machine.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let words = ["mill", "pond"];
    /// let shout = pool.parallel_reduce(&words, "> ".into(), |w| w.to_uppercase(), |a, b| a + &b)?;
    /// assert_eq!(shout, "> MILLPOND");
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope). The chunks' results are combined on the caller, and a panic there
    /// is returned too.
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
        Crew::run(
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
        Crew::run(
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
