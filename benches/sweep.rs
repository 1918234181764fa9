//! Every way of starting work, on both pools and in a group, with small and large closures and results:
//! `cargo bench -p millpond-benches --bench sweep -- [WAY]...`.
//!
//! The sizes are ten times those of the peer comparison, to show any cost that grows with them.

#[path = "peers/figures.rs"]
mod figures;
#[path = "peers/tally.rs"]
mod tally;

use std::convert::Infallible;
use std::hint::black_box;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use futures_lite::future::block_on;
use millpond::{CpuPool, Priority, Spawner, TaskHandle, TaskOptions, TaskSet, ThreadPool};

use crate::figures::{cell, quantile};

const POSTS: u64 = 1_000_000;
const SCOPED: u64 = 100_000;
const HANDLES: u64 = 10_000;
/// In words. It is too large to be stored in a queue's slot.
const LARGE: usize = 16;

/// Times every way of starting work, and prints a Markdown table.
#[derive(Parser)]
#[command(name = "sweep")]
struct Args {
    /// Runs only the ways whose name contains one of these.
    ways: Vec<String>,
    /// How many times each figure is measured.
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

/// A name, a number of tasks, and how to start the tasks that have these numbers.
type Way = (&'static str, u64, fn(&Spawner, Range<u64>));

/// A task that captures `IN` words and returns `OUT`.
fn task<const IN: usize, const OUT: usize>(n: u64) -> impl Fn() -> [u64; OUT] + Send + 'static {
    let input = [n; IN];
    move || {
        let n = black_box(input)[0];
        tally::record(n);
        [n; OUT]
    }
}

fn post<const IN: usize>(n: u64) -> impl Fn() + Send + 'static {
    let task = task::<IN, 1>(n);
    move || _ = task()
}

fn join_all<T>(handles: impl Iterator<Item = TaskHandle<T>>) {
    for handle in Vec::from_iter(handles) {
        black_box(handle.join().unwrap());
    }
}

fn fork<const IN: usize, const OUT: usize>(on: &Spawner, ns: Range<u64>) -> [u64; OUT] {
    if ns.end - ns.start == 1 {
        return task::<IN, OUT>(ns.start)();
    }
    let half = |ns| {
        let input = [0_u64; IN];
        move || {
            black_box(input);
            fork::<IN, OUT>(on, ns)
        }
    };
    let middle = ns.start.midpoint(ns.end);
    black_box(on.join(half(ns.start..middle), half(middle..ns.end))).0
}

fn limits() -> TaskOptions {
    TaskOptions::from(Priority::High).deadline_in(Duration::from_secs(60))
}

