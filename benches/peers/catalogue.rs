//! The rows of the table, and who takes part in each.

use millpond::GroupBuilder;

use crate::contenders::{
    Affinitypool, Channel, Contender, Millpond, MillpondCpu, Pool, Rayon, Threadpool, Tokio,
};
use crate::one_core::OneCore;
use crate::race::{Entrant, Row, Workload};
use crate::workloads::{
    awaited, dealt, depth, fan_out, footprint, join_futures, join_handles, join_replies,
    limited_and_plain, many_producers, mixed_priorities, one_producer, sized_tasks, tree, trickle,
    urgent,
};
use crate::{forks, loops};

/// Enters the pools named, or else all six: each is started, bound to `pool`, and given to `entrant`.
macro_rules! enter {
    ($workers:expr, [$($Pool:ty),+], |$pool:ident| $entrant:expr) => {
        move || vec![$({
            let $pool = <$Pool>::start($workers);
            $entrant
        }),+]
    };
    ($workers:expr, |$pool:ident| $entrant:expr) => {
        enter!($workers, [Millpond, Rayon, Tokio, Threadpool, Affinitypool, Channel], |$pool| $entrant)
    };
}

pub fn all(cores: usize) -> Vec<Workload> {
    let mut all = headline(cores);
    all.extend(groups(cores));
    all.extend(beside_hogs(cores));
    all.extend(on_one_core(cores).filter(|_| OneCore::IS_POSSIBLE));
    all.extend(offload(cores));
    all.extend(crate::futures::all(cores));
    all.extend(loops::all(cores));
    all.extend(forks::all(cores));
    all.extend(further(cores));
    all
}

const POSTS: &str = "tiny posts, 1 producer";
const BATCH: &str = "submit 1,000, then join them";
const ROUND_TRIP: &str = "submit and join, one at a time";

fn posts(row: Row, workers: usize) -> Workload {
    Workload::new([row], enter!(workers, |pool| one_producer(pool)))
}

fn joins(row: Row, workers: usize, in_flight: u64) -> Workload {
    Workload::new([row], move || {
        vec![
            join_handles(Millpond::start(workers), in_flight),
            join_futures(Tokio::start(workers), in_flight),
            join_futures(Affinitypool::start(workers), in_flight),
            join_replies(Rayon::start(workers), in_flight),
            join_replies(Tokio::start(workers), in_flight),
            join_replies(Threadpool::start(workers), in_flight),
            join_replies(Affinitypool::start(workers), in_flight),
            join_replies(Channel::start(workers), in_flight),
        ]
    })
}

fn bounded(workers: usize) -> Vec<Entrant> {
    vec![
        one_producer(Millpond::bounded(workers, 256)),
        one_producer(Channel::bounded(workers, 256)),
    ]
}

fn headline(cores: usize) -> Vec<Workload> {
    vec![
        posts(Row::new(POSTS).floor(3.3), cores),
        Workload::new(
            [Row::new("tiny posts, 4 producers").floor(2.0)],
            enter!(cores, |pool| many_producers(pool, 4)),
        ),
        Workload::new(
            [Row::new("tasks that post tasks, 1,000 each").floor(1.5)],
            enter!(cores, |pool| fan_out(pool)),
        ),
        Workload::new(
            [Row::new("tasks that post tasks, as a binary tree").floor(1.5)],
            enter!(
                cores,
                [Millpond, Rayon, Tokio, Threadpool, Channel],
                |pool| tree(pool)
            ),
        ),
        joins(Row::new(BATCH).floor(1.2), cores, 1000),
        joins(Row::new(ROUND_TRIP).floor(1.2), cores, 1),
        Workload::new(
            [Row::new("100,000 queued at mixed priorities").floor(1.2)],
            enter!(cores, |pool| mixed_priorities(pool, cores)),
        ),
        Workload::new(
            [Row::new("bounded at 256 a worker, blocking").floor(2.0)],
            move || bounded(cores),
        ),
        Workload::new(
            [Row::new("CPU used at one task a millisecond").floor(0.9)],
            enter!(cores, |pool| trickle(pool)),
        ),
        Workload::new(
            [Row::new("tiny posts with a deadline and a token").floor(0.4)],
            move || Vec::from(limited_and_plain(cores)),
        ),
    ]
}

/// Rayon has no groups, so it runs the same tasks with no shares and in no order.
fn groups(cores: usize) -> [Workload; 2] {
    let against_rayon = |name, count, terms: fn(GroupBuilder, u32) -> GroupBuilder| {
        let row = Row::new(format!("groups: tiny posts round {name}"));
        Workload::new([row.floor(1.0)], move || {
            vec![
                dealt(Millpond::start(cores), count, terms),
                one_producer(Rayon::start(cores)),
            ]
        })
    };
    [
        against_rayon("4 weighted groups", 4, |group, n| group.weight(n + 1)),
        against_rayon("1,000 serial lanes", 1000, |group, _| group.max_running(1)),
    ]
}

fn beside_hogs(cores: usize) -> [Workload; 3] {
    let row = |name| Row::new(format!("2 CPU hogs: {name}")).floor(0.8);
    let workloads = [
        posts(row(POSTS), cores),
        joins(row(BATCH), cores, 1000),
        joins(row(ROUND_TRIP), cores, 1),
    ];
    workloads.map(|workload| workload.beside_hogs(2))
}

fn on_one_core(workers: usize) -> impl Iterator<Item = Workload> {
    let row = |name| Row::new(format!("all on one core: {name}"));
    let workloads = [
        posts(row(POSTS), workers),
        joins(row(BATCH), workers, 1000),
        joins(row(ROUND_TRIP).floor(0.5), workers, 1),
    ];
    workloads.into_iter().map(Workload::on_one_core)
}

fn offload(cores: usize) -> [Workload; 2] {
    [("one at a time", 1), ("1,000 in flight", 1000)].map(|(name, in_flight)| {
        let row = Row::new(format!("awaited offload, {name}"));
        Workload::new(
            [row.floor_against(Some(Contender::Tokio), 1.5)],
            enter!(cores, [MillpondCpu, Rayon, Tokio, Affinitypool], |pool| {
                awaited(pool, in_flight)
            }),
        )
    })
}

fn further(cores: usize) -> Vec<Workload> {
    let sized = |micros| {
        Workload::new(
            [Row::new(format!("tasks of {micros} µs"))],
            enter!(cores, |pool| sized_tasks(pool, cores, micros)),
        )
    };
    let wait = |name| Row::new(format!("urgent task behind 10,000: {name}")).unit("µs");
    vec![
        posts(Row::new("4 workers a core: tiny posts"), 4 * cores),
        sized(1),
        sized(100),
        Workload::new(
            [wait("median wait"), wait("99th percentile").quantile(0.99)],
            enter!(cores, |pool| urgent(pool, cores)),
        ),
        Workload::new(
            [Row::new("memory of a queued task").unit("bytes")],
            enter!(cores, |pool| footprint(pool, cores)),
        ),
        Workload::new(
            [
                Row::new("depth: 100,000 queued"),
                Row::new("depth: 1,000,000 queued"),
                Row::new("depth: growth in cost, to stay within 1.5").unit("times"),
            ],
            enter!(cores, [Millpond, Channel], |pool| depth(pool, cores)),
        ),
    ]
}
