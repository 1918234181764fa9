//! Order and capacity, for a worker's queue and for a `TaskQueue` on its own.

use std::sync::Barrier;
use std::thread;

use millpond::Priority::{High, Highest, Low, Lowest, Normal};
use millpond::{
    Priority, QueuePolicy, RejectReason, Task, TaskError, TaskId, TaskQueue, TaskStatus, ThreadPool,
};
use millpond_tests::{
    DropCounter, Gate, Log, occupy, pinned, queue_lengths, settle, watchdog, worker,
};

const ARRIVALS: [Priority; 8] = [Normal, Low, Highest, Normal, Lowest, High, Highest, Low];
const ORDERS: [(QueuePolicy, [usize; 8]); 3] = [
    (QueuePolicy::Priority, [2, 6, 5, 0, 3, 1, 7, 4]),
    (QueuePolicy::Fifo, [0, 1, 2, 3, 4, 5, 6, 7]),
    (QueuePolicy::Lifo, [7, 6, 5, 4, 3, 2, 1, 0]),
];

fn bounded(threads: usize, bound: usize) -> ThreadPool {
    let builder = ThreadPool::builder().thread_count(threads);
    builder.max_queue_size(bound).build().unwrap()
}

fn task(id: u64) -> Task {
    Task::new(TaskId::new(id).unwrap(), || {})
}

#[test]
fn each_worker_has_its_own_exact_bound() {
    let _watchdog = watchdog();
    let pool = bounded(2, 3);
    let _gate = occupy(&pool);
    for (n, lengths) in [(1, [3, 0]), (2, [3, 3])] {
        let queue = pool.worker(worker(n)).unwrap();
        assert!(queue.is_empty());
        for _ in 0..3 {
            assert!(!queue.is_full());
            pool.post_with(pinned(n), || {}).unwrap();
        }
        let refusal = pool.post_with(pinned(n), || {}).unwrap_err();
        assert_eq!(refusal.reason(), RejectReason::QueueFull);
        assert!(queue.is_full() && !queue.is_empty());
        assert_eq!((queue.id(), queue.max_queue_size()), (worker(n), 3));
        assert_eq!(queue_lengths(&pool), lengths);
    }
    assert_eq!(pool.pending(), 6);
    assert!(pool.worker(worker(3)).is_none());
}

#[test]
fn a_task_frees_exactly_its_own_place_when_it_starts() {
    let _watchdog = watchdog();
    let pool = bounded(1, 4);
    let first = occupy(&pool);
    let second = Gate::new();
    pool.post(second.waiter()).unwrap();
    (0..3).for_each(|_| pool.post(|| {}).unwrap());
    assert!(pool.post(|| {}).is_err());

    first.open();
    second.wait_for(1);
    assert_eq!(pool.pending(), 3);
    pool.post(|| {}).unwrap();
    assert!(pool.post(|| {}).is_err());
}

#[test]
fn the_default_and_the_largest_bound_refuse_nothing() {
    let _watchdog = watchdog();
    for pool in [ThreadPool::new(1), bounded(1, 0), bounded(1, usize::MAX)] {
        let gate = occupy(&pool);
        (0..10_000).for_each(|_| pool.post(|| {}).unwrap());
        assert_eq!(pool.pending(), 10_000);
        assert!(!pool.worker(worker(1)).unwrap().is_full());
        gate.open();
        assert_eq!(settle(&pool).completed, 10_001);
    }
}

#[test]
fn a_pool_runs_tasks_in_the_order_of_its_queue_policy() {
    let _watchdog = watchdog();
    for (policy, expected) in ORDERS {
        let builder = ThreadPool::builder().thread_count(1).queue_policy(policy);
        let pool = builder.build().unwrap();
        let (gate, log) = (occupy(&pool), Log::new());
        for (n, priority) in ARRIVALS.into_iter().enumerate() {
            pool.post_with(priority, log.task(n)).unwrap();
        }
        gate.open();
        settle(&pool);
        assert_eq!(log.take(), expected, "{policy}");
    }
}

