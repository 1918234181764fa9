//! Serial lanes and weighted groups, as a careful user would build them on a pool that has neither.
//!
//! Both run a slice of tasks for each task that they post. Neither has bounds, priorities or counters.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use crate::contenders::{Job, Pool};

const SLICE: usize = 32;

type Queue = VecDeque<Box<dyn Job>>;

#[derive(Default)]
pub struct Lane(CachePadded<Mutex<LaneState>>);

#[derive(Default)]
struct LaneState {
    queue: Queue,
    is_scheduled: bool,
}

impl Lane {
    pub fn post(&'static self, pool: &'static impl Pool, job: impl Job) {
        let job = Box::new(job);
        let mut state = self.0.lock().unwrap();
        state.queue.push_back(job);
        if !std::mem::replace(&mut state.is_scheduled, true) {
            drop(state);
            self.schedule(pool);
        }
    }

    fn schedule(&'static self, pool: &'static impl Pool) {
        pool.post(move || {
            for _ in 0..SLICE {
                let mut state = self.0.lock().unwrap();
                let Some(job) = state.queue.pop_front() else {
                    state.is_scheduled = false;
                    return;
                };
                drop(state);
                job();
            }
            self.schedule(pool);
        });
    }
}

/// Groups that share the workers' time by weight. The group that has used least goes next.
pub struct Weighted(Mutex<Shares>);

struct Shares {
    groups: Vec<Share>,
    idle_workers: usize,
}

struct Share {
    queue: Queue,
    weight: u64,
    nanos_per_weight: u64,
}

impl Weighted {
    pub fn new(workers: usize, weights: impl Iterator<Item = u32>) -> Arc<Self> {
        let share = |weight: u32| Share {
            queue: Queue::new(),
            weight: weight.into(),
            nanos_per_weight: 0,
        };
        Arc::new(Self(Mutex::new(Shares {
            groups: weights.map(share).collect(),
            idle_workers: workers,
        })))
    }

    pub fn post(self: &Arc<Self>, pool: &impl Pool, group: usize, job: impl Job) {
        let job = Box::new(job);
        let mut shares = self.0.lock().unwrap();
        shares.groups[group].queue.push_back(job);
        if shares.idle_workers > 0 {
            shares.idle_workers -= 1;
            drop(shares);
            let this = self.clone();
            pool.post(move || this.serve());
        }
    }

    fn serve(&self) {
        let mut slice = Vec::with_capacity(SLICE);
        let mut shares = self.0.lock().unwrap();
        loop {
            let groups = shares.groups.iter_mut().enumerate();
            let ready = groups.filter(|(_, group)| !group.queue.is_empty());
            let Some((index, group)) = ready.min_by_key(|(_, group)| group.nanos_per_weight) else {
                shares.idle_workers += 1;
                return;
            };
            slice.extend(group.queue.drain(..SLICE.min(group.queue.len())));
            drop(shares);
            let start = Instant::now();
            slice.drain(..).for_each(|job| job());
            let nanos = start.elapsed().as_nanos() as u64;
            shares = self.0.lock().unwrap();
            let group = &mut shares.groups[index];
            group.nanos_per_weight += nanos / group.weight;
        }
    }
}
