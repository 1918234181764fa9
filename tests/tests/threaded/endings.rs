//! Every way a task can end, crossed with everything its owner can do to the handle, and when.

use std::time::Duration;

use futures::executor::block_on;
use millpond::{
    CancelSource, Metrics, Priority, RejectionPolicy, TaskError, TaskHandle, TaskOptions,
    TaskStatus, ThreadPool,
};
use millpond_tests::{
    DropCounter, DropToken, Gate, Log, Probe, occupy, poll_with, settle, waker_from, watchdog,
};

/// What becomes of the task if its handle is left alone.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Returns,
    Panics,
    Drains,
    TokenCancelled,
    Cleared,
    Abandoned,
    Expires,
    Shed,
    Evicted,
    RunsOnCaller,
    Discarded,
    QueueFull,
    Stopped,
    BornCancelled,
    BornExpired,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Keep,
    Poll,
    Drop,
    PollThenDrop,
    Cancel,
    CancelOnDrop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Submitted,
    Running,
    Ended,
    PoolDropped,
}

impl Ending {
    fn status(self) -> TaskStatus {
        match self {
            Self::Returns | Self::Drains | Self::RunsOnCaller => TaskStatus::Completed,
            Self::Panics => TaskStatus::Panicked,
            Self::TokenCancelled | Self::Cleared | Self::Abandoned | Self::BornCancelled => {
                TaskStatus::Cancelled
            }
            Self::Expires | Self::Shed | Self::BornExpired => TaskStatus::Expired,
            Self::Evicted => TaskStatus::Evicted,
            Self::Discarded => TaskStatus::Discarded,
            Self::QueueFull | Self::Stopped => TaskStatus::Rejected,
        }
    }

    fn policy(self) -> RejectionPolicy {
        match self {
            Self::Evicted => RejectionPolicy::EvictLowest,
            Self::RunsOnCaller => RejectionPolicy::CallerRuns,
            Self::Discarded => RejectionPolicy::Discard,
            _ => RejectionPolicy::Reject,
        }
    }

    fn finds_queue_full(self) -> bool {
        matches!(self, Self::RunsOnCaller | Self::Discarded | Self::QueueFull)
    }

    fn is_queued(self) -> bool {
        !self.finds_queue_full()
            && !matches!(
                self,
                Self::Stopped | Self::BornCancelled | Self::BornExpired
            )
    }

    fn runs_on_worker(self) -> bool {
        matches!(self, Self::Returns | Self::Panics | Self::Drains)
    }
}

/// The holder of the handle, who acts once, at the chosen moment.
struct Owner {
    handle: Option<TaskHandle<DropToken, Probe>>,
    action: Action,
    moment: Moment,
    wakes: Log<()>,
    expects_wake: bool,
}

impl Owner {
    fn reach(&mut self, moment: Moment) {
        if moment != self.moment {
            return;
        }
        let mut handle = self.handle.take().unwrap();
        if matches!(self.action, Action::Poll | Action::PollThenDrop) && !handle.is_finished() {
            let wakes = self.wakes.clone();
            assert!(poll_with(&mut handle, &waker_from(move || wakes.push(()))).is_pending());
            self.expects_wake = self.action == Action::Poll;
        }
        match self.action {
            Action::Keep | Action::Poll => self.handle = Some(handle),
            Action::Drop | Action::PollThenDrop => drop(handle),
            Action::CancelOnDrop => drop(handle.cancel_on_drop()),
            Action::Cancel => {
                let was_queued = handle.status() == TaskStatus::Queued;
                assert_eq!(handle.cancel(), was_queued);
                self.handle = Some(handle);
            }
        }
    }
}

