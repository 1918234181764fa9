//! rayon's iterators and spawns, with items that cost next to nothing.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use millpond::{Priority, ThreadPool};
use rayon::prelude::*;

use crate::race::{Race, scatter};

const JOBS: usize = 10_000;

fn map_reduce(items: &[u64]) -> u64 {
    let mapped = black_box(items).par_iter().map(|&it| scatter(it));
    mapped.reduce(|| 0, u64::wrapping_add)
}

pub fn run(race: &Race) {
    let items = Vec::from_iter((0..1_000_000).map(scatter));
    race.time("map.reduce, 1M", || map_reduce(&items));
    race.time("filter.collect, 1M", || {
        (items.par_iter().filter(|&it| it % 3 == 0)).collect::<Vec<_>>()
    });
    race.time("par_sort, 1M", || {
        let mut items = items.clone();
        items.par_sort();
        items
    });
    race.time("par_bridge, 1M", || {
        let mapped = items.iter().par_bridge().map(|&it| scatter(it));
        mapped.reduce(|| 0, u64::wrapping_add)
    });
    rayon::scope(|_| {
        race.time("map.reduce, 1k, from a worker", || {
            map_reduce(&items[..1000])
        })
    });
    race.time("map.reduce, 1k, from outside", || {
        map_reduce(&items[..1000])
    });
    race.time("scope, 10k jobs", || {
        let mut slots = vec![0; JOBS];
        rayon::scope(|scope| {
            for (n, slot) in (0..).zip(&mut slots) {
                scope.spawn(move |_| *slot = scatter(n));
            }
        });
        slots
    });
    race.time("spawn, 10k jobs", || {
        let (sender, receiver) = mpsc::channel();
        let shared = Arc::new((AtomicUsize::new(0), sender));
        for _ in 0..JOBS {
            let shared = Arc::clone(&shared);
            rayon::spawn(move || {
                if shared.0.fetch_add(1, Relaxed) + 1 == JOBS {
                    shared.1.send(JOBS).unwrap();
                }
            });
        }
        receiver.recv().unwrap()
    });
}

/// How long a new task waits behind a `par_iter` of 1 ms items. Only in a `pool` can it be urgent.
pub fn urgent_wait(race: &Race, pool: Option<&ThreadPool>) {
    const ROW: &str = "urgent task behind a par_iter";
    let sample = |round| {
        let has_started = Arc::new(AtomicBool::new(false));
        let item = |_| {
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(1) && !has_started.load(Relaxed) {}
        };
        let long_job = || {
            (0..100 * rayon::current_num_threads())
                .into_par_iter()
                .for_each(item)
        };
        thread::scope(|threads| {
            threads.spawn(|| pool.map_or_else(long_job, |pool| pool.install(long_job)));
            thread::sleep(Duration::from_micros(10_000 + scatter(round) % 20_000));
            let ((sender, wait), asked) = (mpsc::channel(), Instant::now());
            let urgent = move || sender.send(asked.elapsed()).unwrap();
            match pool {
                Some(pool) => pool.post_with(Priority::High, urgent).unwrap(),
                None => rayon::spawn(urgent),
            }
            let wait = wait.recv().unwrap();
            has_started.store(true, Relaxed);
            wait
        })
    };
    if race.has(ROW) {
        race.report(ROW, (0..11).map(sample).collect(), ());
    }
}
