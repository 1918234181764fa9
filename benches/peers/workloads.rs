//! What each pool is asked to do. Every task captures its number, as a real one captures its input.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::sync::{Arc, Barrier, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use crossbeam_channel::{Receiver, Sender};
use millpond::{CancelSource, Priority, TaskOptions, ThreadPool};

use crate::contenders::{Contender, Millpond, Offload, Pool};
use crate::load::{Effort, Hold};
use crate::race::Entrant;
use crate::{heap, tally};

pub const TASKS: u64 = 100_000;
/// A deadline or a limit on waiting that is never reached.
const PATIENCE: Duration = Duration::from_secs(10);

/// The cheapest way to a peer's results: one lasting channel, with no handle and no order.
static REPLIES: LazyLock<(Sender<u64>, Receiver<u64>)> =
    LazyLock::new(crossbeam_channel::unbounded);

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

pub fn overload_settings(workers: usize) -> Entrant {
    let builder = ThreadPool::builder().thread_count(workers);
    let builder = builder.max_queue_delay(PATIENCE).adaptive_lifo(true);
    one_producer(Millpond(builder.build().unwrap()))
}

/// Each task checks its own age. The peers cannot change their order, so they are spared that.
pub fn overload_by_hand<P: Pool>(pool: P) -> Entrant {
    Entrant::repeating(P::CONTENDER, move || {
        let post = |n| {
            let posted = Instant::now();
            pool.post(move || {
                if posted.elapsed() < PATIENCE {
                    tally::record(n);
                }
            })
        };
        tally::time(TASKS, || Vec::from_iter((1..TASKS + 1).map(post)))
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

/// The body of a task whose result is its number.
pub trait Work: Fn(u64) -> u64 + Copy + Send + 'static {}
impl<F: Fn(u64) -> u64 + Copy + Send + 'static> Work for F {}

pub fn join_handles(Millpond(pool): Millpond, in_flight: u64, work: impl Work) -> Entrant {
    Entrant::repeating(Contender::Millpond, move || {
        submit_then_join(
            in_flight,
            |n| pool.submit(move || work(n)),
            |h| h.join().unwrap(),
        )
    })
}

pub fn join_futures<P: Offload>(pool: P, in_flight: u64, work: impl Work) -> Entrant {
    Entrant::repeating(P::CONTENDER, move || {
        let join = futures_lite::future::block_on;
        submit_then_join(in_flight, |n| pool.offload(move || work(n)), join)
    })
}

/// Times `post` for `in_flight` tasks, and then the arrival of their replies.
fn post_then_receive<K>(in_flight: u64, post: impl Fn(u64) -> K) -> f64 {
    let mut kept = Vec::with_capacity(in_flight as usize);
    round_trips(in_flight, || {
        kept.clear();
        kept.extend((1..in_flight + 1).map(&post));
        REPLIES.1.iter().take(kept.len()).sum()
    })
}

pub fn join_replies<P: Pool>(pool: P, in_flight: u64, work: impl Work) -> Entrant {
    Entrant::repeating(P::CONTENDER, move || {
        post_then_receive(in_flight, |n| {
            pool.post(move || REPLIES.0.send(work(n)).unwrap())
        })
    })
}

const REQUESTS: u64 = 500;

/// Each request has 64 bytes of input, a deadline, a token of its own and a result.
pub fn requests(Millpond(pool): Millpond) -> Entrant {
    let submit = move |n| {
        let (input, source) = ([n; 8], CancelSource::new());
        let options = TaskOptions::from(source.token()).deadline_in(PATIENCE);
        (
            pool.submit_with(options, move || black_box(input)[7]),
            source,
        )
    };
    Entrant::repeating(Contender::Millpond, move || {
        submit_then_join(REQUESTS, &submit, |(handle, _source)| {
            handle.join().unwrap()
        })
    })
}

/// The token is a shared flag, and the task checks it and the deadline before it starts.
pub fn requests_by_hand<P: Pool>(pool: P) -> Entrant {
    Entrant::repeating(P::CONTENDER, move || {
        post_then_receive(REQUESTS, |n| {
            let (input, source) = ([n; 8], Arc::new(AtomicBool::new(false)));
            let (is_cancelled, deadline) = (source.clone(), Instant::now() + PATIENCE);
            let task = move || {
                let is_wanted = !is_cancelled.load(Acquire) && Instant::now() < deadline;
                let reply = if is_wanted { black_box(input)[7] } else { 0 };
                REPLIES.0.send(reply).unwrap();
            };
            (pool.post(task), source)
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

/// Times queueing tasks at random priorities behind busy workers, and then draining them.
pub fn mixed_priorities<P: Pool>(pool: P, workers: usize) -> Entrant {
    use Priority::{High, Highest, Low, Lowest, Normal};
    let mut random = fastrand::Rng::with_seed(TASKS);
    let pick = |_| [Lowest, Low, Normal, High, Highest][random.usize(..5)];
    let priorities: Vec<_> = (0..TASKS).map(pick).collect();
    Entrant::repeating(P::CONTENDER, move || {
        let hold = Hold::workers(&pool, workers);
        tally::time(TASKS, || {
            let post = |(&priority, n)| pool.post_at(priority, move || tally::record(n));
            let kept: Vec<_> = priorities.iter().zip(1..TASKS + 1).map(post).collect();
            hold.release();
            kept
        })
    })
}

/// Reads the whole process's CPU time, the producer's sleeping and waking included.
pub fn trickle<P: Pool>(pool: P) -> Entrant {
    const TASKS: u64 = 30;
    Entrant::once(P::CONTENDER, move |values| {
        tally::time(TASKS, || {
            let start = ProcessTime::now();
            let post = |n| {
                let kept = pool.post(move || tally::record(n));
                thread::sleep(Duration::from_millis(1));
                kept
            };
            let kept: Vec<_> = (1..=TASKS).map(post).collect();
            values[0].push(start.elapsed().as_nanos() as f64 / TASKS as f64);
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
    // Three passes are then enough for a 99th percentile.
    const TRIALS: usize = 34;
    let effort = Effort::micros(1);
    Entrant::once(P::CONTENDER, move |values| {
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
                values.iter_mut().for_each(|row| row.push(micros));
                backlog
            });
        }
    })
}

/// Reads the heap bytes that a new pool requests for each queued task, without malloc's overhead.
pub fn footprint<P: Pool>(pool: P, workers: usize) -> Entrant {
    drop(pool); // A used one may have kept its storage.
    Entrant::once(P::CONTENDER, move |values| {
        let pool = P::start(workers);
        let hold = Hold::workers(&pool, workers);
        tally::time(TASKS, || {
            let mut kept = Vec::with_capacity(TASKS as usize);
            let tasks = (1..TASKS + 1).map(|n| pool.post(move || tally::record(n)));
            let (bytes, ()) = heap::growth(|| kept.extend(tasks));
            values[0].push(bytes as f64 / TASKS as f64);
            hold.release();
            kept
        });
    })
}
