//! What each pool is asked to do. Every task captures its number, as a real one captures its input.

use std::sync::{Barrier, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use crossbeam_channel::{Receiver, Sender};
use millpond::{CancelSource, GroupBuilder, Priority, TaskOptions};

use crate::contenders::{Contender, Millpond, Offload, Pool};
use crate::load::{Effort, Hold};
use crate::race::Entrant;
use crate::{heap, tally};

const TASKS: u64 = 100_000;

fn post_tiny(pool: &impl Pool, numbers: impl Iterator<Item = u64>) -> Vec<impl Send + 'static> {
    numbers
        .map(|n| pool.post(move || tally::record(n)))
        .collect()
}

pub fn one_producer<P: Pool>(pool: P) -> Entrant {
    Entrant::repeating(P::CONTENDER, move || {
        tally::time(TASKS, || post_tiny(&pool, 1..TASKS + 1))
    })
}

/// Millpond's posts when each has its own deadline and all share a token, and when they have neither.
pub fn limited_and_plain(workers: usize) -> [Entrant; 2] {
    let (Millpond(pool), plain) = (Millpond::start(workers), Millpond::start(workers));
    let source = CancelSource::new();
    let post = move |n| {
        let options = TaskOptions::from(source.token()).deadline_in(Duration::from_secs(60));
        pool.post_with(options, move || tally::record(n)).unwrap();
    };
    [
        Entrant::repeating(Contender::Millpond, move || {
            tally::time(TASKS, || (1..TASKS + 1).for_each(&post))
        }),
        Entrant::repeating(Contender::PlainPost, move || {
            tally::time(TASKS, || post_tiny(&plain, 1..TASKS + 1))
        }),
    ]
}

/// One producer deals its tasks round `count` groups, each configured by `terms` from its index.
pub fn dealt(
    Millpond(pool): Millpond,
    count: u32,
    terms: impl Fn(GroupBuilder, u32) -> GroupBuilder,
) -> Entrant {
    let group = |index| terms(pool.group(), index).build().unwrap();
    let groups: Vec<_> = (0..count).map(group).collect();
    Entrant::repeating(Contender::Millpond, move || {
        let _running = &pool; // Groups do not keep their pool running.
        tally::time(TASKS, || {
            for (n, group) in (1..TASKS + 1).zip(groups.iter().cycle()) {
                group.post(move || tally::record(n)).unwrap();
            }
        })
    })
}

pub fn many_producers<P: Pool>(pool: P, producers: u64) -> Entrant {
    let (share, start) = (TASKS / producers, Barrier::new(producers as usize + 1));
    Entrant::repeating(P::CONTENDER, move || {
        thread::scope(|scope| {
            let (pool, start) = (&pool, &start);
            let produce = |producer: u64| {
                scope.spawn(move || {
                    start.wait();
                    post_tiny(pool, (1..share + 1).map(move |n| producer * share + n))
                })
            };
            let threads: Vec<_> = (0..producers).map(produce).collect();
            // The producers are left to the scope to join, so that their exit is not timed.
            tally::time(share * producers, || (start.wait(), threads))
        })
    })
}

/// A hundred tasks post a thousand each.
pub fn fan_out<P: Pool>(pool: P) -> Entrant {
    const CHILDREN: u64 = 1000;
    // Leaked, so that tasks reach the pool without contending for a reference count.
    let pool: &P = Box::leak(Box::new(pool));
    Entrant::repeating(P::CONTENDER, move || {
        let (keep, _kept) = crossbeam_channel::unbounded();
        let parent = |parent: u64| {
            let keep = keep.clone();
            let numbers = (1..CHILDREN + 1).map(move |n| parent * CHILDREN + n);
            // The last child can finish, and end the batch, before its parent gets to send.
            pool.post(move || drop(keep.send(post_tiny(pool, numbers))))
        };
        tally::time(TASKS, || {
            (0..TASKS / CHILDREN).map(parent).collect::<Vec<_>>()
        })
    })
}