#[test]
fn a_task_with_no_priority_takes_the_default_of_its_pool() {
    let _watchdog = watchdog();
    let raised = ThreadPool::builder().thread_count(1).default_priority(High);
    for (pool, expected) in [
        (ThreadPool::new(1), ["high", "normal", "unset", "low"]),
        (raised.build().unwrap(), ["unset", "high", "normal", "low"]),
    ] {
        let (gate, log) = (occupy(&pool), Log::new());
        pool.post_with(Low, log.task("low")).unwrap();
        pool.post_with(Normal, log.task("normal")).unwrap();
        pool.post(log.task("unset")).unwrap();
        pool.post_with(High, log.task("high")).unwrap();
        gate.open();
        settle(&pool);
        assert_eq!(log.take(), expected);
    }
}

#[test]
fn an_urgent_task_overtakes_a_backlog_that_the_worker_has_begun() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let (first, second, log) = (occupy(&pool), Gate::new(), Log::new());
    pool.post(second.waiter()).unwrap();
    (1..200).for_each(|n| pool.post(log.task(n)).unwrap());
    first.open();
    second.wait_for(1);

    pool.post(log.task(200)).unwrap();
    pool.post_with(High, log.task(0)).unwrap();
    second.open();
    settle(&pool);
    assert_eq!(log.take(), Vec::from_iter(0..=200));
}

#[test]
fn a_full_queue_refuses_even_the_highest_priority() {
    let _watchdog = watchdog();
    let pool = bounded(1, 1);
    let gate = occupy(&pool);
    let lowest = pool.submit_with(Lowest, || "kept");
    let refusal = pool.post_with(Highest, || {}).unwrap_err();
    assert_eq!(refusal.reason(), RejectReason::QueueFull);
    gate.open();
    assert_eq!(lowest.join(), Ok("kept"));
}

#[test]
fn shrinking_a_worker_keeps_its_tasks_and_refuses_until_below_the_bound() {
    let _watchdog = watchdog();
    let pool = bounded(2, 4);
    let _gate = occupy(&pool);
    let queued: Vec<_> = (0..4).map(|_| pool.submit_with(pinned(1), || {})).collect();
    let first = pool.worker(worker(1)).unwrap();
    first.set_max_queue_size(2);
    assert_eq!((first.len(), first.max_queue_size()), (4, 2));
    assert_eq!(pool.worker(worker(2)).unwrap().max_queue_size(), 4);

    for handle in &queued[..3] {
        assert!(pool.post_with(pinned(1), || {}).is_err());
        assert!(handle.cancel());
    }
    pool.post_with(pinned(1), || {}).unwrap();
    assert!(pool.post_with(pinned(1), || {}).is_err());

    first.set_max_queue_size(0);
    (0..100).for_each(|_| pool.post_with(pinned(1), || {}).unwrap());
}

#[test]
fn clear_cancels_every_queued_task_and_leaves_running_ones() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    let (gate, drops) = (Gate::new(), DropCounter::new());
    let running = [1, 2].map(|n| {
        let wait = gate.waiter();
        pool.handle_with(pinned(n), move |context| {
            wait();
            context.is_cancelled()
        })
    });
    gate.wait_for(2);
    let queued = [1, 2].map(|n| pool.submit_with(pinned(n), drops.task()));
    for priority in ARRIVALS {
        pool.post_with(priority, drops.task()).unwrap();
    }

    assert_eq!(pool.clear(), 10);
    assert_eq!((drops.count(), pool.pending(), pool.clear()), (10, 0, 0));
    for handle in queued {
        assert_eq!(handle.join(), Err(TaskError::Cancelled));
    }
    gate.open();
    assert_eq!(running.map(|handle| handle.join()), [Ok(false), Ok(false)]);
    assert_eq!(pool.submit(|| "still open").join(), Ok("still open"));
    assert_eq!(settle(&pool).cancelled, 10);
}

