//! Groups and lanes that are found by key, inside one parent, and so keep ending and being made again.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use millpond::{Group, RejectionPolicy, Spawner, ThreadPool};

const CAP: usize = 3;
const BOUND: usize = 32;
const TENANTS: usize = 3;
const LANES: usize = 2;

pub struct Keys {
    pub parent: Group,
    running: Arc<AtomicUsize>,
    lanes: [[Arc<Lane>; LANES]; TENANTS],
}

/// The books of one key, which outlast its lane.
#[derive(Default)]
struct Lane {
    /// Held across a post, so that the numbers enter the lane in order.
    last_posted: Mutex<u64>,
    last_run: Mutex<u64>,
}

impl Keys {
    pub fn new(pool: &ThreadPool) -> Self {
        let parent = pool
            .group()
            .weight(2)
            .max_running(CAP)
            .max_queue_size(BOUND);
        Self {
            parent: parent
                .rejection_policy(RejectionPolicy::Reject)
                .build()
                .unwrap(),
            running: Arc::default(),
            lanes: Default::default(),
        }
    }

    fn tenant(&self, key: usize) -> Spawner {
        let builder = self.parent.group().weight(1 + key as u32 % 3);
        builder.get_or_build(key).unwrap().spawner()
    }

    /// A refusal is as good an outcome as any: the audit counts them.
    pub fn submit(&self, task: impl FnOnce() + Send + 'static) {
        let running = self.running.clone();
        let task = move || {
            assert!(
                running.fetch_add(1, Relaxed) < CAP,
                "a parent passed its cap"
            );
            task();
            millpond::blocking(std::thread::yield_now);
            running.fetch_sub(1, Relaxed);
        };
        // A key that is used once would show as a leak if anything of it stayed.
        if fastrand::u8(0..4) == 0 {
            let tenant = self.tenant(fastrand::usize(TENANTS..));
            return drop(tenant.lane(fastrand::u64(..)).post(task));
        }
        let (tenant, key) = (fastrand::usize(..TENANTS), fastrand::usize(..LANES));
        let lane = self.lanes[tenant][key].clone();
        let mut last_posted = self.lanes[tenant][key].last_posted.lock().unwrap();
        *last_posted += 1;
        let number = *last_posted;
        drop(self.tenant(tenant).lane(key).post(move || {
            let mut last_run = lane.last_run.try_lock().expect("a key's tasks overlap");
            assert!(*last_run < number, "a key's tasks are out of order");
            *last_run = number;
            task();
        }));
    }
}
