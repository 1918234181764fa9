//! Runs pools under mixed load, and fails on a lost task, a hang or growing memory.

mod elastic;
mod forks;
mod futures;
mod keys;
mod load;
mod long_jobs;
mod tenants;
mod waits;

use std::alloc::System;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{hint, process, thread};

use clap::{Parser, value_parser};
use millpond::{QueuePolicy, RejectionPolicy, ThreadPool};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use crate::load::Subject;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// How long one step may take before it counts as a hang.
const PATIENCE: Duration = Duration::from_secs(30);
/// What an idle pool may keep for each of its workers.
const KEPT_BY_A_WORKER: usize = 1 << 20;
/// What may remain once the pools are dropped: buffers that `std` makes on first use.
const KEPT_AT_THE_END: usize = 16 << 10;

/// The long-lived pools: their bound, order and rejection policy.
const SHAPES: [(usize, QueuePolicy, RejectionPolicy); 5] = [
    (0, QueuePolicy::Priority, RejectionPolicy::Reject),
    (2, QueuePolicy::Priority, RejectionPolicy::Block),
    (8, QueuePolicy::Priority, RejectionPolicy::EvictLowest),
    (4, QueuePolicy::Fifo, RejectionPolicy::CallerRuns),
    (16, QueuePolicy::Lifo, RejectionPolicy::Discard),
];

/// Runs pools under mixed load, and fails on a lost task, a hang or growing memory.
#[derive(Parser)]
struct Arguments {
    /// How long to run, shared equally among the worker counts
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// The worker counts to run with, one after another
    #[arg(long, default_value = "2,3,32", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    workers: Vec<u16>,
    /// Threads that spin during the second half of each run
    #[arg(long, default_value_t = 2)]
    hogs: u8,
}

fn main() {
    let arguments = Arguments::parse();
    // A failed check must end the run, not unwind into a pool that may never drain.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        process::exit(1);
    }));
    let watchdog = start_watchdog();
    let share =
        Duration::from_secs(arguments.seconds.into()).div_f64(arguments.workers.len() as f64);
    for workers in arguments.workers {
        soak(workers.into(), arguments.hogs, share, &watchdog);
    }
    println!("passed: nothing lost, no hang, memory flat");
}

/// Ends the process unless it is told of a new step within [`PATIENCE`].
fn start_watchdog() -> Sender<&'static str> {
    let (sender, steps) = mpsc::channel();
    thread::spawn(move || {
        let mut step = "the start";
        loop {
            match steps.recv_timeout(PATIENCE) {
                Ok(next) => step = next,
                Err(RecvTimeoutError::Timeout) => panic!("hung for {PATIENCE:?} in {step}"),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    });
    sender
}

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats
        .bytes_allocated
        .saturating_sub(stats.bytes_deallocated)
}

fn soak(workers: usize, hogs: u8, duration: Duration, watchdog: &Sender<&'static str>) {
    let begin = |step| watchdog.send(step).unwrap();
    let builder = |(bound, order, rejection)| {
        ThreadPool::builder()
            .thread_count(workers)
            .max_spare_threads(elastic::MAX_SPARES)
            .max_queue_size(bound)
            .queue_policy(order)
            .rejection_policy(rejection)
    };
    let build = |shape| Subject::new(builder(shape).build().unwrap());
    let before = live_bytes();
    let subjects = SHAPES.map(build);
    let (mut tasks, mut stops) = (0, 0);

    // Returns the most memory that the pools held while idle.
    let mut run_half = || {
        let (end, mut most_kept) = (Instant::now() + duration / 2, 0);
        while Instant::now() < end {
            for (subject, shape) in subjects.iter().zip(SHAPES) {
                begin("a burst");
                subject.burst(|_| ());
                begin("a race with resizing");
                subject.burst(elastic::resize);
                begin("a meeting inside `blocking`");
                subject.meeting_in_blocking();
                begin("round trips");
                subject.round_trips();
                begin("a meeting of every worker");
                subject.meeting();
                begin("work that is split up");
                let watched = builder(shape).collect_timings(fastrand::bool());
                let watched = watched.record_timeline(100 * fastrand::usize(0..2));
                forks::split_work(&watched.build().unwrap());
                begin("a race with shutdown");
                let doomed = build(shape);
                doomed.burst(if fastrand::bool() {
                    ThreadPool::shutdown
                } else {
                    elastic::resize_and_shut_down
                });
                tasks += doomed.submitted();
                stops += 1;
            }
            begin("waits at the limit on spares");
            waits::wait_at_the_limit(builder(SHAPES[0]));
            // Nothing gives way or overtakes in a serial pool.
            if workers > 1 {
                begin("giving way");
                long_jobs::give_way(builder(SHAPES[0]));
                begin("overtaking");
                long_jobs::overtake(builder(SHAPES[0]));
            }
            let kept = live_bytes().saturating_sub(before);
            let allowed = SHAPES.len() * workers * KEPT_BY_A_WORKER;
            assert!(kept <= allowed, "idle pools hold {kept} bytes");
            most_kept = most_kept.max(kept);
        }
        most_kept
    };
    let first_half = run_half();
    let second_half = beside_hogs(hogs, run_half);

    begin("the last shutdown");
    tasks += subjects.iter().map(Subject::submitted).sum::<u64>();
    drop(subjects);
    let left = live_bytes().saturating_sub(before);
    assert!(left <= KEPT_AT_THE_END, "{left} bytes outlived the pools");
    println!(
        "{workers} workers: {tasks} tasks, {stops} shutdowns; idle pools held at most {} KiB in \
         the first half and {} KiB in the second; {left} bytes left",
        first_half >> 10,
        second_half >> 10,
    );
}

fn beside_hogs<T>(hogs: u8, f: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..hogs {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        let result = f();
        done.store(true, Relaxed);
        result
    })
}
