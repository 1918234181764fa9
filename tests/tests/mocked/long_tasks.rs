//! A long task does not strand the tasks that are queued behind it, however busy the pool is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use millpond::{Priority, QueuePolicy, TaskOptions, WorkerId};
use millpond_tests::{HOUR, Kind, Log, Plan, Rig, SECOND, millis, worker};

/// Tasks that each post another, so that the free workers never run out.
#[derive(Clone, Copy, Debug)]
struct Load {
    priority: Priority,
    task_time: Duration,
    /// Whether the successors are pinned to the free workers.
    pinned: bool,
    /// Whether the long task is timed work.
    behind_a_timer: bool,
}

const LOAD: Load = Load {
    priority: Priority::Normal,
    task_time: millis(1),
    pinned: false,
    behind_a_timer: false,
};

#[derive(Clone)]
struct Stream {
    rig: Rig,
    load: Load,
    started: Arc<AtomicUsize>,
    length: usize,
}

impl Stream {
    /// Is one task of the stream. Returns how many started before it.
    fn run(self, home: WorkerId) -> usize {
        let earlier = self.started.fetch_add(1, SeqCst);
        if earlier < self.length {
            let mut options = TaskOptions::from(self.load.priority);
            if self.load.pinned {
                options = options.affinity(home);
            }
            let next = self.clone();
            _ = self.rig.try_post(options, move || _ = next.run(home));
        }
        self.rig.mock.sleep(self.load.task_time);
        earlier
    }
}

fn each_task_behind_the_long_one_starts_in_time(rig: &Rig, load: Load) {
    let Plan { workers, bound, .. } = rig.plan;
    let (depth, slack) = match bound {
        0 => (6, 128),
        _ => (bound - 1, bound),
    };
    let allowance = |place: usize| 2 * workers * (place + slack);

    (1..workers).for_each(|index| rig.occupy_worker(index, SECOND));
    if load.behind_a_timer {
        rig.post_after(Duration::ZERO, rig.lasting(HOUR));
        rig.settle();
    } else {
        rig.occupy_worker(0, HOUR);
    }

    let stream = Stream {
        rig: rig.clone(),
        load,
        started: Arc::default(),
        length: allowance(bound.max(depth * workers)) + 1,
    };
    let (starts, mut stranded) = (Log::new(), 0);
    for n in 0..depth * workers {
        let (stream, log) = (stream.clone(), starts.clone());
        let home = WorkerId::from_index(1 + n % (workers - 1));
        let place = Arc::new(AtomicUsize::new(0));
        let its_place = Arc::clone(&place);
        let task = move || log.push((its_place.load(SeqCst), stream.run(home)));
        rig.try_post(load.priority, task).unwrap();
        if rig.queue_length(worker(1)) > stranded {
            stranded += 1;
            place.store(stranded, SeqCst);
        }
    }
    assert!(stranded > 0, "no task was queued behind the long one");

    rig.sleep_until(HOUR / 2);
    assert_eq!(starts.count(), depth * workers);
    for (place, earlier) in starts.take() {
        assert!(
            place == 0 || earlier < allowance(place),
            "{earlier} tasks started before number {place} in the queue"
        );
    }
}

fn explore(plan: Plan, load: Load) {
    (plan.seeds(2)).explore(load, each_task_behind_the_long_one_starts_in_time);
}

#[test]
fn the_wait_behind_a_long_task_is_bounded_at_any_size_of_pool_and_queue() {
    for kind in Kind::PER_WORKER {
        for (workers, bound) in [(2, 3), (2, 20), (4, 8), (2, 0)] {
            for pinned in [false, true] {
                let plan = Plan::new(kind).workers(workers).bound(bound);
                explore(plan, Load { pinned, ..LOAD });
            }
        }
    }
}

#[test]
fn the_wait_behind_a_long_task_is_bounded_whatever_the_tasks_are() {
    for kind in Kind::PER_WORKER {
        let plan = Plan::new(kind).workers(2).bound(8);
        for priority in [Priority::Lowest, Priority::Highest] {
            explore(plan, Load { priority, ..LOAD });
        }
        let (task_time, behind_a_timer, queue) = (Duration::ZERO, true, QueuePolicy::Fifo);
        explore(plan, Load { task_time, ..LOAD });
        explore(
            plan,
            Load {
                behind_a_timer,
                ..LOAD
            },
        );
        explore(Plan { queue, ..plan }, LOAD);
    }
}

/// Offers 5 ms tasks at twice the pool's capacity for three seconds, starting with one that lasts
/// `first`. Returns the 99th percentile of the waits of those that were accepted.
fn slow_wait(rig: &Rig, first: Duration) -> Duration {
    let (waits, start) = (Log::new(), rig.now());
    rig.try_post(TaskOptions::new(), rig.lasting(first))
        .unwrap();
    while rig.now() < start + 3 * SECOND {
        for _ in 0..rig.plan.workers {
            let (mock, waits, posted) = (rig.mock.clone(), waits.clone(), rig.now());
            _ = rig.try_post(TaskOptions::new(), move || {
                waits.push(mock.elapsed() - posted);
                mock.sleep(millis(5));
            });
        }
        rig.mock.sleep(millis(5) / 2);
    }
    rig.mock.sleep(HOUR);
    let mut waits = waits.take();
    waits.sort();
    waits[(waits.len() * 99).div_ceil(100) - 1]
}

#[test]
fn one_long_task_at_most_triples_the_slow_waits_of_an_overloaded_pool() {
    for kind in Kind::ALL {
        let bound = if kind == Kind::Cpu { 80 } else { 20 };
        let plan = Plan::new(kind).workers(4).bound(bound).seeds(1);
        plan.explore((), |rig, ()| {
            let (usual, disturbed) = (slow_wait(rig, millis(5)), slow_wait(rig, 3 * SECOND));
            assert!(disturbed <= 3 * usual, "{usual:?} became {disturbed:?}");
        });
    }
}
