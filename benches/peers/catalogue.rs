//! The rows of the table, and who takes part in each.

use crate::contenders::{
    Affinitypool, Channel, Millpond, MillpondCpu, Pool, Rayon, Threadpool, Tokio,
};
use crate::cores::OneCore;
use crate::load::Effort;
use crate::race::{Entrant, Setting, Workload};
use crate::standings::Row;
use crate::workloads::{
    Work, awaited, fan_out, footprint, join_futures, join_handles, join_replies, many_producers,
    mixed_priorities, one_producer, overload_by_hand, overload_settings, requests,
    requests_by_hand, sized_tasks, tree, trickle, urgent,
};
use crate::{forks, futures, groups, loops, sharing};

const ALSO_ON_ONE_CORE: &str = "posts fan-out post-tree overload batch bursts round-trip requests groups lanes spawn yield ping-pong scope";
const ALSO_BESIDE_HOGS: &str = "posts batch round-trip groups lanes spawn yield ping-pong";

/// Enters the pools named, or else all six: each is started, bound to `pool`, and given to `entrant`.
/// With `ours`, that entrant stands for Millpond.
macro_rules! enter {
    ($workers:expr, [$($Pool:ty),+], |$pool:ident| $entrant:expr $(, ours: $ours:expr)?) => {
        move || vec![$($ours,)? $({
            let $pool = <$Pool>::start($workers);
            $entrant
        }),+]
    };
    ($workers:expr, |$pool:ident| $entrant:expr, ours: $ours:expr) => {
        enter!($workers, [Rayon, Tokio, Threadpool, Affinitypool, Channel], |$pool| $entrant, ours: $ours)
    };
    ($workers:expr, |$pool:ident| $entrant:expr) => {
        enter!($workers, [Millpond, Rayon, Tokio, Threadpool, Affinitypool, Channel], |$pool| $entrant)
    };
}

pub fn all(workers: usize) -> Vec<Workload> {
    let parts = [
        posts,
        results,
        groups::all,
        futures::all,
        forks::all,
        loops::all,
        backlogs,
        sharing::all,
    ];
    let mut all = Vec::from_iter(parts.into_iter().flat_map(|part| part(workers)));
    let mut repeat = |names: &str, setting| {
        for name in names.split(' ') {
            let workload = all.iter().find(|it| it.name == name).unwrap();
            all.push(workload.clone().under(setting));
        }
    };
    if OneCore::is_possible() {
        repeat(ALSO_ON_ONE_CORE, Setting::OneCore);
    }
    repeat(ALSO_BESIDE_HOGS, Setting::BesideHogs);
    all
}

fn row(title: impl Into<String>) -> [Row; 1] {
    [Row::new(title, "ns/task")]
}

fn posts(workers: usize) -> Vec<Workload> {
    let producers = |count| {
        Workload::new(
            format!("posts-{count}"),
            row(format!("tiny posts, {count} producers")),
            enter!(workers, |pool| many_producers(pool, count)),
        )
    };
    let sized = |micros| {
        Workload::new(
            format!("posts-{micros}us"),
            row(format!("posts of {micros} µs")),
            enter!(workers, |pool| sized_tasks(pool, workers, micros)),
        )
    };
    vec![
        Workload::new(
            "posts",
            row("tiny posts, 1 producer"),
            enter!(workers, |pool| one_producer(pool)),
        ),
        producers(3),
        producers(4),
        Workload::new(
            "fan-out",
            row("tasks that post tasks, 1,000 each"),
            enter!(workers, |pool| fan_out(pool)),
        ),
        Workload::new(
            "post-tree",
            row("tasks that post tasks, as a binary tree"),
            enter!(
                workers,
                [Millpond, Rayon, Tokio, Threadpool, Channel],
                |pool| tree(pool)
            ),
        ),
        Workload::new(
            "overload",
            row("tiny posts under `max_queue_delay` and `adaptive_lifo`"),
            enter!(workers, |pool| overload_by_hand(pool), ours: overload_settings(workers)),
        ),
        Workload::new(
            "bounded",
            row("tiny posts that wait for room, at 256 a worker"),
            move || {
                vec![
                    one_producer(Millpond::bounded(workers, 256)),
                    one_producer(Channel::bounded(workers, 256)),
                ]
            },
        ),
        Workload::new(
            "crowded",
            row("tiny posts, with 4 times the workers"),
            enter!(4 * workers, |pool| one_producer(pool)),
        ),
        sized(1),
        sized(100),
        Workload::new(
            "trickle",
            row("CPU used at one task a millisecond"),
            enter!(workers, |pool| trickle(pool)),
        ),
    ]
}

fn joiners(workers: usize, in_flight: u64, work: impl Work) -> Vec<Entrant> {
    vec![
        join_handles(Millpond::start(workers), in_flight, work),
        join_futures(Tokio::start(workers), in_flight, work),
        join_futures(Affinitypool::start(workers), in_flight, work),
        join_replies(Rayon::start(workers), in_flight, work),
        join_replies(Tokio::start(workers), in_flight, work),
        join_replies(Threadpool::start(workers), in_flight, work),
        join_replies(Affinitypool::start(workers), in_flight, work),
        join_replies(Channel::start(workers), in_flight, work),
    ]
}

fn joins(name: &str, title: &str, workers: usize, in_flight: u64, work: impl Work) -> Workload {
    Workload::new(name, row(title), move || joiners(workers, in_flight, work))
}

fn results(workers: usize) -> Vec<Workload> {
    let (tiny, effort) = (|n| n, Effort::micros(1));
    let micro = move |n| {
        effort.spend();
        n
    };
    let offload = |name, title, in_flight| {
        let entrants = enter!(workers, [MillpondCpu, Rayon, Tokio, Affinitypool], |pool| {
            awaited(pool, in_flight)
        });
        Workload::new(name, row(title), entrants)
    };
    vec![
        joins("batch", "submit 1,000, then join them", workers, 1000, tiny),
        joins(
            "batch-1us",
            "the same, with tasks of 1 µs",
            workers,
            1000,
            micro,
        ),
        Workload::new(
            "bursts",
            row("batches of 50, between 3 ms of the caller's own work"),
            move || {
                let (all, own_work) = (joiners(workers, 50, tiny), Effort::micros(3000));
                Vec::from_iter(all.into_iter().map(|it| it.in_bursts(own_work)))
            },
        ),
        joins(
            "round-trip",
            "submit and join, one at a time",
            workers,
            1,
            tiny,
        ),
        Workload::new(
            "requests",
            row("500 requests: 64 bytes, a deadline, a token and a result"),
            enter!(workers, |pool| requests_by_hand(pool), ours: requests(Millpond::start(workers))),
        ),
        offload("offload", "awaited offload, one at a time", 1),
        offload("offload-batch", "awaited offload, 1,000 in flight", 1000),
    ]
}

fn backlogs(workers: usize) -> Vec<Workload> {
    let wait = |rank| {
        Row::new(
            format!("an urgent task behind 10,000 of 1 µs: {rank}"),
            "µs",
        )
    };
    vec![
        Workload::new(
            "priorities",
            row("100,000 queued at mixed priorities"),
            enter!(workers, |pool| mixed_priorities(pool, workers)),
        ),
        Workload::new(
            "memory",
            [Row::new("memory of a queued task", "bytes")],
            enter!(workers, |pool| footprint(pool, workers)),
        )
        .under(Setting::Long),
        Workload::new(
            "urgent",
            [wait("median wait"), wait("99th percentile").quantile(0.99)],
            enter!(workers, |pool| urgent(pool, workers)),
        )
        .under(Setting::Long),
    ]
}
