//! The workloads whose instructions `.ci/instructions` counts. Each row is the cost of starting and
//! running one task.
//!
//! With no argument it lists the rows. With a row's name it runs that row, and prints how many
//! tasks the count is to be divided by. After adding a row, run `.ci/instructions --write`.

mod callgrind;
mod held;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use millpond::{Builder, CancelSource, GroupBuilder, TaskHandle, TaskOptions, ThreadPool};

use crate::held::{BATCH, BATCHES, Held, task};

const HOUR: Duration = Duration::from_secs(3600);

const ROWS: &[(&str, fn())] = &[
    ("plain", || posts(held(one_worker()))),
    ("plain-after-yield", || {
        posts(Held::new(one_worker(), yield_once))
    }),
    ("plain-beside-timer", || {
        posts(Held::new(one_worker(), set_timer))
    }),
    ("plain-2-workers", || {
        posts(held(one_worker().thread_count(2)))
    }),
    ("plain-64-workers", || {
        posts(held(one_worker().thread_count(64)))
    }),
    ("handle", || handles(|pool| pool.submit(task))),
    ("future", || {
        handles(|pool| pool.spawn_future(async { task() }))
    }),
    ("deadline-token", deadline_and_token),
    ("overload", || {
        posts(held(one_worker().max_queue_delay(HOUR).adaptive_lifo(true)))
    }),
    ("group", || dealt(4, |group| group.weight(2))),
    ("lane", || dealt(100, |group| group.max_running(1))),
    ("yield", yields),
    ("timings", || labelled(one_worker().collect_timings(true))),
    ("timeline", || {
        labelled(one_worker().record_timeline(10_000))
    }),
];

fn one_worker() -> Builder {
    ThreadPool::builder().thread_count(1)
}

fn held(builder: Builder) -> Held {
    Held::new(builder, |_| ())
}

/// A future that calls `each` whenever it is polled, and wakes itself until the last time.
fn polled(mut times: usize, each: impl Fn()) -> impl Future<Output = ()> {
    poll_fn(move |context| {
        each();
        times -= 1;
        if times == 0 {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

fn yield_once(pool: &ThreadPool) {
    pool.spawn_future(polled(2, || ())).join().unwrap();
}

fn set_timer(pool: &ThreadPool) {
    std::mem::forget(pool.post_after(HOUR, || ()).unwrap());
}

fn posts(held: Held) {
    held.count(|_| held.pool.post(task).unwrap());
}

/// The start, the run, and a join that finds its result ready.
fn handles(start: impl Fn(&ThreadPool) -> TaskHandle<()>) {
    let (held, mut handles) = (held(one_worker()), VecDeque::with_capacity(BATCH + 1));
    held.count_batches(|| {
        // The last task is still running, since it holds the worker.
        let finished = handles.len().saturating_sub(1);
        handles
            .drain(..finished)
            .for_each(|it: TaskHandle<()>| it.join().unwrap());
        handles.extend((0..BATCH).map(|_| start(held.pool)));
    });
}

fn deadline_and_token() {
    let (held, source) = (held(one_worker()), CancelSource::new());
    let options = || TaskOptions::from(source.token()).deadline_in(HOUR);
    held.count(|_| held.pool.post_with(options(), task).unwrap());
}

fn dealt(count: usize, kind: fn(GroupBuilder) -> GroupBuilder) {
    let held = held(one_worker());
    let groups = Vec::from_iter((0..count).map(|_| kind(held.pool.group()).build().unwrap()));
    held.count(|n| groups[n % count].post(task).unwrap());
}

/// A few futures take turns. Each poll counts as a task.
fn yields() {
    const FUTURES: usize = 10;
    let held = held(one_worker());
    let spawn = |_| drop(held.pool.spawn_future(polled(BATCH / FUTURES, task)));
    held.count_batches(|| (0..FUTURES).for_each(spawn));
}

fn labelled(builder: Builder) {
    let (held, options) = (held(builder), || TaskOptions::new().label("tiny"));
    held.count(|_| held.pool.post_with(options(), task).unwrap());
}

fn main() {
    let Some(wanted) = std::env::args().nth(1) else {
        return ROWS.iter().for_each(|(name, _)| println!("{name}"));
    };
    let row = ROWS.iter().find(|(name, _)| *name == wanted);
    row.expect("no such row").1();
    println!("{}", BATCH * BATCHES);
}
