//! A quiet tenant beside one that floods.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use millpond::{RejectionPolicy, Spawner, ThreadPool};

use crate::arrivals;
use crate::figures::quantile;

const FLOOD: f64 = 3.0;
const PLACES_A_WORKER: usize = 20;
/// The quiet tenant's requests in a round, and the time between them.
const REQUESTS: u32 = 40;
const GAP: Duration = Duration::from_millis(20);

pub fn report(workers: usize, rounds: usize) {
    println!("\n| The quiet tenant | Requests served | Flood tasks waited for: median | At most |");
    println!("|---|--:|--:|--:|");
    for (name, grouped) in [("in a group of its own", true), ("with no groups", false)] {
        let round = |seed| round(workers, grouped, seed as u64);
        let waits: Vec<_> = (0..rounds).flat_map(round).collect();
        let [median, most] = [0.5, 1.0].map(|rank| match waits.len() {
            0 => "-".to_owned(),
            _ => quantile(&waits, rank).to_string(),
        });
        let (served, sent) = (waits.len(), rounds * REQUESTS as usize);
        println!("| {name} | {served} of {sent} | {median} | {most} |");
    }
}

/// For each quiet request that is served, counts the flood's tasks that start while it waits.
fn round(workers: usize, grouped: bool, seed: u64) -> Vec<f64> {
    let pool = ThreadPool::builder()
        .thread_count(workers)
        .max_queue_size(PLACES_A_WORKER)
        .rejection_policy(RejectionPolicy::Reject);
    let pool = pool.build().unwrap();
    let tenant = || -> Spawner {
        if grouped {
            pool.group().weight(1).build().unwrap().spawner()
        } else {
            pool.spawner()
        }
    };
    let (flood, quiet) = (tenant(), tenant());

    let during = Duration::ZERO..GAP * (REQUESTS + 1);
    let floods = arrivals::random(seed, workers, FLOOD, during).into_iter();
    let mut schedule: Vec<_> = floods.map(|due| (due, false)).collect();
    schedule.extend((1..=REQUESTS).map(|n| (GAP * n, true)));
    schedule.sort();

    let flood_started = Arc::new(AtomicU64::new(0));
    let (report, waits) = mpsc::channel();
    let start = Instant::now();
    for (due, is_quiet) in schedule {
        arrivals::wait_until(start, due);
        let started = Arc::clone(&flood_started);
        // A refusal is a result here: it shows as a request not served.
        if is_quiet {
            let (report, before) = (report.clone(), started.load(Relaxed));
            let _ = quiet.post(move || {
                let overtaken_by = started.load(Relaxed) - before;
                arrivals::serve();
                report.send(overtaken_by as f64).unwrap();
            });
        } else {
            let _ = flood.post(move || {
                started.fetch_add(1, Relaxed);
                arrivals::serve();
            });
        }
    }
    drop(report);
    waits.into_iter().collect()
}