/// The ways that give no result come first, and only if `OUT` is 1.
#[rustfmt::skip]
fn ways<const IN: usize, const OUT: usize>() -> Vec<Way> {
    let without_result: [Way; 9] = [
        ("post", POSTS, |on, ns| ns.for_each(|n| on.post(post::<IN>(n)).unwrap())),
        ("post_with", POSTS, |on, ns| ns.for_each(|n| on.post_with(limits(), post::<IN>(n)).unwrap())),
        ("try_post", POSTS, |on, ns| ns.for_each(|n| on.try_post(Priority::Normal, post::<IN>(n)).unwrap())),
        ("lane(key).post", POSTS, |on, ns| ns.for_each(|n| on.lane(n % 10_000).post(post::<IN>(n)).unwrap())),
        ("post_after", SCOPED, |on, ns| ns.for_each(|n| {
            on.post_after(Duration::from_micros(100), post::<IN>(n)).unwrap();
        })),
        ("scope: spawn", SCOPED, |on, ns| {
            on.scope(|scope| ns.for_each(|n| scope.spawn(post::<IN>(n)))).unwrap();
        }),
        ("scope: spawn_with", SCOPED, |on, ns| {
            on.scope(|scope| ns.for_each(|n| scope.spawn_with(limits(), post::<IN>(n)))).unwrap();
        }),
        ("parallel_for", SCOPED, |on, ns| {
            on.parallel_for(ns.start as usize..ns.end as usize, |n| post::<IN>(n as u64)()).unwrap();
        }),
        ("parallel_for_each_mut", SCOPED, |on, ns| {
            on.parallel_for_each_mut(&mut Vec::from_iter(ns.map(post::<IN>)), |item| item()).unwrap();
        }),
    ];
    let with_result: [Way; 15] = [
        ("submit", HANDLES, |on, ns| join_all(ns.map(|n| on.submit(task::<IN, OUT>(n))))),
        ("submit_with", HANDLES, |on, ns| join_all(ns.map(|n| on.submit_with(limits(), task::<IN, OUT>(n))))),
        ("try_submit", HANDLES, |on, ns| {
            join_all(ns.map(|n| on.try_submit(Priority::Normal, task::<IN, OUT>(n)).unwrap()));
        }),
        ("submit_when_ready", HANDLES, |on, ns| {
            join_all(ns.map(|n| block_on(on.submit_when_ready(Priority::Normal, task::<IN, OUT>(n)))));
        }),
        ("handle", HANDLES, |on, ns| join_all(ns.map(task::<IN, OUT>).map(|f| on.handle(move |_| f())))),
        ("handle_with", HANDLES, |on, ns| {
            join_all(ns.map(task::<IN, OUT>).map(|f| on.handle_with(limits(), move |_| f())));
        }),
        ("spawn_future", SCOPED, |on, ns| {
            join_all(ns.map(task::<IN, OUT>).map(|f| on.spawn_future(async move { f() })));
        }),
        ("submit into a TaskSet", HANDLES, |on, ns| {
            let mut set = TaskSet::from_iter(ns.map(|n| on.submit(task::<IN, OUT>(n))));
            while let Some((_, result)) = set.wait_next() {
                black_box(result.unwrap());
            }
        }),
        ("install", HANDLES, |on, ns| ns.for_each(|n| _ = black_box(on.install(task::<IN, OUT>(n))))),
        ("scope: submit", SCOPED, |on, ns| on.scope(|scope| {
            for handle in Vec::from_iter(ns.map(|n| scope.submit(task::<IN, OUT>(n)))) {
                black_box(handle.join().unwrap());
            }
        }).unwrap()),
        ("join", POSTS, |on, ns| _ = fork::<IN, OUT>(on, ns)),
        ("parallel_map", SCOPED, |on, ns| {
            black_box(on.parallel_map(&Vec::from_iter(ns.map(task::<IN, OUT>)), |f| f()).unwrap());
        }),
        ("parallel_reduce", SCOPED, |on, ns| {
            let items = Vec::from_iter(ns.map(task::<IN, OUT>));
            black_box(on.parallel_reduce(&items, [0; OUT], |f| f(), Ord::max).unwrap());
        }),
        ("pipeline", POSTS, |on, ns| on.pipeline(ns.map(task::<IN, OUT>)).run(|f| f(), sink).unwrap()),
        ("pipeline, unordered", POSTS, |on, ns| {
            on.pipeline(ns.map(task::<IN, OUT>)).unordered().run(|f| f(), sink).unwrap();
        }),
    ];
    without_result.into_iter().filter(|_| OUT == 1).chain(with_result).collect()
}

fn sink<T>(result: T) -> Result<(), Infallible> {
    black_box(result);
    Ok(())
}

fn main() -> ExitCode {
    let args = Args::parse();
    if !args.bench {
        // `cargo test --all-targets` gets here, with an unoptimised build.
        eprintln!("sweep: measures only under `cargo bench`");
        return ExitCode::SUCCESS;
    }
    let sizes = [ways::<1, 1>(), ways::<LARGE, 1>(), ways::<1, LARGE>()];
    let is_chosen =
        |way: &&Way| args.ways.is_empty() || args.ways.iter().any(|it| way.0.contains(it));
    let chosen = Vec::from_iter(sizes[0].iter().filter(is_chosen));
    if chosen.is_empty() {
        let names = Vec::from_iter(sizes[0].iter().map(|way| way.0));
        eprintln!("sweep: no way matches. There are: {names:?}");
        return ExitCode::FAILURE;
    }

    println!(
        "Nanoseconds a task: small / with a closure of 128 bytes / with a result of 128 bytes.\n"
    );
    println!("| Way | Tasks | `ThreadPool` | `CpuPool` | A group |\n|---|--:|--:|--:|--:|");
    for &(name, tasks, _) in chosen {
        let (pool, cpu_pool) = (ThreadPool::new(0), CpuPool::new(0));
        let group = pool.group().weight(1).build().unwrap();
        let cells = [pool.spawner(), cpu_pool.spawner(), group.spawner()].map(|on| {
            let figure = |ways: &Vec<Way>| {
                let (.., start) = ways.iter().find(|way| way.0 == name)?;
                let round = |_| tally::time(tasks, || start(&on, 1..tasks + 1));
                Some(quantile(
                    &Vec::from_iter((0..args.rounds.get()).map(round)),
                    0.5,
                ))
            };
            sizes.each_ref().map(figure).map(cell).join(" / ")
        });
        println!("| {name} | {tasks} | {} |", cells.join(" | "));
    }
    ExitCode::SUCCESS
}
