//! Tiny tasks in groups, in lanes, by key, and in groups inside groups.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use millpond::{Group, GroupBuilder, ThreadPool};

use crate::by_hand::{Lane, Weighted};
use crate::contenders::{Channel, Contender, Pool, Rayon};
use crate::race::{Entrant, Setting, Workload};
use crate::standings::Row;
use crate::workloads::{TASKS, one_producer};
use crate::{heap, tally};

const WEIGHTS: [u32; 4] = [1, 2, 3, 4];
const LANES: usize = 1000;

pub fn all(workers: usize) -> Vec<Workload> {
    let row = |title| [Row::new(title, "ns/task")];
    // The same tasks with no shares and in no order.
    let plain = move || one_producer(Rayon::start(workers)).named(Contender::PlainRayon);
    vec![
        Workload::new(
            "groups",
            row("tiny posts round 4 weighted groups"),
            move || {
                vec![
                    weighted(workers, 1),
                    weighted_by_hand::<Rayon>(workers),
                    weighted_by_hand::<Channel>(workers),
                    plain(),
                ]
            },
        ),
        Workload::new(
            "lanes",
            row("tiny posts round 1,000 serial lanes"),
            move || {
                let pool = ThreadPool::new(workers);
                let lanes = (0..LANES).map(|_| pool.group().max_running(1).build().unwrap());
                let lanes = lanes.collect();
                vec![
                    dealt(pool, lanes),
                    lanes_by_hand::<Rayon>(workers),
                    lanes_by_hand::<Channel>(workers),
                    plain(),
                ]
            },
        ),
        Workload::new(
            "keys",
            row("`lane(key).post` round 1,000 keys"),
            move || vec![keyed(workers, LANES as u64), plain()],
        ),
        Workload::new(
            "new-keys",
            row("`lane(key).post`, each key new"),
            move || vec![keyed(workers, u64::MAX), plain()],
        ),
        Workload::new(
            "nested",
            row("4 weighted groups, three levels deep"),
            move || {
                vec![
                    weighted(workers, 3),
                    weighted(workers, 1).named(Contender::OneLevel),
                ]
            },
        ),
        million_keys(workers),
    ]
}

/// One producer deals its tasks round the groups.
fn dealt(pool: ThreadPool, groups: Vec<Group>) -> Entrant {
    Entrant::repeating(Contender::Millpond, move || {
        let _running = &pool; // Groups do not keep their pool running.
        tally::time(TASKS, || {
            for (n, group) in (1..TASKS + 1).zip(groups.iter().cycle()) {
                group.post(move || tally::record(n)).unwrap();
            }
        })
    })
}

/// Each weighted group is the first of a chain of `levels`, and the last takes the posts.
fn weighted(workers: usize, levels: usize) -> Entrant {
    let pool = ThreadPool::new(workers);
    let chain = |weight| {
        let build = |group: GroupBuilder| group.weight(weight).build().unwrap();
        (1..levels).fold(build(pool.group()), |parent, _| build(parent.group()))
    };
    let groups = WEIGHTS.map(chain).into();
    dealt(pool, groups)
}

fn weighted_by_hand<P: Pool>(workers: usize) -> Entrant {
    let (pool, groups) = (
        P::start(workers),
        Weighted::new(workers, WEIGHTS.into_iter()),
    );
    Entrant::repeating(P::CONTENDER, move || {
        tally::time(TASKS, || {
            for n in 1..TASKS + 1 {
                groups.post(&pool, n as usize % WEIGHTS.len(), move || tally::record(n));
            }
        })
    })
}

fn lanes_by_hand<P: Pool>(workers: usize) -> Entrant {
    // Leaked, so that tasks reach them without contending for a reference count.
    let pool: &P = Box::leak(Box::new(P::start(workers)));
    let lanes: &[Lane] = Vec::from_iter((0..LANES).map(|_| Lane::default())).leak();
    Entrant::repeating(P::CONTENDER, move || {
        tally::time(TASKS, || {
            for (n, lane) in (1..TASKS + 1).zip(lanes.iter().cycle()) {
                lane.post(pool, move || tally::record(n));
            }
        })
    })
}

/// Times `tasks` posts, each to the lane of the next of `keys` keys.
fn post_by_key(pool: &ThreadPool, tasks: u64, keys: u64) -> f64 {
    static POSTED: AtomicU64 = AtomicU64::new(0);
    let first = POSTED.fetch_add(tasks, Relaxed);
    tally::time(tasks, || {
        for n in 1..tasks + 1 {
            let lane = pool.lane((first + n) % keys);
            lane.post(move || tally::record(n)).unwrap();
        }
    })
}

fn keyed(workers: usize, keys: u64) -> Entrant {
    let pool = ThreadPool::new(workers);
    Entrant::repeating(Contender::Millpond, move || post_by_key(&pool, TASKS, keys))
}

fn million_keys(workers: usize) -> Workload {
    let rows = [
        Row::new("a million keys, each used once", "ns/task"),
        Row::new("its cost a task, over that with 100,000 keys", "times"),
        Row::new("the memory that the idle pool keeps afterwards", "KiB").without_ratio(),
    ];
    let entrant = move || {
        Entrant::once(Contender::Millpond, move |values| {
            let post = |pool: &ThreadPool, tasks| post_by_key(pool, tasks, u64::MAX);
            let [few, many] = [TASKS, 10 * TASKS].map(|it| post(&ThreadPool::new(workers), it));
            // The meter slows every allocation, so this run is not the one that is timed.
            let pool = ThreadPool::new(workers);
            let (bytes, ()) = heap::growth(|| {
                post(&pool, 10 * TASKS);
                // Workers give memory back a quarter of a second after a burst.
                thread::sleep(Duration::from_millis(400));
            });
            values[0].push(many);
            values[1].push(many / few);
            values[2].push(bytes as f64 / 1024.0);
        })
    };
    Workload::new("million-keys", rows, move || vec![entrant()]).under(Setting::Long)
}
