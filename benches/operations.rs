//! What `blocking` and watching a pool cost: `cargo bench -p millpond-benches --bench operations`.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use millpond::{Builder, TaskOptions, ThreadPool, blocking};

const ROUNDS: usize = 21;
const BATCH: u32 = 100_000;

fn timed(f: impl FnOnce()) -> Duration {
    let start = Instant::now();
    f();
    start.elapsed()
}

fn report(name: &str, mut round: impl FnMut() -> Duration) {
    let mut times = [(); ROUNDS].map(|()| round());
    times.sort();
    let [least, .., most] = times;
    let median = times[ROUNDS / 2];
    println!("{name:<36} {median:>9.1?}  (from {least:.1?} to {most:.1?})");
}

fn blocking_with_no_work_waiting() -> Duration {
    let calls = || timed(|| (0..BATCH).for_each(|n| _ = blocking(|| black_box(n))));
    ThreadPool::new(2).submit(calls).join().unwrap() / BATCH
}

/// The pool is new, so it must start every spare.
fn overlapping_waits() -> Duration {
    let pool = ThreadPool::new(2);
    let wait = || blocking(|| thread::sleep(Duration::from_millis(100)));
    timed(|| {
        (0..200).for_each(|_| pool.post(wait).unwrap());
        pool.wait_idle().unwrap();
    })
}

/// One worker posts the tasks and then runs them, so no part of a setting's cost is hidden by another core.
fn labelled_task(builder: Builder) -> impl FnMut() -> Duration {
    let pool = builder.thread_count(1).build().unwrap();
    move || {
        let labelled = pool.with(TaskOptions::new().label("tiny"));
        let post = move |n| labelled.post(move || _ = black_box(n)).unwrap();
        let batch = timed(|| {
            pool.post(|| (0..BATCH).for_each(post)).unwrap();
            pool.wait_idle().unwrap();
        });
        batch / BATCH
    }
}

fn main() {
    report("blocking, no work waiting", blocking_with_no_work_waiting);
    report("200 waits of 100 ms on 2 workers", overlapping_waits);
    report("a reading of the clock", || {
        timed(|| (0..BATCH).for_each(|_| _ = black_box(Instant::now()))) / BATCH
    });
    let plain = ThreadPool::builder;
    for (name, builder) in [
        ("a labelled task", plain()),
        ("  with collect_timings", plain().collect_timings(true)),
        ("  with record_timeline", plain().record_timeline(10_000)),
    ] {
        report(name, labelled_task(builder));
    }
}
