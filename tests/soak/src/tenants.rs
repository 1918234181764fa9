//! The groups of a pool under test, whose terms keep changing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use millpond::{CancelSource, Group, Spawner, TaskOptions, ThreadPool};

use crate::keys::Keys;

pub struct Tenants {
    /// A serial lane, whose cap never changes.
    lane: Group,
    in_lane: Arc<AtomicUsize>,
    others: [Group; 3],
    keys: Keys,
    /// Never cancelled, so a child that stayed with it would show as a leak.
    parent: CancelSource,
}

impl Tenants {
    pub fn new(pool: &ThreadPool) -> Self {
        let hasty = pool.group().max_queue_delay(Duration::from_micros(200));
        let others = [
            pool.group().weight(3),
            pool.group().max_running(2),
            hasty.adaptive_lifo(true),
        ];
        Self {
            lane: pool.group().max_running(1).build().unwrap(),
            in_lane: Arc::default(),
            others: others.map(|group| group.build().unwrap()),
            keys: Keys::new(pool),
            parent: CancelSource::new(),
        }
    }

    /// Hands a task to some group, in some way.
    pub fn submit<F: FnOnce() + Send + 'static>(
        &self,
        pool: &ThreadPool,
        options: TaskOptions,
        new_task: impl Fn() -> F + Send + 'static,
    ) {
        let task = new_task();
        let group = fastrand::choice(&self.others).unwrap();
        match fastrand::u32(0..32) {
            0 => drop(group.submit_with(options, task).join()),
            1 => drop(group.submit_with(options, task).cancel_on_drop()),
            2 => drop(group.with(options).scope(|scope| scope.spawn(task))),
            3 => drop(group.post_with(options, move || {
                task();
                drop(Spawner::current().unwrap().submit(new_task()).join());
            })),
            4 => {
                let request = self.parent.child();
                drop(group.with(request.token()).post_with(options, task));
                request.cancel();
            }
            5 => {
                if let Ok(timer) = group.post_after(Duration::from_micros(5), task) {
                    timer.cancel();
                }
            }
            6 => {
                let passing = pool.group().weight(fastrand::u32(1..=10_000));
                drop(passing.build().unwrap().post_with(options, task));
            }
            7 => {
                drop(group.post_with(options, task));
                Self::disturb(group);
            }
            8..16 => {
                let in_lane = self.in_lane.clone();
                drop(self.lane.post_with(options, move || {
                    assert_eq!(in_lane.fetch_add(1, Relaxed), 0, "a lane's tasks overlap");
                    task();
                    // Long enough for a second task to be caught inside.
                    millpond::blocking(std::thread::yield_now);
                    in_lane.fetch_sub(1, Relaxed);
                }));
            }
            16..24 => self.keys.submit(task),
            _ => drop(group.post_with(options, task)),
        }
    }

    pub fn any_spawner(&self) -> Spawner {
        fastrand::choice(&self.others).unwrap().spawner()
    }

    fn disturb(group: &Group) {
        match fastrand::u32(0..8) {
            0 => _ = group.cancel_all(),
            1 => group.wait_idle().unwrap(),
            2..4 => group.set_max_running(fastrand::usize(0..4)),
            4..7 => group.set_max_queue_size(fastrand::usize(0..16)),
            _ if group.busy_time().is_zero() => {}
            _ => group.set_weight(fastrand::u32(1..=10_000)).unwrap(),
        }
    }

    /// The pool must be idle.
    pub fn audit(&self) {
        let groups = self.others.iter().chain([&self.lane, &self.keys.parent]);
        for m in groups.map(Group::metrics) {
            let unrun = m.cancelled + m.expired + m.evicted + m.discarded + m.rejected;
            let ended = m.completed + m.panicked + unrun;
            assert_eq!(
                (m.submitted, m.pending, m.active),
                (ended, 0, 0),
                "a group: {m:?}"
            );
        }
    }
}