#[test]
fn a_task_queue_pops_in_the_order_of_its_policy() {
    for (policy, expected) in ORDERS {
        let (queue, log) = (TaskQueue::with_policy(0, policy), Log::new());
        for (n, priority) in ARRIVALS.into_iter().enumerate() {
            // Ids fall as tasks arrive, so ordering by id would be noticed.
            let task = Task::new(TaskId::new(100 - n as u64).unwrap(), log.task(n));
            queue.push(task.with_priority(priority)).unwrap();
        }
        while let Some(task) = queue.pop() {
            task.run();
        }
        assert_eq!(log.take(), expected, "{policy}");
    }
}

#[test]
fn peek_describes_the_next_task_and_leaves_it_queued() {
    let queue = TaskQueue::new(0);
    assert!(queue.peek().is_none() && queue.pop().is_none());
    let first = task(1);
    assert_eq!(first.priority(), Normal);
    assert_eq!(first.status(), TaskStatus::Created);
    queue.push(first).unwrap();
    queue.push(task(2).with_priority(High)).unwrap();

    let next = queue.peek().unwrap();
    assert_eq!((next.id.get(), next.priority), (2, High));
    assert_eq!((next.status, queue.len()), (TaskStatus::Queued, 2));
    let popped = queue.pop().unwrap();
    assert_eq!(
        (popped.id(), popped.status()),
        (next.id, TaskStatus::Queued)
    );
}

#[test]
fn a_full_task_queue_hands_the_task_back_untouched() {
    let (queue, log) = (TaskQueue::new(1), Log::new());
    queue.push(task(1).with_priority(Lowest)).unwrap();
    assert!(queue.is_full() && queue.is_bounded());

    let urgent = Task::new(TaskId::new(2).unwrap(), log.task("ran"));
    let refusal = queue.push(urgent.with_priority(Highest)).unwrap_err();
    assert_eq!(refusal.reason(), RejectReason::QueueFull);
    let urgent = refusal.into_inner();
    assert_eq!(urgent.status(), TaskStatus::Created);
    urgent.run();
    assert_eq!(log.take(), ["ran"]);
    assert_eq!(queue.pop().unwrap().id().get(), 1);

    queue.set_max_size(0);
    assert!(!queue.is_bounded());
}

#[test]
fn clearing_or_dropping_a_task_queue_drops_each_closure_once() {
    let (queue, drops) = (TaskQueue::new(0), DropCounter::new());
    let fill = || {
        for id in (1..=100).filter_map(TaskId::new) {
            queue.push(Task::new(id, drops.task())).unwrap();
        }
    };
    fill();
    assert_eq!((queue.clear(), drops.count()), (100, 100));
    assert!(queue.is_empty());
    fill();
    drop(queue);
    assert_eq!(drops.count(), 200);
}

#[test]
fn racing_threads_neither_overfill_a_task_queue_nor_pop_a_task_twice() {
    let _watchdog = watchdog();
    let (queue, barrier) = (TaskQueue::new(3_000), Barrier::new(4));
    let (pushed, popped) = (Log::new(), Log::new());
    thread::scope(|scope| {
        for thread in 0..4 {
            let (queue, barrier, pushed, popped) = (&queue, &barrier, &pushed, &popped);
            scope.spawn(move || {
                barrier.wait();
                for id in (1..=1_000).map(|n| thread * 1_000 + n) {
                    if queue.push(task(id)).is_ok() {
                        pushed.push(id);
                    }
                }
                barrier.wait();
                while let Some(task) = queue.pop() {
                    popped.push(task.id().get());
                }
            });
        }
    });
    let (mut pushed, mut popped) = (pushed.take(), popped.take());
    pushed.sort_unstable();
    popped.sort_unstable();
    assert_eq!(pushed.len(), 3_000);
    assert_eq!(pushed, popped);
}

#[test]
fn zero_is_not_an_id() {
    assert_eq!(TaskId::new(0), None);
    assert_eq!(millpond::WorkerId::new(0), None);
}
