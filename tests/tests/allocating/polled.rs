//! The scheduler with no threads. The cases that every port shares run under QEMU, in `examples/polled`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use millpond::StdPlatform;
use millpond_core::Priority::{High, Low, Normal};
use millpond_core::polled::{self, ResultSlot};
use millpond_core::{Config, Instant, Panic, Platform, TaskError, TaskOptions};
use millpond_tests::{Ledger, Log, assert_balanced, eventually, poll_with, watchdog};

#[derive(Default)]
struct Board {
    nanos: AtomicU64,
    wants_poll: AtomicBool,
}

impl polled::Platform for Board {
    type Lock = <StdPlatform as Platform>::Lock;

    fn now(&self) -> Instant {
        at(self.nanos.load(SeqCst))
    }

    fn request_poll(&self) {
        self.wants_poll.store(true, SeqCst);
    }

    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        catch_unwind(AssertUnwindSafe(f)).map_err(Panic::from)
    }
}

type Pool = polled::Scheduler<Board, 4, 32, 2>;

const fn at(nanos: u64) -> Instant {
    Instant::from_nanos(nanos)
}

fn started(bound: usize) -> &'static Pool {
    let pool = Box::leak(Box::new(Pool::new(Board::default(), Config::new())));
    pool.start_with(bound).unwrap();
    pool
}

fn slot<T>() -> &'static ResultSlot<Board, T> {
    Box::leak(Box::default())
}

fn take_request(pool: &Pool) -> bool {
    pool.platform().wants_poll.swap(false, SeqCst)
}

#[test]
fn a_poll_says_when_timed_work_is_due_and_forgets_spent_deadlines() {
    let (pool, log) = (started(4), Log::new());
    pool.post_after(Duration::from_nanos(50), log.task("timed"))
        .unwrap();
    assert!(take_request(pool));
    pool.post_with(TaskOptions::new().deadline_at(at(20)), log.task("queued"))
        .unwrap();
    assert_eq!((pool.poll(), log.take()), (Some(at(50)), vec!["queued"]));
    pool.platform().nanos.store(49, SeqCst);
    assert_eq!((pool.poll(), log.take()), (Some(at(50)), vec![]));
    pool.platform().nanos.store(50, SeqCst);
    assert_eq!((pool.poll(), log.take()), (None, vec!["timed"]));
}

#[test]
fn timed_and_queued_work_take_turns_across_single_steps() {
    let (pool, log) = (started(4), Log::new());
    for _ in 0..2 {
        pool.post(log.task('q')).unwrap();
        pool.post_after(Duration::ZERO, log.task('t')).unwrap();
    }
    for ran in "tqtq".chars() {
        assert_eq!(
            (pool.poll_once(), log.take()),
            (Some(Instant::ZERO), vec![ran])
        );
    }
    assert_eq!(pool.poll_once(), None);
}

#[test]
fn a_poll_from_a_task_runs_nothing_and_is_made_up_for() {
    let (pool, log) = (started(4), Log::new());
    let mut nested = pool.submit(slot(), || pool.poll()).unwrap();
    pool.post(log.task(())).unwrap();
    assert!(take_request(pool));
    assert_eq!(pool.poll_once(), Some(Instant::ZERO));
    assert_eq!((nested.try_join(), log.count()), (Some(Ok(None)), 0));
    assert!(take_request(pool));
}

#[test]
fn a_caught_panic_reaches_its_handle_and_the_poll_goes_on() {
    let pool = started(4);
    let fail = || -> u8 { std::panic::resume_unwind(Box::new(())) };
    let mut failed = pool.submit(slot(), fail).unwrap();
    let mut next = pool.submit(slot(), || 7).unwrap();
    pool.poll();
    assert!(matches!(
        failed.try_join(),
        Some(Err(TaskError::Panicked(_)))
    ));
    assert_eq!(next.try_join(), Some(Ok(7)));
}

/// An executor may run the poller between any two of the producers, and ahead of the one it woke.
#[test]
fn producers_on_the_pollers_own_executor_all_get_room() {
    for head_start in 0..4 {
        let (pool, woken) = (started(1), Log::new());
        pool.post(|| ()).unwrap();
        let mut producers = [Low, Normal, High]
            .map(|priority| Some(Box::pin(pool.post_when_ready(priority, || ()))));
        let mut ready = Vec::new();
        let mut turn = |index: usize| {
            let waker = woken.waker(move || index);
            let producer: &mut Option<Pin<Box<_>>> = &mut producers[index];
            producer.take_if(|it| poll_with(it, &waker).map(Result::unwrap).is_ready());
        };
        (0..3).for_each(&mut turn);
        (0..head_start).for_each(|_| _ = pool.poll_once());
        for _ in 0..100 {
            _ = pool.poll_once();
            ready.extend(woken.take());
            if !ready.is_empty() {
                turn(ready.remove(0));
            }
        }
        assert_eq!(pool.metrics().completed, 4, "a head start of {head_start}");
    }
}

#[test]
fn racing_pollers_never_overlap_and_miss_no_task_or_stop() {
    const EACH: u64 = 500;
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    let (_watchdog, pool) = (watchdog(), started(2));
    let task = || {
        assert_eq!(RUNNING.fetch_add(1, SeqCst), 0);
        thread::yield_now();
        RUNNING.fetch_sub(1, SeqCst);
    };
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !HAS_ENDED.load(SeqCst) {
                    if take_request(pool) {
                        pool.poll();
                    }
                    thread::yield_now();
                }
            });
        }
        let produce = || {
            (0..EACH).for_each(|_| {
                futures::executor::block_on(pool.post_when_ready(Normal, task)).unwrap()
            })
        };
        let other = scope.spawn(produce);
        produce();
        other.join().unwrap();
        let mut end = pin!(pool.shutdown_async());
        eventually("the end", || poll_with(&mut end, Waker::noop()).is_ready());
        HAS_ENDED.store(true, SeqCst);
    });
    assert_eq!(pool.metrics().completed, 2 * EACH);
    assert_balanced(&pool.metrics());
}

#[test]
fn a_whole_life_allocates_nothing() {
    static LEDGER: Ledger = Ledger::new();
    let (pool, slot) = (started(1), slot());
    LEDGER.enrol();
    let before = LEDGER.allocations();
    let options = TaskOptions::new().deadline_at(at(9));
    let mut handle = pool.try_submit(options, slot, || 7).unwrap();
    let mut room = pin!(pool.post_when_ready(High, || ()));
    assert!(poll_with(&mut room, Waker::noop()).is_pending());
    pool.post_every(Duration::from_nanos(1), || ()).unwrap();
    pool.platform().nanos.store(1, SeqCst);
    pool.poll();
    assert!(matches!(
        poll_with(&mut room, Waker::noop()),
        Poll::Ready(Ok(()))
    ));
    let mut end = pin!(pool.shutdown_async());
    assert!(poll_with(&mut end, Waker::noop()).is_pending());
    assert_eq!(pool.poll(), None);
    assert!(poll_with(&mut end, Waker::noop()).is_ready());
    assert_eq!(
        (handle.try_join(), pool.metrics().completed),
        (Some(Ok(7)), 3)
    );
    assert_eq!(LEDGER.allocations(), before);
}
