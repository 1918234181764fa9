//! Pools whose threads are counted.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use millpond::{Builder, Platform, ThreadPool, WorkerId};
use millpond_tests::{Gate, Probe, eventually};

/// The threads that are between their hooks.
#[derive(Clone, Default)]
pub struct Roll(Arc<Mutex<(BTreeSet<u32>, usize)>>);

impl Roll {
    pub fn taken_by(&self, builder: Builder) -> Builder {
        let (starts, stops) = (self.clone(), self.clone());
        let start = move |id: WorkerId| {
            let (live, started) = &mut *starts.0.lock().unwrap();
            assert!(live.insert(id.get()));
            *started += 1;
        };
        // A failure poisons the lock, so the test hears of it though the pool contains the panic.
        let stop = move |id: WorkerId| assert!(stops.0.lock().unwrap().0.remove(&id.get()));
        builder.on_thread_start(start).on_thread_stop(stop)
    }

    pub fn live(&self) -> Vec<u32> {
        self.0.lock().unwrap().0.iter().copied().collect()
    }

    pub fn ever_started(&self) -> usize {
        self.0.lock().unwrap().1
    }

    #[track_caller]
    pub fn wait_for(&self, ids: &[u32]) {
        eventually(&format!("the threads are {ids:?}"), || self.live() == ids);
    }
}

pub fn threads(count: usize) -> Builder {
    ThreadPool::builder().thread_count(count)
}

pub fn start(builder: Builder) -> (ThreadPool<Probe>, Probe, Roll) {
    start_on(builder, Probe::new())
}

pub fn start_on(builder: Builder, probe: Probe) -> (ThreadPool<Probe>, Probe, Roll) {
    let roll = Roll::default();
    let pool = roll.taken_by(builder).build_on(probe.clone()).unwrap();
    pool.wait_idle().unwrap();
    (pool, probe, roll)
}

/// Starts `count` tasks that last until the gate opens.
#[track_caller]
pub fn hold<P: Platform>(pool: &ThreadPool<P>, count: usize) -> Gate {
    let gate = Gate::new();
    (0..count).for_each(|_| pool.post(gate.waiter()).unwrap());
    gate.wait_for(count);
    gate
}

/// A task that is blocking until the gate opens.
pub fn blocked_at(gate: &Gate) -> impl FnOnce() + Send + use<> {
    let wait = gate.waiter();
    move || millpond::blocking(wait)
}
