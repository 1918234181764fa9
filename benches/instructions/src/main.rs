//! The workloads whose instructions `.ci/instructions` counts.
//!
//! With no argument it lists the rows. With a row's name it runs that row, and prints how many
//! tasks the count is to be divided by. A new row needs a line in `ROWS` and one in `ceilings.txt`.

mod callgrind;
mod held;

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use millpond::{CancelSource, Group, GroupBuilder, Priority, TaskOptions, ThreadPool};

use crate::callgrind::counted;
use crate::held::{FIRST, Held, TASKS, task};

const MANY: usize = 512;
const HOUR: Duration = Duration::from_secs(3600);

const ROWS: &[(&str, fn())] = &[
    ("post-1", || post(Held::new(1))),
    ("run-1", || run(Held::new(1))),
    ("post-2", || post(Held::new(2))),
    ("run-2", || run(Held::new(2))),
    ("submit-join", submit_and_join),
    ("post-deadline-token", post_with_limits),
    ("run-deadline-token", run_with_limits),
    ("run-far-timer", run_beside_a_timer),
    ("run-far-deadline", run_beside_a_deadline),
    ("post-512", || post(Held::new(MANY))),
    ("post-512-two-pools", post_to_two_pools),
    ("run-512", || run(Held::new(MANY))),
    ("run-512-after-high", || run(Held::after(MANY, run_high))),
    ("run-512-pinned", || run_pinned(Held::new(MANY))),
    ("run-512-pinned-after-high", || {
        run_pinned(Held::after(MANY, run_high))
    }),
    ("post-4-weighted", || post_round(4, weighted)),
    ("run-4-weighted", || run_round(4, weighted)),
    ("post-1000-lanes", || post_round(1000, serial)),
    ("run-1000-lanes", || run_round(1000, serial)),
    ("yield", run_yields),
    ("post-timed", || post_labelled(timed())),
    ("run-timed", || run_labelled(timed())),
    ("run-timeline", || run_labelled(recorded())),
];

fn post(held: Held) {
    counted(|| held.fill());
}

fn run(held: Held) {
    held.fill();
    held.count_run();
}

fn run_pinned(held: Held) {
    held.fill_with(|| FIRST.into());
    held.count_run();
}

fn run_high(pool: &ThreadPool) {
    pool.post_with(Priority::High, || ()).unwrap();
}

/// The submit, the run, and a join that finds its result ready.
fn submit_and_join() {
    let held = Held::new(1);
    let mut handles = Vec::with_capacity(TASKS);
    counted(|| handles.extend((0..TASKS).map(|_| held.pool.submit(task))));
    held.count_run();
    held.pool.wait_idle().unwrap();
    counted(|| handles.drain(..).for_each(|handle| handle.join().unwrap()));
}

fn limits(source: &CancelSource) -> TaskOptions {
    TaskOptions::from(source.token()).deadline_in(HOUR)
}

fn post_with_limits() {
    let (held, source) = (Held::new(1), CancelSource::new());
    counted(|| held.fill_with(|| limits(&source)));
}

fn run_with_limits() {
    let (held, source) = (Held::new(1), CancelSource::new());
    held.fill_with(|| limits(&source));
    held.count_run();
}

fn run_beside_a_timer() {
    let held = Held::new(1);
    held.start_alarm_thread();
    let _timer = held.pool.post_after(HOUR, || ()).unwrap();
    run(held);
}

fn run_beside_a_deadline() {
    let held = Held::new(1);
    held.start_alarm_thread();
    let options = TaskOptions::from(Priority::Low).deadline_in(HOUR);
    held.pool.post_with(options, || ()).unwrap();
    run(held);
}

fn post_to_two_pools() {
    let pools = [Held::new(MANY), Held::new(MANY)];
    counted(|| (0..TASKS).for_each(|i| pools[i % 2].pool.post(task).unwrap()));
}

/// A hundred futures take turns. Each poll counts as a task.
fn run_yields() {
    const FUTURES: usize = 100;
    let held = Held::new(1);
    for _ in 0..FUTURES {
        let mut polls = 0;
        held.pool.spawn_future(poll_fn(move |context| {
            task();
            polls += 1;
            if polls == TASKS / FUTURES {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        }));
    }
    held.count_run();
}

fn timed() -> Held {
    Held::built(ThreadPool::builder().collect_timings(true))
}

fn recorded() -> Held {
    Held::built(ThreadPool::builder().record_timeline(10_000))
}

fn post_labelled(held: Held) {
    counted(|| held.fill_with(|| TaskOptions::new().label("tiny")));
}

fn run_labelled(held: Held) {
    held.fill_with(|| TaskOptions::new().label("tiny"));
    held.count_run();
}

fn weighted(group: GroupBuilder) -> GroupBuilder {
    group.weight(2)
}

fn serial(group: GroupBuilder) -> GroupBuilder {
    group.max_running(1)
}

fn groups(held: &Held, count: usize, kind: fn(GroupBuilder) -> GroupBuilder) -> Vec<Group> {
    (0..count)
        .map(|_| kind(held.pool.group()).build().unwrap())
        .collect()
}

fn deal(groups: &[Group]) {
    groups
        .iter()
        .cycle()
        .take(TASKS)
        .for_each(|group| group.post(task).unwrap());
}

fn post_round(count: usize, kind: fn(GroupBuilder) -> GroupBuilder) {
    let held = Held::new(1);
    let groups = groups(&held, count, kind);
    counted(|| deal(&groups));
}

fn run_round(count: usize, kind: fn(GroupBuilder) -> GroupBuilder) {
    let held = Held::new(1);
    deal(&groups(&held, count, kind));
    held.count_run();
}

fn main() {
    let Some(wanted) = std::env::args().nth(1) else {
        return ROWS.iter().for_each(|(name, _)| println!("{name}"));
    };
    let row = ROWS.iter().find(|(name, _)| *name == wanted);
    row.expect("no such row").1();
    println!("{TASKS}");
}