fn check(ending: Ending, action: Action, moment: Moment) {
    const SECOND: Duration = Duration::from_secs(1);

    let cancels = matches!(action, Action::Cancel | Action::CancelOnDrop);
    let prevented = cancels && moment == Moment::Submitted && ending.is_queued();
    let expected = if prevented {
        TaskStatus::Cancelled
    } else {
        ending.status()
    };

    let (probe, source, unread_panics) = (Probe::new(), CancelSource::new(), Log::new());
    let hook_log = unread_panics.clone();
    let pool = ThreadPool::builder()
        .thread_count(1)
        .max_queue_size(1)
        .rejection_policy(ending.policy())
        .drain_on_shutdown(ending != Ending::Abandoned)
        .on_panic(move |_| hook_log.push(()))
        .build_on(probe.clone())
        .unwrap();
    let (before, during) = (occupy(&pool), Gate::new());
    // Every task but the one under test completes.
    let mut others = 1;
    let mut post_another = |priority: Priority| {
        pool.post_with(priority, || {}).unwrap();
        others += 1;
    };

    let mut options = TaskOptions::new()
        .cancel_token(source.token())
        .deadline_in(SECOND);
    match ending {
        Ending::Stopped => pool.stop(),
        Ending::BornCancelled => source.cancel(),
        Ending::BornExpired => options = options.deadline_in(Duration::ZERO),
        _ if ending.finds_queue_full() => post_another(Priority::Normal),
        _ => {}
    }
    let (closures, results, runs) = (DropCounter::new(), DropCounter::new(), Log::new());
    let (captured, count_run, wait) = (closures.token(), runs.task(()), during.waiter());
    let same_results = results.clone();
    let handle = pool.submit_with(options, move || {
        let _captured = captured;
        count_run();
        if ending.runs_on_worker() {
            wait();
        }
        assert!(ending != Ending::Panics, "as planned");
        same_results.token()
    });
    assert_eq!(handle.is_finished(), !ending.is_queued());
    let mut owner = Owner {
        handle: Some(handle),
        action,
        moment,
        wakes: Log::new(),
        expects_wake: false,
    };

    owner.reach(Moment::Submitted);
    match ending {
        Ending::Drains | Ending::Abandoned => pool.stop(),
        Ending::TokenCancelled => source.cancel(),
        Ending::Cleared => assert_eq!(pool.clear(), usize::from(!prevented)),
        Ending::Expires | Ending::Shed => probe.advance(SECOND),
        _ => {}
    }
    if matches!(ending, Ending::Shed | Ending::Evicted) {
        post_another(Priority::High);
    }
    before.open();
    if ending.runs_on_worker() && !prevented {
        during.wait_for(1);
    }
    owner.reach(Moment::Running);
    during.open();
    let mut metrics = settle(&pool);
    assert_eq!(closures.count(), 1);
    owner.reach(Moment::Ended);
    drop(pool);
    owner.reach(Moment::PoolDropped);

    metrics.completed -= others;
    assert_eq!(
        (metrics.submitted - others, count_of(&metrics, expected)),
        (1, 1)
    );
    assert_eq!(owner.wakes.count(), usize::from(owner.expects_wake));
    let was_read = owner.handle.is_some();
    if let Some(handle) = owner.handle {
        assert_eq!((handle.status(), results.count()), (expected, 0));
        let result = if action == Action::Poll {
            block_on(handle)
        } else {
            handle.join()
        };
        assert_eq!(status_of(&result), expected);
    }
    let (completed, panicked) = (
        expected == TaskStatus::Completed,
        expected == TaskStatus::Panicked,
    );
    assert_eq!(runs.count(), usize::from(completed || panicked));
    assert_eq!(
        (closures.count(), results.count()),
        (1, usize::from(completed))
    );
    assert_eq!(unread_panics.count(), usize::from(panicked && !was_read));
}

fn count_of(metrics: &Metrics, status: TaskStatus) -> u64 {
    match status {
        TaskStatus::Completed => metrics.completed,
        TaskStatus::Panicked => metrics.panicked,
        TaskStatus::Cancelled => metrics.cancelled,
        TaskStatus::Expired => metrics.expired,
        TaskStatus::Evicted => metrics.evicted,
        TaskStatus::Discarded => metrics.discarded,
        TaskStatus::Rejected => metrics.rejected,
        other => panic!("{other} is not an outcome"),
    }
}

fn status_of<T>(result: &Result<T, TaskError>) -> TaskStatus {
    match result {
        Ok(_) => TaskStatus::Completed,
        Err(TaskError::Panicked(_)) => TaskStatus::Panicked,
        Err(TaskError::Cancelled) => TaskStatus::Cancelled,
        Err(TaskError::Expired) => TaskStatus::Expired,
        Err(TaskError::Evicted) => TaskStatus::Evicted,
        Err(TaskError::Discarded) => TaskStatus::Discarded,
        Err(TaskError::Rejected(_)) => TaskStatus::Rejected,
        Err(other) => panic!("unknown error: {other}"),
    }
}

#[test]
fn every_task_ends_once_is_dropped_once_and_is_counted_as_its_handle_says() {
    use Action::*;
    use Ending::*;

    let _watchdog = watchdog();
    for ending in [
        Returns,
        Panics,
        Drains,
        TokenCancelled,
        Cleared,
        Abandoned,
        Expires,
        Shed,
        Evicted,
        RunsOnCaller,
        Discarded,
        QueueFull,
        Stopped,
        BornCancelled,
        BornExpired,
    ] {
        for action in [Keep, Poll, Drop, PollThenDrop, Cancel, CancelOnDrop] {
            for moment in [
                Moment::Submitted,
                Moment::Running,
                Moment::Ended,
                Moment::PoolDropped,
            ] {
                if moment != Moment::Running || ending.runs_on_worker() {
                    // Shown only on failure, where the last line names the case.
                    println!("{ending:?}, {action:?} when {moment:?}");
                    check(ending, action, moment);
                }
            }
        }
    }
}
