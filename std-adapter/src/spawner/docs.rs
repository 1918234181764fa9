//! The documentation of the methods that a spawner and both pools have, so that it is written once.
//!
//! Each of them has `#[doc = doc_of!(its_name)]`. Links here start at `Self` or at `crate`.

/// Defines `doc_of!`, which gives the comment that stands before a name.
macro_rules! docs {
    ($($(#[doc = $line:literal])+ $method:ident,)+) => {
        macro_rules! doc_of {
            $(($method) => { concat!($($line, "\n"),+) };)+
        }
        pub(crate) use doc_of;
    };
}

docs! {
    /// A spawner whose tasks, futures, scopes and loops all have `options`, on top of any that this
    /// one has.
    ///
    /// An option that a call sets wins over the spawner's, except that tokens add up: a task is
    /// cancelled if the call's or any spawner's is. A `deadline_in` counts from each submission, so
    /// for one deadline over a whole request use `deadline_at`.
    with,

    /// Queues `f`, with no way to wait for it.
    ///
    /// Use it for work whose result nobody needs: a closure of up to 48 bytes, aligned to at most
    /// 8, is not allocated. If `f` panics, that goes to the [`on_panic`](crate::Builder::on_panic)
    /// hook. If it is dropped from the queue, only the [counters](crate::Metrics) say so.
    ///
    /// ```
    /// use millpond::{RejectReason, ThreadPool};
    ///
    /// let pool = ThreadPool::new(2);
    /// pool.post(|| println!("on a worker"))?;
    ///
    /// pool.shutdown();
    /// let refused = pool.post(|| println!("on this thread")).unwrap_err();
    /// assert_eq!(refused.reason(), RejectReason::Stopped);
    /// refused.into_inner()();
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if the queue is full or the pool is stopped. A [rejection
    /// policy](crate::RejectionPolicy) other than the default may instead make this call block, run
    /// `f`, or drop it.
    post,

    /// As [`post`](Self::post), with [options](crate::TaskOptions), or just a priority, a worker or
    /// a token.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was refused, or is already cancelled or expired.
    post_with,

    /// Queues `f` if there is a slot now, whatever the rejection policy.
    ///
    /// It never blocks, and never runs or drops a task, so it does not shed dead ones to make room
    /// either. It can take a free slot ahead of producers that are waiting for one.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was not queued.
    try_post,

    /// Queues `f` at once, and returns a [handle](crate::TaskHandle) to join, await or cancel.
    ///
    /// ```
    /// use millpond::{TaskError, ThreadPool};
    ///
    /// let pool = ThreadPool::new(2);
    /// let squares = [1, 2, 3].map(|n| pool.submit(move || n * n));
    /// assert_eq!(squares.map(|square| square.join()), [Ok(1), Ok(4), Ok(9)]);
    ///
    /// let failed = pool.submit(|| panic!("bad input")).join();
    /// assert!(matches!(failed, Err(TaskError::Panicked(_))));
    /// ```
    ///
    /// If the queue is full or the pool is stopped, the [rejection policy](crate::RejectionPolicy)
    /// decides, and may make this call block or run `f`. A refused task gives a handle that is
    /// already finished, with the reason.
    ///
    /// While a pool drains, its own running tasks can still submit. Their handles are then
    /// [`cancel_on_drop`](crate::TaskHandle::cancel_on_drop).
    submit,

    /// As [`submit`](Self::submit), with [options](crate::TaskOptions), or just a priority, a
    /// worker or a token.
    submit_with,

    /// Queues `f` if there is a slot now, as [`try_post`](Self::try_post) does, and returns a
    /// handle to its result.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was not queued.
    try_submit,

    /// As [`submit`](Self::submit), but `f` is given a [`TaskContext`](crate::TaskContext), which
    /// has the task's id and says when to stop.
    ///
    /// [`checkpoint`](crate::checkpoint) says that too, from any depth of calls, and also gives way
    /// to urgent work.
    ///
    /// ```
    /// use std::time::Duration;
    /// use millpond::{TaskOptions, ThreadPool};
    ///
    /// let pool = ThreadPool::new(2);
    /// let hasty = pool.with(TaskOptions::new().run_budget(Duration::from_millis(1)));
    /// // Searches until its budget is spent, and returns how far it got.
    /// let search = hasty.handle(|task| (0_u64..).find(|_| task.is_cancelled()));
    /// assert!(search.join()?.is_some());
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    handle,

    /// As [`handle`](Self::handle), with [options](crate::TaskOptions), or just a priority, a
    /// worker or a token.
    handle_with,

    /// Awaits a slot, whatever the rejection policy and without blocking a thread, then queues `f`
    /// and gives its handle.
    ///
    /// ```
    /// use millpond::{CpuPool, IoContext, TaskOptions};
    ///
    /// let pool = CpuPool::builder().max_queue_size(8).build()?;
    /// let answer = IoContext::new().block_on(async {
    ///     let handle = pool.submit_when_ready(TaskOptions::new(), || 6 * 7).await; // For a slot.
    ///     handle.await // For the result.
    /// });
    /// assert_eq!(answer, Ok(42));
    /// # Ok::<(), millpond::BuildError>(())
    /// ```
    ///
    /// These futures, and threads under [`Block`](crate::RejectionPolicy::Block), stand in one
    /// line: by priority where that counts, and then by arrival. A deadline counts from this call.
    /// It, a cancelled token or a stop ends the wait, with a handle that is already finished.
    ///
    /// Dropping the future drops `f`, and counts nowhere. Drop one that you no longer poll: once
    /// woken, it holds back a slot until a worker next runs out of work. It may also be the one
    /// that was woken to shed a dead task, which then stays until a worker is between tasks.
    submit_when_ready,

    /// Runs `future` on the workers, and returns a handle to its output.
    ///
    /// Between polls it holds no thread, no slot and no turn. The pool has no sockets: wakes come
    /// from [`sleep`](Self::sleep), from handles, and from any channel or lock that needs no
    /// particular runtime. Give it options through [`with`](Self::with).
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let spawner = pool.spawner();
    /// let answer = pool.spawn_future(async move {
    ///     spawner.sleep(Duration::from_millis(1)).await?;
    ///     spawner.submit(|| 6 * 7).await
    /// });
    /// assert_eq!(answer.join()?, Ok(42));
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// It is admitted and counted once, as any task is, but is never polled inline: `CallerRuns`,
    /// and `Block` on a worker, give a rejected handle. Only its first poll takes a slot, and so
    /// can be evicted, cleared, or expired by `max_queue_delay`. Every poll has its priority,
    /// affinity and group. When it is woken, it goes behind the tasks of its priority in its queue.
    /// A run budget covers the sum of its polls.
    ///
    /// Its deadline and token hold for its whole life. They, [`cancel`](crate::TaskHandle::cancel),
    /// `cancel_all` and the closing of the pool each drop it between two polls, and never during
    /// one. Of the ways to stop, only `shutdown_timeout` waits for a future that is suspended. Its
    /// wakers may be called from any thread, even after the pool has gone.
    spawn_future,

    /// Completes once `duration` has passed, from this call, on the platform's clock. It holds no
    /// worker, and can be awaited on any executor. A spawner's options do not apply to it.
    ///
    /// While the pool drains, its own futures' sleeps end only as long as something may be waiting
    /// for them, and they are dropped when it closes. Any other awaiter gets
    /// [`Cancelled`](crate::TaskError::Cancelled) then, unless its time has come.
    sleep,

    /// Runs `f` once, on the first worker to be free after `delay`. Dropping the
    /// [`Timer`](crate::Timer) leaves it scheduled.
    ///
    /// ```
    /// use std::{sync::mpsc, time::Duration};
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let (sender, receiver) = mpsc::channel();
    /// pool.post_after(Duration::from_millis(5), move || sender.send("due").unwrap())?;
    /// assert_eq!(receiver.recv()?, "due");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Timed work waits apart from the queues, so no bound or rejection policy applies. Once due,
    /// it alternates with queued tasks of any priority. Until then it holds up neither `wait_idle`
    /// nor a shutdown, which cancels it. Cancelled work counts as one submission.
    ///
    /// Of a spawner's options it takes only the label and the token. A cancelled token keeps it
    /// from running, but is no error, and its closure is dropped only when it comes due.
    ///
    /// In a group, due work enters the queue past the bound, and obeys the cap and the weight.
    /// Until it starts, `Timer::cancel`, the token, `clear` and `cancel_all` all reach it there.
    ///
    /// # Errors
    ///
    /// Hands `f` back if the pool is stopped.
    post_after,

    /// Runs `f` every `period`, starting one period from now, until it is cancelled or the pool
    /// stops.
    ///
    /// The rate is fixed, runs never overlap, and ticks that are missed are skipped. Each run
    /// counts as a submission, and one that panics does not end the series. Otherwise each is as
    /// for [`post_after`](Self::post_after).
    ///
    /// ```
    /// use std::{sync::mpsc, time::Duration};
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let (sender, ticks) = mpsc::channel();
    /// let heartbeat = pool.post_every(Duration::from_millis(2), move || sender.send(()).unwrap())?;
    /// assert_eq!(ticks.iter().take(3).count(), 3);
    /// assert!(heartbeat.cancel());
    /// # pool.shutdown();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands `f` back if `period` is zero or the pool is stopped.
    post_every,

    /// Reads the platform's clock, which is the one that
    /// [deadlines](crate::TaskOptions::deadline_at) use.
    now,

    /// A spawner for the serial lane of `key`: its tasks run one at a time, in the order in which
    /// they came, and each sees what the last one wrote.
    ///
    /// ```
    /// use std::sync::mpsc;
    ///
    /// let pool = millpond::ThreadPool::new(4);
    /// let (ledger, entries) = mpsc::channel();
    /// for entry in 0..100 {
    ///     let ledger = ledger.clone();
    ///     pool.lane("account 7").post(move || ledger.send(entry).unwrap())?;
    /// }
    /// assert!(entries.iter().take(100).eq(0..100));
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// A lane is a [group](crate::Group) with a [cap](crate::GroupBuilder::max_running) of 1 and
    /// `Fifo` order. It inherits neither `max_queue_delay` nor `adaptive_lifo`. It is made on first
    /// use, and nothing is left of it once it has neither a spawner nor work, so keys may be as
    /// many as you like. They are compared as by
    /// [`get_or_build`](crate::GroupBuilder::get_or_build), but lanes and groups never share one.
    ///
    /// Each lane of a pool has a bound of its own, so the pool's does not limit their total. If
    /// clients choose the keys, make the lanes in a group that has a bound.
    ///
    /// Called on a group, this gives a lane inside it, and on a keyed lane a sibling. A spawner's
    /// options are kept.
    lane,

    /// Calls `body`, whose tasks may borrow from the caller, and blocks until they have all ended
    /// and their captures are dropped.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let mut rows = [[3, 1, 2], [9, 8, 7]];
    /// pool.scope(|scope| {
    ///     for row in &mut rows {
    ///         scope.spawn(|| row.sort());
    ///     }
    /// })?;
    /// assert_eq!(rows, [[1, 2, 3], [7, 8, 9]]);
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// `body` runs on the caller. A worker of this pool then runs the scope's waiting tasks, and no
    /// others, so scopes nest even on one thread. Any other caller sleeps. Without [work
    /// sharing](crate::Builder::work_sharing) a worker can run only the tasks in its own queue, and
    /// nested scopes can deadlock.
    ///
    /// The tasks have a spawner's options and group. A [capped](crate::GroupBuilder::max_running)
    /// group takes them past its bound.
    ///
    /// # Errors
    ///
    /// `Ok` means that every task ran to its end. Otherwise the error is the first task's panic; or
    /// else `Cancelled`, after [`Scope::cancel`](crate::Scope::cancel); or else why the first task
    /// that did not run was cancelled, expired, evicted or rejected. One task's failure does not
    /// stop the others. Panics that are not returned go to the pool's `on_panic` hook.
    ///
    /// # Panics
    ///
    /// If `body` panics, once the tasks have ended.
    scope,

    /// Runs `a` and `b` in this pool, in parallel if a worker is free, and returns when both have
    /// ended. It is the free [`join`](crate::join()) inside [`install`](Self::install).
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let (mut odd, mut even) = ([5, 3, 1], [6, 4, 2]);
    /// pool.join(|| odd.sort(), || even.sort());
    /// assert_eq!((odd, even), ([1, 3, 5], [2, 4, 6]));
    /// ```
    ///
    /// # Panics
    ///
    /// If either half does, once both have ended. If both do, with `a`'s payload.
    join,

    /// Runs `f`, which may borrow, in this pool, and waits for it.
    ///
    /// It has a spawner's priority and group, and so has whatever it starts through
    /// [`join`](crate::join()) or [`Spawner::current`](crate::Spawner::current). A caller that is
    /// not already a worker in that group blocks, while `f` runs as one task.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let mut numbers = [3, 1, 2];
    /// pool.install(|| numbers.sort());
    /// assert_eq!(numbers, [1, 2, 3]);
    /// ```
    ///
    /// It always runs, whatever the tokens and deadlines. If the pool refuses or drops that task,
    /// `f` runs on the caller, though a [capped](crate::GroupBuilder::max_running) group still
    /// keeps to its cap. Affinity is ignored.
    ///
    /// So it blocks, and no bound sheds it. In async code, such as a request handler, await
    /// [`submit`](Self::submit) instead.
    ///
    /// When a task installs into another group, loops inside `f` no longer follow that task's token
    /// or handle. To stop them, start them on a spawner that has the token.
    ///
    /// # Panics
    ///
    /// If `f` does.
    install,

    /// Prepares to map `input`, which may be of any length, on the pool: in order, and in bounded
    /// memory.
    ///
    /// The input is drawn and the results are sunk on the calling thread, so only the items and the
    /// results need be `Send`. The [`Pipeline`](crate::Pipeline) has a spawner's options and group,
    /// except for affinity.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// let pool = millpond::ThreadPool::new(2);
    /// let mut out = Vec::new();
    /// pool.pipeline("mill pond weir".split(' '))
    ///     .run(str::to_uppercase, |word| writeln!(out, "{word}"))?;
    /// assert_eq!(out, b"MILL\nPOND\nWEIR\n");
    /// # Ok::<(), millpond::PipelineError<std::io::Error>>(())
    /// ```
    pipeline,

    /// Calls `f` once for each index, in parallel, and blocks until all calls have ended.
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
    /// Workers claim the indices in chunks, which start at one, grow while the calls are quick, and
    /// shrink again near the end. A chunk that turns slow is not split. Between chunks, workers
    /// [give way](crate::checkpoint) to more urgent work.
    ///
    /// A caller that is a worker takes part, so loops nest. Any other sleeps while the loop enters
    /// the pool as one task, and runs that task itself if the pool is full or stopped. The loop has
    /// a spawner's options and group, except for affinity.
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope). No chunk starts after a panic. A cancelled token, a passed
    /// deadline, `clear` and `cancel_all` fail the loop if some of it has not started.
    parallel_for,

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
    parallel_for_each_mut,

    /// Maps `items` in parallel, as [`parallel_for`](Self::parallel_for) runs, and keeps their
    /// order.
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
    parallel_map,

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
    parallel_reduce,
}
