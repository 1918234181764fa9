//! Parallel loops beside rayon's, each called from outside its pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use rayon::prelude::*;

use crate::contenders::{Contender, Millpond, Pool, Rayon};
use crate::load::Effort;
use crate::race::{Entrant, Workload};
use crate::standings::Row;

pub fn all(cores: usize) -> Vec<Workload> {
    let cheap = |item: &u64| (item ^ (item >> 7)).wrapping_mul(0x9e37_79b9) >> 32;
    let uneven = move |item: &u64| {
        // One in sixteen is fifty times dearer than the rest.
        Effort::micros(if item.is_multiple_of(16) { 100 } else { 2 }).spend();
        cheap(item)
    };
    let mut all = Vec::from(loops(
        cores,
        ("cheap", "a million cheap items"),
        1_000_000,
        cheap,
    ));
    all.extend(loops(
        cores,
        ("uneven", "a thousand uneven items"),
        1000,
        uneven,
    ));
    all
}

fn loops<F>(workers: usize, (name, items): (&str, &str), len: usize, f: F) -> [Workload; 3]
where
    F: Fn(&u64) -> u64 + Copy + Send + Sync + 'static,
{
    let row = |call| [Row::new(format!("`parallel_{call}`, {items}"), "ns/item")];
    let start = move || {
        (
            Millpond::start(workers).0,
            Rayon::start(workers).0,
            Input::new(len, f),
        )
    };
    let store = move |item: &u64, slot: &AtomicU64| slot.store(f(item), Relaxed);
    let add = |a, b| a + b;

    let for_each = Workload::new(format!("for-{name}"), row("for"), move || {
        let (millpond, rayon, input) = start();
        let take_sum = |input: &Input, ()| input.slots.iter().map(|s| s.swap(0, Relaxed)).sum();
        let ours = move |input: &Input| {
            let each = |index: usize| store(&input.items[index], &input.slots[index]);
            millpond.parallel_for(0..len, each).unwrap();
        };
        let theirs = move |input: &Input| {
            let each = |index: usize| store(&input.items[index], &input.slots[index]);
            rayon.install(|| (0..len).into_par_iter().for_each(each));
        };
        input.race(ours, theirs, take_sum)
    });
    let map = Workload::new(format!("map-{name}"), row("map"), move || {
        let (millpond, rayon, input) = start();
        input.race(
            move |input| millpond.parallel_map(&input.items, f).unwrap(),
            move |input| rayon.install(|| input.items.par_iter().map(f).collect()),
            |_, values: Vec<u64>| values.iter().sum(),
        )
    });
    let reduce = Workload::new(format!("reduce-{name}"), row("reduce"), move || {
        let (millpond, rayon, input) = start();
        input.race(
            move |input| millpond.parallel_reduce(&input.items, 0, f, add).unwrap(),
            move |input| rayon.install(|| input.items.par_iter().map(f).reduce(|| 0, add)),
            |_, sum| sum,
        )
    });
    [for_each, map, reduce]
}

struct Input {
    items: Vec<u64>,
    /// Where `parallel_for` puts its results.
    slots: Vec<AtomicU64>,
    serial_sum: u64,
}

impl Input {
    fn new(len: usize, f: impl Fn(&u64) -> u64) -> Arc<Self> {
        let mut random = fastrand::Rng::with_seed(len as u64);
        let items: Vec<u64> = (0..len).map(|_| random.u64(..)).collect();
        Arc::new(Self {
            slots: items.iter().map(|_| AtomicU64::new(0)).collect(),
            serial_sum: items.iter().map(f).sum(),
            items,
        })
    }

    /// `sum` adds up what a loop made, with the clock stopped.
    fn race<T: 'static>(
        self: Arc<Self>,
        ours: impl Fn(&Self) -> T + 'static,
        theirs: impl Fn(&Self) -> T + 'static,
        sum: fn(&Self, T) -> u64,
    ) -> Vec<Entrant> {
        let enter = |contender, run: Box<dyn Fn(&Self) -> T>| {
            let input = self.clone();
            Entrant::repeating(contender, move || {
                let start = Instant::now();
                let made = run(&input);
                let elapsed = start.elapsed();
                assert_eq!(sum(&input, made), input.serial_sum);
                elapsed.as_nanos() as f64 / input.items.len() as f64
            })
        };
        vec![
            enter(Contender::Millpond, Box::new(ours)),
            enter(Contender::Rayon, Box::new(theirs)),
        ]
    }
}
