//! Proof that every task ran, at the price of one uncontended store a task.
//!
//! Tasks are numbered from 1, and each adds its number to a sum that only its thread writes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

type Sum = CachePadded<AtomicU64>;

static SUMS: Mutex<Vec<&Sum>> = Mutex::new(Vec::new());
/// The sums of threads that have ended. Reusing them keeps `total` quick.
static UNUSED: Mutex<Vec<&Sum>> = Mutex::new(Vec::new());

struct Mine(&'static Sum);

impl Drop for Mine {
    fn drop(&mut self) {
        UNUSED.lock().unwrap().push(self.0);
    }
}

thread_local! {
    static MINE: Mine = Mine(UNUSED.lock().unwrap().pop().unwrap_or_else(|| {
        let sum = Box::leak(Box::default());
        SUMS.lock().unwrap().push(sum);
        sum
    }));
}

/// The body of a tiny task.
#[inline]
pub fn record(number: u64) {
    MINE.with(|Mine(sum)| sum.store(sum.load(Relaxed) + number, Relaxed));
}

pub fn sum_up_to(tasks: u64) -> u64 {
    tasks * (tasks + 1) / 2
}

fn total() -> u64 {
    let sums = SUMS.lock().unwrap();
    sums.iter().map(|sum| sum.load(Relaxed)).sum()
}

/// Times `post`, which starts the tasks `1..=tasks`, until all have run. Gives nanoseconds a task.
///
/// What `post` returns is kept until then. Panics if a task is lost or runs twice.
pub fn time<T>(tasks: u64, post: impl FnOnce() -> T) -> f64 {
    let expected = total() + sum_up_to(tasks);
    let start = Instant::now();
    let _kept = post();
    while total() < expected {
        let elapsed = start.elapsed();
        assert!(elapsed < Duration::from_secs(60), "a task was lost");
        // Rare enough to leave the workers alone, and often enough to be at most 1% late.
        thread::sleep(elapsed / 100);
    }
    let elapsed = start.elapsed();
    assert_eq!(total(), expected, "a task ran twice");
    elapsed.as_nanos() as f64 / tasks as f64
}