/// Every task posts two more. Not for affinitypool, which cannot detach a task.
pub fn tree<P: Pool>(pool: P) -> Entrant {
    fn grow(pool: &'static impl Pool, node: u64) {
        if node <= TASKS {
            pool.post(move || {
                grow(pool, 2 * node);
                grow(pool, 2 * node + 1);
                tally::record(node);
            });
        }
    }
    let pool: &P = Box::leak(Box::new(pool));
    Entrant::repeating(P::CONTENDER, move || tally::time(TASKS, || grow(pool, 1)))
}

/// Times `round_trip`, which must run the tasks `1..=in_flight` and add up their results.
fn round_trips(in_flight: u64, mut round_trip: impl FnMut() -> u64) -> f64 {
    // Enough trips to hide the cost of reading the clock.
    let trips = 16_u64.div_ceil(in_flight);
    let start = Instant::now();
    for _ in 0..trips {
        assert_eq!(round_trip(), tally::sum_up_to(in_flight));
    }
    start.elapsed().as_nanos() as f64 / (trips * in_flight) as f64
}

/// Times `submit` for `in_flight` tasks, and then `join` for each.
fn submit_then_join<H>(in_flight: u64, submit: impl Fn(u64) -> H, join: impl Fn(H) -> u64) -> f64 {
    let mut handles = Vec::with_capacity(in_flight as usize);
    round_trips(in_flight, || {
        handles.extend((1..in_flight + 1).map(&submit));
        handles.drain(..).map(&join).sum()
    })
}

pub fn join_handles(Millpond(pool): Millpond, in_flight: u64) -> Entrant {
    Entrant::repeating(Contender::Millpond, move || {
        submit_then_join(in_flight, |n| pool.submit(move || n), |h| h.join().unwrap())
    })
}

pub fn join_futures<P: Offload>(pool: P, in_flight: u64) -> Entrant {
    Entrant::repeating(P::CONTENDER, move || {
        let join = futures_lite::future::block_on;
        submit_then_join(in_flight, |n| pool.offload(move || n), join)
    })
}

/// The cheapest way to a peer's results: one lasting channel, with no handle and no order.
pub fn join_replies<P: Pool>(pool: P, in_flight: u64) -> Entrant {
    static REPLIES: LazyLock<(Sender<u64>, Receiver<u64>)> =
        LazyLock::new(crossbeam_channel::unbounded);
    Entrant::repeating(P::CONTENDER, move || {
        let mut kept = Vec::with_capacity(in_flight as usize);
        round_trips(in_flight, || {
            kept.clear();
            let submit = |n| pool.post(move || REPLIES.0.send(n).unwrap());
            kept.extend((1..in_flight + 1).map(submit));
            REPLIES.1.iter().take(kept.len()).sum()
        })
    })
}

/// Awaits the results on a single-threaded tokio runtime.
pub fn awaited<P: Offload>(pool: P, in_flight: u64) -> Entrant {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.unwrap();
    let trips = 128_u64.div_ceil(in_flight);
    Entrant::repeating(P::CONTENDER, move || {
        runtime.block_on(async {
            let mut futures = Vec::with_capacity(in_flight as usize);
            let start = Instant::now();
            for _ in 0..trips {
                futures.extend((1..in_flight + 1).map(|n| pool.offload(move || n)));
                let mut sum = 0;
                for future in futures.drain(..) {
                    sum += future.await;
                }
                assert_eq!(sum, tally::sum_up_to(in_flight));
            }
            start.elapsed().as_nanos() as f64 / (trips * in_flight) as f64
        })
    })
}

/// Times queueing `tasks` at random priorities behind busy workers, and then draining them.
fn backlog(pool: &impl Pool, workers: usize, tasks: u64) -> f64 {
    use Priority::{High, Highest, Low, Lowest, Normal};
    let mut random = fastrand::Rng::with_seed(tasks);
    let pick = |_| [Lowest, Low, Normal, High, Highest][random.usize(..5)];
    let priorities: Vec<_> = (0..tasks).map(pick).collect();
    let hold = Hold::workers(pool, workers);
    tally::time(tasks, || {
        let post = |(&priority, n)| pool.post_at(priority, move || tally::record(n));
        let kept: Vec<_> = priorities.iter().zip(1..tasks + 1).map(post).collect();
        hold.release();
        kept
    })
}

