//! Loops, cut into chunks that run as the tasks of one scope.

mod fill;

use std::ops::Range;

use crate::{Platform, Spawner, TaskError};

/// Enough that uneven items even out, and that an urgent task need not wait long for a worker.
const CHUNKS_PER_WORKER: usize = 16;

impl<P: Platform> Spawner<P> {
    /// Calls `f` once for each index, in parallel, and blocks until all calls have ended.
    ///
    /// The range is cut into at most 16 chunks a worker, each a task of one [`scope`](Self::scope).
    /// So a chunk that finds the pool full or stopped runs on the caller, and loops nest, unless
    /// [work sharing](crate::Builder::work_sharing) is off: they can then deadlock. Chunks have the
    /// spawner's options, except for affinity.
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
    /// As [`scope`](Self::scope). A panic ends its own chunk; the others still run.
    pub fn parallel_for(
        &self,
        range: Range<usize>,
        f: impl Fn(usize) + Sync,
    ) -> Result<(), TaskError> {
        let (len, end) = (self.chunk_len(range.len()), range.end);
        let chunks = range.step_by(len).map(|at| at..at + len.min(end - at));
        self.run_chunks(chunks, |chunk| call_each(chunk, &f))?;
        Ok(())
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
    pub fn parallel_map<'a, I: Sync, T: Send>(
        &self,
        items: &'a [I],
        f: impl Fn(&'a I) -> T + Sync,
    ) -> Result<Vec<T>, TaskError> {
        let len = self.chunk_len(items.len());
        fill::in_parts(items.len(), len, |parts| {
            self.run_chunks(parts.zip(items.chunks(len)), |(part, items)| {
                part.fill(items.iter().map(&f))
            })
        })
    }

    /// Maps `items` and combines the results in parallel, as [`parallel_for`](Self::parallel_for)
    /// runs.
    ///
    /// If `combine` is associative, this equals `items.iter().map(map).fold(initial, combine)`. It
    /// need not be commutative, and `initial` is used once, so it need not be neutral. Otherwise,
    /// as with floating-point sums, the result depends on the number of workers, but not on timing.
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
    pub fn parallel_reduce<'a, I: Sync, T: Send>(
        &self,
        items: &'a [I],
        initial: T,
        map: impl Fn(&'a I) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, TaskError> {
        let chunks = items.chunks(self.chunk_len(items.len()));
        let partials = self.run_chunks(chunks, |chunk| chunk.iter().map(&map).reduce(&combine))?;
        let fold = || partials.into_iter().flatten().fold(initial, combine);
        let platform = self.engine.platform();
        platform.catch_panic(fold).map_err(TaskError::Panicked)
    }

    fn chunk_len(&self, items: usize) -> usize {
        let chunks = self.engine.worker_count() * CHUNKS_PER_WORKER;
        items.div_ceil(chunks).max(1)
    }

    /// Runs `f` on each chunk as a task, and gives the results in order.
    fn run_chunks<C: Send, R: Send>(
        &self,
        chunks: impl ExactSizeIterator<Item = C>,
        f: impl Fn(C) -> R + Sync,
    ) -> Result<Vec<R>, TaskError> {
        let mut results: Vec<Option<R>> = (0..chunks.len()).map(|_| None).collect();
        self.without_affinity().scope(|scope| {
            for (chunk, result) in chunks.zip(&mut results) {
                scope.spawn(|| *result = Some(f(chunk)));
            }
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}

/// As an argument, `f` is known not to change, so what it captures is loaded once and not per index.
#[inline(never)]
fn call_each(indices: Range<usize>, f: &impl Fn(usize)) {
    indices.for_each(f);
}
