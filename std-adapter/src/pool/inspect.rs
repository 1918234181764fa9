//! What an operator can read off a pool.

/// The methods of a pool type that wraps a [`Pool`](super::common::Pool) as `.0`.
macro_rules! inspection_methods {
    () => {
        /// A snapshot of how long tasks have waited and run. It is empty unless the pool was built
        /// with `collect_timings(true)`, and stays readable after shutdown.
        pub fn stats(&self) -> Stats {
            self.0.pool.stats(&self.0.pool.root).unwrap_or_default()
        }

        /// The tasks that are running on its workers, in order of worker. It is empty unless the
        /// pool was built with `collect_timings(true)`.
        ///
        /// A worker that runs one task inside another, as it does to join it, is listed with both,
        /// the outer first. A task that is run by a caller who is no worker is not listed.
        ///
        /// Nor is a worker that runs another task's fork or chunk: the task that began the job
        /// stands for all of it.
        pub fn running(&self) -> Vec<RunningTask> {
            let pool = &*self.0.pool;
            (pool.monitor.as_ref()).map_or_else(Vec::new, |monitor| monitor.running(pool))
        }

        /// Writes its metrics, and those of its named groups, in the OpenMetrics text format. With
        /// `collect_timings(true)` they include histograms of queue wait and run time.
        ///
        /// Each name starts with `prefix` and one `_`, unless `prefix` is empty. Any character of it but
        /// an ASCII letter or digit is written as `_`. If it does not start with a letter, `pool_` goes
        /// before it. Groups that share a name are added up, and their counters do not fall when one goes.
        ///
        /// It leaves out the `# EOF` line that must end a page, so that a page can hold more.
        ///
        /// ```
        /// let pool = millpond::ThreadPool::new(2);
        /// pool.submit(|| ()).join()?;
        ///
        /// let mut page = String::new();
        /// pool.write_prometheus("thumbnails", &mut page)?;
        /// page.push_str("# EOF\n");
        /// assert!(page.contains("\nthumbnails_completed_total 1\n"));
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// Those of `out`.
        #[cfg(feature = "prometheus")]
        pub fn write_prometheus(&self, prefix: &str, out: impl fmt::Write) -> fmt::Result {
            $crate::pool::prometheus::write(&self.0.pool, prefix, out)
        }

        /// Writes the tasks that `record_timeline` has kept as Chrome trace JSON, which Perfetto
        /// opens. Without that setting, the trace is empty.
        ///
        /// | In the trace | Is |
        /// |---|---|
        /// | A slice on the track `worker 2` | A run, named by its label, or else `task`. A task that it ran while waiting is nested in it |
        /// | A slice on `caller 1` | A run on a submitting thread |
        /// | `resize (waiting)` | The time from a submission to the start. Timed work has none |
        /// | A mark on `never ran` | A task that was cancelled, expired, evicted or refused |
        ///
        /// Each has the task's group, priority, outcome and wait as arguments, and a number,
        /// `task`, that ties a wait to its run. Each poll of a future is a task of its own, with
        /// the outcome `running` unless it was the last. Forks and chunks that other workers took
        /// are not shown, nor are tasks that have yet to end.
        ///
        /// The pool goes on working meanwhile, and forgets nothing. `out` need not be buffered.
        ///
        /// # Errors
        ///
        /// Those of `out`.
        #[cfg(feature = "timeline")]
        pub fn write_timeline(&self, out: impl std::io::Write) -> std::io::Result<()> {
            let pool = &self.0.pool;
            $crate::observe::write_timeline(pool.monitor.as_deref(), &pool.threads.name, out)
        }
    };
}
pub(super) use inspection_methods;
