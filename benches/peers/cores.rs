//! Which cores threads run on, and how far apart those are.

use std::hint::spin_loop;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use crossbeam_utils::CachePadded;

/// A cache line's round trip takes about 100 ns between cores that share a cache, and 400 otherwise.
pub const FAR_FROM_NANOS: f64 = 200.0;

/// The cores that the process started with. Empty where threads cannot be pinned.
static CORES: LazyLock<Vec<usize>> = LazyLock::new(affinity::get);

/// A host can move a virtual machine's cores at any moment, so this holds for one turn only.
#[derive(Clone, Copy, PartialEq)]
pub enum Distance {
    Near,
    Far,
}

impl Distance {
    pub fn can_be_measured() -> bool {
        CORES.len() > 1
    }

    /// Passes one atomic back and forth between the first core and the last.
    pub fn measure() -> Self {
        const BATCHES: u32 = 6;
        const TRIPS: u32 = 50;
        let ball = CachePadded::new(AtomicU32::new(0));
        let play = |side: u32, core: usize| {
            affinity::set(&[core]);
            let batch = |batch: u32| {
                let start = Instant::now();
                for trip in batch * TRIPS..(batch + 1) * TRIPS {
                    while ball.load(Relaxed) != 2 * trip + side {
                        spin_loop();
                    }
                    ball.store(2 * trip + side + 1, Relaxed);
                }
                start.elapsed()
            };
            // The quickest batch is one in which neither thread was preempted.
            (0..BATCHES).map(batch).min().unwrap() / TRIPS
        };
        let trip = thread::scope(|scope| {
            scope.spawn(|| play(1, CORES[CORES.len() - 1]));
            scope.spawn(|| play(0, CORES[0])).join().unwrap()
        });
        if (trip.as_nanos() as f64) < FAR_FROM_NANOS {
            Self::Near
        } else {
            Self::Far
        }
    }
}

/// Until it is dropped, the caller and the threads that it starts share one core.
pub struct OneCore(());

impl OneCore {
    pub fn is_possible() -> bool {
        !CORES.is_empty()
    }

    pub fn hold() -> Self {
        affinity::set(&CORES[..1]);
        Self(())
    }
}

impl Drop for OneCore {
    fn drop(&mut self) {
        affinity::set(&CORES);
    }
}

#[cfg(target_os = "linux")]
mod affinity {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub fn get() -> Vec<usize> {
        let set = sched_getaffinity(None).unwrap();
        Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)))
    }

    pub fn set(cores: &[usize]) {
        let mut set = CpuSet::new();
        cores.iter().for_each(|&core| set.set(core));
        sched_setaffinity(None, &set).unwrap();
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    pub fn get() -> Vec<usize> {
        Vec::new()
    }

    pub fn set(_: &[usize]) {
        unreachable!("there are no cores to choose from")
    }
}