pub fn mixed_priorities<P: Pool>(pool: P, workers: usize) -> Entrant {
    Entrant::repeating(P::CONTENDER, move || backlog(&pool, workers, TASKS))
}

/// Reads the cost of a task at two depths, and the second over the first.
pub fn depth<P: Pool>(pool: P, workers: usize) -> Entrant {
    Entrant::once(P::CONTENDER, move |readings| {
        let [shallow, deep] = [TASKS, 10 * TASKS].map(|tasks| backlog(&pool, workers, tasks));
        readings[0].push(shallow);
        readings[1].push(deep);
        readings[2].push(deep / shallow);
    })
}

/// Reads the whole process's CPU time, the producer's sleeping and waking included.
pub fn trickle<P: Pool>(pool: P) -> Entrant {
    const TASKS: u64 = 30;
    Entrant::once(P::CONTENDER, move |readings| {
        tally::time(TASKS, || {
            let start = ProcessTime::now();
            let post = |n| {
                let kept = pool.post(move || tally::record(n));
                thread::sleep(Duration::from_millis(1));
                kept
            };
            let kept: Vec<_> = (1..=TASKS).map(post).collect();
            readings[0].push(start.elapsed().as_nanos() as f64 / TASKS as f64);
            kept
        });
    })
}

fn post_sized(pool: &impl Pool, tasks: u64, effort: Effort) -> Vec<impl Send + 'static> {
    let post = |n| {
        pool.post(move || {
            effort.spend();
            tally::record(n);
        })
    };
    (1..tasks + 1).map(post).collect()
}

pub fn sized_tasks<P: Pool>(pool: P, workers: usize, micros: u64) -> Entrant {
    let (tasks, effort) = (workers as u64 * 10_000 / micros, Effort::micros(micros));
    Entrant::repeating(P::CONTENDER, move || {
        tally::time(tasks, || post_sized(&pool, tasks, effort))
    })
}

/// Reads the microseconds from posting an urgent task, behind 10,000 of 1 µs, to its start.
pub fn urgent<P: Pool>(pool: P, workers: usize) -> Entrant {
    const BACKLOG: u64 = 10_000;
    // Ten a turn, so that eleven rounds are enough for a 99th percentile.
    const TRIALS: usize = 10;
    let effort = Effort::micros(1);
    Entrant::once(P::CONTENDER, move |readings| {
        for _ in 0..TRIALS {
            let (report, waited) = crossbeam_channel::bounded(1);
            let hold = Hold::workers(&pool, workers);
            tally::time(BACKLOG, || {
                let backlog = post_sized(&pool, BACKLOG, effort);
                let _urgent = hold.release_after(|| {
                    let posted = Instant::now();
                    let task = move || report.send(posted.elapsed()).unwrap();
                    pool.post_at(Priority::Highest, task)
                });
                let micros = waited.recv().unwrap().as_secs_f64() * 1e6;
                readings.iter_mut().for_each(|row| row.push(micros));
                backlog
            });
        }
    })
}

/// Reads the heap bytes that a new pool requests for each queued task, without malloc's overhead.
pub fn footprint<P: Pool>(pool: P, workers: usize) -> Entrant {
    drop(pool); // A used one may have kept its storage.
    Entrant::once(P::CONTENDER, move |readings| {
        let pool = P::start(workers);
        let hold = Hold::workers(&pool, workers);
        tally::time(TASKS, || {
            let mut kept = Vec::with_capacity(TASKS as usize);
            let tasks = (1..TASKS + 1).map(|n| pool.post(move || tally::record(n)));
            let (bytes, ()) = heap::growth(|| kept.extend(tasks));
            readings[0].push(bytes as f64 / TASKS as f64);
            hold.release();
            kept
        });
    })
}
