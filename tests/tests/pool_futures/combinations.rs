//! Every way for a future to behave, against every way and moment of disturbing it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};

use millpond::mock::{self, MockPlatform};
use millpond::{CancelSource, TaskError, TaskStatus};
use millpond_tests::{Log, assert_balanced, block_on, millis, workers};

use crate::props::{Bell, deadline};

/// The future's life, in milliseconds. The only worker is busy from 0 to 10 and from 40 to 60. The
/// first poll is from 10 to 20, the wake at 50, and the last poll from 60 to 70.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Moment {
    Queued = 5,
    FirstPoll = 15,
    Suspended = 30,
    SuspendedAndNoWorkerFree = 45,
    Woken = 55,
    LastPoll = 65,
    Finished = 75,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Wake,
    DropHandle,
    Cancel,
    CancelAll,
    Token,
    Deadline,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Panic {
    Never,
    InLastPoll,
    InFuturesDrop,
    InOutputsDrop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reader {
    Joins,
    Awaits,
    DropsHandleAtTheEnd,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    moment: Moment,
    event: Event,
    panic: Panic,
    reader: Reader,
    is_grouped: bool,
}

/// Unwinds without calling the process's panic hook.
fn panic_quietly() {
    std::panic::resume_unwind(Box::new("told to"));
}

struct Subject {
    case: Case,
    mock: MockPlatform,
    heard: Pin<Box<dyn Future<Output = ()> + Send>>,
    log: Log<&'static str>,
}

struct Output(Case, Log<&'static str>);

impl Future for Subject {
    type Output = Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Output> {
        let is_ready = self.heard.as_mut().poll(context).is_ready();
        if is_ready || self.mock.elapsed() == millis(10) {
            self.mock.sleep(millis(10));
        }
        if !is_ready {
            return Poll::Pending;
        }
        if self.case.panic == Panic::InLastPoll {
            panic_quietly();
        }
        Poll::Ready(Output(self.case, self.log.clone()))
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.log.push("future");
        if self.case.panic == Panic::InFuturesDrop {
            panic_quietly();
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.1.push("output");
        if self.0.panic == Panic::InOutputsDrop {
            panic_quietly();
        }
    }
}

impl Case {
    fn expected(self) -> TaskStatus {
        match self.event {
            Event::Cancel | Event::CancelAll | Event::Token if self.moment < Moment::LastPoll => {
                TaskStatus::Cancelled
            }
            Event::Deadline if self.moment < Moment::LastPoll => TaskStatus::Expired,
            // Later, the worker's second task keeps the pool open until the wake.
            Event::Stop if self.moment <= Moment::Suspended => TaskStatus::Cancelled,
            _ if self.panic == Panic::InLastPoll => TaskStatus::Panicked,
            _ => TaskStatus::Completed,
        }
    }

    /// When a reader that waits from the event onwards is released.
    fn released_at(self) -> u64 {
        match (self.expected(), self.event, self.moment) {
            (TaskStatus::Completed | TaskStatus::Panicked, _, moment) => 70.max(moment as u64),
            (_, Event::Stop, Moment::Queued) | (_, _, Moment::FirstPoll) => 20,
            (_, _, moment) => moment as u64,
        }
    }

    fn run(self, mock: &MockPlatform) {
        let unread_panics = Arc::new(AtomicUsize::new(0));
        let count = unread_panics.clone();
        let builder = workers(1).on_panic(move |_| _ = count.fetch_add(1, SeqCst));
        let pool = builder.build_on(mock.clone()).unwrap();
        let (source, bell, log) = (CancelSource::new(), Bell::default(), Log::new());
        let sleep_until = |mock: &MockPlatform, at| mock.sleep(millis(at) - mock.elapsed());
        let busy = |mock: MockPlatform, length| move || mock.sleep(millis(length));

        pool.post(busy(mock.clone(), 10)).unwrap();
        sleep_until(mock, 1);
        let spawner = if self.is_grouped {
            pool.group().max_running(1).build().unwrap().spawner()
        } else {
            pool.spawner()
        };
        let spawner = match self.event {
            Event::Token => spawner.with(source.token()),
            Event::Deadline => spawner.with(deadline(self.moment as u64 - 1)),
            _ => spawner,
        };
        let mut handle = Some(spawner.spawn_future(Subject {
            case: self,
            mock: mock.clone(),
            heard: Box::pin(bell.heard()),
            log: log.clone(),
        }));
        let (clock, root, rung) = (mock.clone(), pool.spawner(), bell.clone());
        let stagehand = mock.spawn_thread(move || {
            sleep_until(&clock, 40);
            _ = root.post(busy(clock.clone(), 20));
            sleep_until(&clock, 50);
            rung.ring();
        });

        sleep_until(mock, self.moment as u64);
        match self.event {
            Event::Wake => bell.wakers().iter().for_each(Waker::wake_by_ref),
            Event::DropHandle => handle = None,
            Event::Cancel => _ = handle.as_ref().unwrap().cancel(),
            Event::CancelAll => _ = pool.cancel_all(),
            Event::Token => source.cancel(),
            Event::Deadline => {}
            Event::Stop => pool.stop(),
        }
        let outcome = match self.reader {
            Reader::Joins => handle.take().map(|it| it.join()),
            Reader::Awaits => handle.take().map(|it| block_on(mock, it)),
            Reader::DropsHandleAtTheEnd => None,
        };
        let (expected, is_read) = (self.expected(), outcome.is_some());
        if let Some(outcome) = outcome {
            let status = match &outcome {
                Ok(_) => TaskStatus::Completed,
                Err(TaskError::Panicked(_)) => TaskStatus::Panicked,
                Err(TaskError::Cancelled) => TaskStatus::Cancelled,
                Err(TaskError::Expired) => TaskStatus::Expired,
                Err(other) => panic!("{self:?}: {other}"),
            };
            let seen = (status, mock.elapsed(), log.count());
            assert_eq!(seen, (expected, millis(self.released_at()), 1), "{self:?}");
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(outcome)));
        }
        stagehand.join();
        pool.shutdown();
        assert!(handle.is_none_or(|it| it.status() == expected), "{self:?}");

        let metrics = pool.metrics();
        assert_balanced(&metrics);
        let counted = [metrics.panicked, metrics.cancelled, metrics.expired];
        let statuses = [
            TaskStatus::Panicked,
            TaskStatus::Cancelled,
            TaskStatus::Expired,
        ];
        assert_eq!(
            counted,
            statuses.map(|it| u64::from(it == expected)),
            "{self:?}"
        );
        assert_eq!(pool.suspended(), 0, "{self:?}");
        let unread = usize::from(expected == TaskStatus::Panicked && !is_read);
        assert_eq!(unread_panics.load(SeqCst), unread, "{self:?}");

        // Its wakers outlive the pool, and keep nothing of the user's.
        drop((pool, spawner));
        bell.ring();
        let dropped = &["future", "output"][..=usize::from(expected == TaskStatus::Completed)];
        assert_eq!(log.take(), dropped, "{self:?}");
    }
}

#[test]
fn a_future_ends_once_and_on_time_whatever_happens_to_it() {
    use {Event::*, Moment::*, Panic::*, Reader::*};

    let moments = [
        Queued,
        FirstPoll,
        Suspended,
        SuspendedAndNoWorkerFree,
        Woken,
        LastPoll,
        Finished,
    ];
    let mut seed = 0;
    for moment in moments {
        for event in [Wake, DropHandle, Cancel, CancelAll, Token, Deadline, Stop] {
            for panic in [Never, InLastPoll, InFuturesDrop, InOutputsDrop] {
                for reader in [Joins, Awaits, DropsHandleAtTheEnd] {
                    for is_grouped in [false, true] {
                        let case = Case {
                            moment,
                            event,
                            panic,
                            reader,
                            is_grouped,
                        };
                        seed += 1;
                        mock::run(seed, move |mock| case.run(mock));
                    }
                }
            }
        }
    }
}

/// The same events with no time between them, so that the seed decides the order.
#[test]
fn a_future_ends_once_when_everything_happens_at_once() {
    mock::explore(0..600, |mock| {
        let pool = Arc::new(workers(2).build_on(mock.clone()).unwrap());
        let (source, bell, log) = (CancelSource::new(), Bell::default(), Log::new());
        let spawner = match mock.seed() % 2 {
            0 => pool.group().max_running(1).build().unwrap().spawner(),
            _ => pool.spawner(),
        };
        let (heard, dropped) = (bell.heard(), millpond_tests::OnDrop::new(log.task(())));
        let handle = spawner.with(source.token()).spawn_future(async {
            crate::props::yield_now().await;
            heard.await;
            drop(dropped);
        });
        let waker = mock.spawn_thread(move || bell.ring());
        let (other, way) = (pool.clone(), mock.seed() / 2 % 4);
        let disturber = mock.spawn_thread(move || match way {
            0 => source.cancel(),
            1 => _ = other.cancel_all(),
            2 => other.stop(),
            _ => {}
        });
        let was_ended = way == 3 && handle.cancel();
        let outcome = handle.join();
        assert!(outcome == Err(TaskError::Cancelled) || (outcome.is_ok() && !was_ended));
        assert_eq!(log.count(), 1);
        waker.join();
        disturber.join();
        pool.shutdown();
        assert_balanced(&pool.metrics());
        assert_eq!(
            (pool.metrics().completed, pool.suspended()),
            (outcome.is_ok().into(), 0)
        );
    });
}
