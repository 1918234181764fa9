//! The settings and calls that the other benchmarks leave out:
//! `cargo bench -p millpond-benches --bench pool`.

use std::hint::black_box;
use std::time::Instant;

use criterion::{Criterion, Throughput};
use millpond::{Builder, Priority, Task, TaskId, TaskQueue, ThreadPool, WorkerId};

const BATCH: u64 = 10_000;
const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::High, Priority::Normal];

/// Times `BATCH` calls of `post`, until the last task has run.
fn posts(criterion: &mut Criterion, name: &str, builder: Builder, post: impl Fn(&ThreadPool, u64)) {
    let pool = builder.build().unwrap();
    let mut group = criterion.benchmark_group("post");
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function(name, |bencher| {
        bencher.iter(|| {
            (0..BATCH).for_each(|n| post(&pool, n));
            pool.wait_idle().unwrap();
        });
    });
    let metrics = pool.metrics();
    assert_eq!(metrics.completed, metrics.submitted);
}

fn holding<T: Send + 'static>(captured: T) -> impl FnOnce() + Send + 'static {
    move || drop(black_box(captured))
}

fn post(criterion: &mut Criterion) {
    let default = ThreadPool::builder;
    let small = |pool: &ThreadPool, n| pool.post(holding(n)).unwrap();
    posts(criterion, "plain", default(), small);
    posts(criterion, "pinned", default(), |pool, n| {
        let worker = WorkerId::from_index(n as usize);
        pool.post_with(worker, holding(n)).unwrap();
    });
    posts(criterion, "timed", default().collect_timings(true), small);
}

fn blocking(criterion: &mut Criterion) {
    let pool = ThreadPool::new(2);
    criterion.bench_function("blocking, with no work waiting", |bencher| {
        bencher.iter_custom(|calls| {
            pool.install(|| {
                let start = Instant::now();
                (0..calls).for_each(|n| _ = millpond::blocking(|| black_box(n)));
                start.elapsed()
            })
        });
    });
}

fn task_queue(criterion: &mut Criterion) {
    let queue = TaskQueue::new(0);
    let mut group = criterion.benchmark_group("task queue");
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("fill and drain", |bencher| {
        bencher.iter(|| {
            for n in 1..=BATCH {
                let task = Task::new(TaskId::new(n).unwrap(), holding(n));
                let priority = PRIORITIES[n as usize % PRIORITIES.len()];
                queue.push(task.with_priority(priority)).unwrap();
            }
            while let Some(task) = queue.pop() {
                black_box(task);
            }
        });
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    post(&mut criterion);
    blocking(&mut criterion);
    task_queue(&mut criterion);
    criterion.final_summary();
}
