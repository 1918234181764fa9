//! What is ready to run on a context, and the sleep of its thread when nothing is.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};

use async_task::Runnable;
use millpond_core::internal::{Mutex, park_until, rejected};
use millpond_core::{Instant, Platform, RejectReason, Rejected};

use crate::scheduler::Wakeups;
use crate::sleep::ContextClock;

/// The queue never shrinks below this capacity, so that a steady flow does not reallocate.
const MIN_CAPACITY: usize = 1024;

pub(super) enum Ready {
    Task(Runnable),
    /// The future given to `block_on`. It may borrow, so it stays on that call's stack.
    Root,
}

/// When [`ReadyQueue::next`] gives up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    Forever,
    /// No task is left, ready or suspended.
    Empty,
    EmptyOrStopped,
}

pub(super) struct ReadyQueue<P: Platform> {
    platform: P,
    owner: P::Thread,
    state: Mutex<P::Lock, State>,
    sleeps: Wakeups,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Ready>,
    /// A waker for every unfinished task. Holding it also means that no other thread can drop a
    /// task's last reference, and so its future.
    ///
    /// Not a slab, where one survivor of a burst would keep every slot before its own.
    tasks: BTreeMap<u64, Waker>,
    admitted: u64,
    root_is_queued: bool,
    owner_is_asleep: bool,
    stop_requested: bool,
    closed: bool,
}

impl<P: Platform> ReadyQueue<P> {
    /// The caller becomes the owner: the one thread that may call [`next`](Self::next).
    pub(super) fn new(platform: P) -> Self {
        Self {
            owner: platform.current(),
            platform,
            state: Mutex::new(State::default()),
            sleeps: Wakeups::default(),
        }
    }

    /// Turns `work` into a ready task, or hands it back if the queue is closed.
    ///
    /// `into_task` is called under the lock, and must keep the registration in the task's future.
    pub(super) fn admit<W>(
        self: &Arc<Self>,
        work: W,
        into_task: impl FnOnce(W, Registration<P>) -> Runnable,
    ) -> Result<(), Rejected<W>> {
        self.notify(|state| {
            if state.closed {
                return Err(rejected(RejectReason::Stopped, work));
            }
            state.admitted += 1;
            let registration = Registration {
                queue: Arc::clone(self),
                key: state.admitted,
            };
            let task = into_task(work, registration);
            state.tasks.insert(state.admitted, task.waker());
            state.ready.push_back(Ready::Task(task));
            Ok(())
        })
    }

    /// Queues a new root future at the back. A late wake of the previous one may have left an entry,
    /// which is removed.
    pub(super) fn queue_new_root(&self) {
        self.state.with(|state| {
            if mem::replace(&mut state.root_is_queued, true) {
                state.ready.retain(|ready| !matches!(ready, Ready::Root));
            }
            state.ready.push_back(Ready::Root);
        });
    }

    /// Takes the oldest ready work, sleeping until there is some.
    pub(super) fn next(&self, until: Until) -> Option<Ready> {
        loop {
            if self.sleeps.next() != Instant::NEVER {
                self.sleeps.ring(self.platform.now());
            }
            let (next, sleep) = self.state.with(|state| {
                let stopped =
                    until == Until::EmptyOrStopped && mem::take(&mut state.stop_requested);
                let give_up = stopped || (until != Until::Forever && state.tasks.is_empty());
                let next = if give_up { None } else { state.pop() };
                state.owner_is_asleep = next.is_none() && !give_up;
                (next, state.owner_is_asleep)
            });
            if !sleep {
                return next;
            }
            // Read after the thread counts as asleep: a timer that is set meanwhile shows here or wakes it.
            park_until(&self.platform, &self.owner, self.sleeps.next());
        }
    }

    pub(super) fn len(&self) -> usize {
        self.state.with(|state| state.ready.len())
    }

    pub(super) fn request_stop(&self) {
        self.notify(|state| state.stop_requested = true);
    }

    /// Refuses new tasks from now on. Those already admitted can still be woken.
    pub(super) fn close(&self) {
        self.state.with(|state| state.closed = true);
    }

    /// Whoever still awaits a sleep, or comes to, is told that it is cancelled.
    pub(super) fn stop_clock(&self) {
        self.sleeps.close();
    }

    pub(super) fn wake_all_tasks(&self) {
        let tasks = self.state.with(|state| state.tasks.clone());
        tasks.into_values().for_each(Waker::wake);
    }

    /// Changes the state, then wakes the owner to look at it.
    fn notify<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let change = |state: &mut State| (change(state), mem::take(&mut state.owner_is_asleep));
        let (result, asleep) = self.state.with(change);
        if asleep {
            P::unpark(&self.owner);
        }
        result
    }
}

impl State {
    fn pop(&mut self) -> Option<Ready> {
        let next = self.ready.pop_front()?;
        if matches!(next, Ready::Root) {
            self.root_is_queued = false;
        }
        // Shrink as the queue drains, since a task that keeps waking itself never lets it become
        // empty.
        let capacity = self.ready.capacity();
        if capacity > MIN_CAPACITY && self.ready.len() < capacity / 4 {
            self.ready.shrink_to(capacity / 2);
        }
        Some(next)
    }
}

impl<P: Platform> ContextClock for ReadyQueue<P> {
    fn now(&self) -> Instant {
        self.platform.now()
    }

    fn wakeups(&self) -> &Wakeups {
        &self.sleeps
    }

    fn wake_timekeeper(&self) {
        self.notify(|_| ());
    }
}

/// The queue is the waker of its root future.
impl<P: Platform> Wake for ReadyQueue<P> {
    fn wake(self: Arc<Self>) {
        self.notify(|state| {
            if !mem::replace(&mut state.root_is_queued, true) {
                state.ready.push_back(Ready::Root);
            }
        });
    }
}

/// Counts a task as unfinished until dropped, which happens on the owner's thread.
pub(super) struct Registration<P: Platform> {
    queue: Arc<ReadyQueue<P>>,
    key: u64,
}

impl<P: Platform> Registration<P> {
    /// What waking the task does.
    pub(super) fn scheduler(&self) -> impl Fn(Runnable) + Send + Sync + use<P> {
        let queue = Arc::clone(&self.queue);
        move |task| queue.notify(|state| state.ready.push_back(Ready::Task(task)))
    }
}

impl<P: Platform> Drop for Registration<P> {
    fn drop(&mut self) {
        let waker = self.queue.state.with(|state| state.tasks.remove(&self.key));
        drop(waker);
    }
}
