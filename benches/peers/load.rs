//! Ways to keep threads busy.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier, LazyLock};
use std::thread;
use std::time::Instant;

use crate::contenders::Pool;

/// A fixed amount of arithmetic. Unlike watching the clock, it does not advance while preempted.
#[derive(Clone, Copy)]
pub struct Effort(u64);

impl Effort {
    pub fn micros(micros: u64) -> Self {
        static STEPS_PER_MILLI: LazyLock<u64> = LazyLock::new(|| {
            const STEPS: u64 = 200_000;
            let trial = |_| {
                let start = Instant::now();
                Effort(STEPS).spend();
                start.elapsed().as_nanos() as u64
            };
            STEPS * 1_000_000 / (0..20).map(trial).min().unwrap()
        });
        Self(*STEPS_PER_MILLI * micros / 1000)
    }

    #[inline(never)]
    pub fn spend(self) {
        let step = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        black_box((0..black_box(self.0)).fold(black_box(1), step));
    }
}

/// Threads that compete for the CPU until this is dropped.
pub struct Hogs {
    stop: Arc<AtomicBool>,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Hogs {
    pub fn start(count: usize) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let hog = |_| {
            let (stop, effort) = (stop.clone(), Effort::micros(100));
            thread::spawn(move || {
                while !stop.load(Relaxed) {
                    effort.spend();
                }
            })
        };
        let threads = (0..count).map(hog).collect();
        Self { stop, threads }
    }
}

impl Drop for Hogs {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.threads.drain(..).for_each(|hog| hog.join().unwrap());
    }
}

/// Occupies every worker of a pool, so that what is posted stays queued.
pub struct Hold {
    gate: Arc<(Barrier, AtomicBool)>,
    _kept: Box<dyn Send>,
}

impl Hold {
    pub fn workers(pool: &impl Pool, workers: usize) -> Self {
        let gate = Arc::new((Barrier::new(workers + 1), AtomicBool::new(false)));
        let occupy = |_| {
            let gate = gate.clone();
            pool.post(move || {
                let (barrier, released) = &*gate;
                barrier.wait();
                barrier.wait();
                while !released.load(Relaxed) {
                    thread::yield_now();
                }
            })
        };
        let _kept = Box::new((0..workers).map(occupy).collect::<Vec<_>>());
        gate.0.wait();
        Self { gate, _kept }
    }

    /// Wakes the workers, calls `last`, and only then lets them at the queue.
    pub fn release_after<T>(&self, last: impl FnOnce() -> T) -> T {
        let (barrier, released) = &*self.gate;
        barrier.wait();
        let value = last();
        released.store(true, Relaxed);
        value
    }

    pub fn release(&self) {
        self.release_after(|| ());
    }
}
