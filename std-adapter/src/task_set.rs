//! Many handles, and their results as they come.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::{fmt, mem};

use futures_util::Stream;

use crate::group::Node;
use crate::platform::checked::Call;
use crate::scheduler::{Scheduler, context, yield_point};
use crate::sync::Mutex;
use crate::{Instant, Platform, StdPlatform, TaskError, TaskHandle, WorkerId};

/// Gives the results of many tasks in the order in which they finish, to a thread or as a [`Stream`].
///
/// Each result comes with the index that [`push`](Self::push) gave its handle. It costs time
/// logarithmic in the size of the set. The handles may be
/// of closures or futures, and of different pools. Dropping the set drops them.
///
/// ```
/// use millpond::{TaskSet, ThreadPool};
///
/// let pool = ThreadPool::new(2);
/// let mut squares: TaskSet<usize> = (0..10).map(|n| pool.submit(move || n * n)).collect();
/// while let Some((index, square)) = squares.wait_next() {
///     assert_eq!(square, Ok(index * index));
/// }
/// ```
#[doc(alias = "JoinSet", alias = "FuturesUnordered", alias = "as_completed")]
pub struct TaskSet<T, P: Platform = StdPlatform> {
    members: BTreeMap<usize, Member<T, P>>,
    pushed: usize,
    inbox: Arc<Mutex<Inbox>>,
    /// The reader has already tried to run each member before this index.
    tried: usize,
    /// The members before this index have been promoted.
    promoted: usize,
    /// `Some` if the last reader was inside a task, with its id if it was a worker. Another reader may
    /// be able to run what that one could not, so a change resets `tried`.
    helper: Option<Option<WorkerId>>,
    /// A member's group that shares a cap with the reader, who lends it its turn while it waits.
    lend_to: Option<(Arc<Scheduler>, Weak<Node>)>,
}

struct Member<T, P: Platform> {
    handle: TaskHandle<T, P>,
    /// Puts its index in the inbox.
    waker: Waker,
}

/// The indices of the members whose wakers have been woken, in that order.
#[derive(Default)]
struct Inbox {
    woken: VecDeque<usize>,
    reader: Option<Waker>,
}

struct Notifier(Arc<Mutex<Inbox>>, usize);

impl Wake for Notifier {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let reader = self.0.with(|inbox| {
            inbox.woken.push_back(self.1);
            inbox.reader.take()
        });
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl<T> TaskSet<T> {
    /// An empty set. On another platform, use `default`.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<T, P: Platform> TaskSet<T, P> {
    /// Adds a handle, and returns its index: 0, 1, 2 and so on. None is used twice.
    pub fn push(&mut self, mut handle: TaskHandle<T, P>) -> usize {
        let index = self.pushed;
        self.pushed += 1;
        let waker = Waker::from(Arc::new(Notifier(Arc::clone(&self.inbox), index)));
        if handle.listen(&waker, false) {
            waker.wake_by_ref();
        }
        self.members.insert(index, Member { handle, waker });
        index
    }

    /// Blocks until a task has finished, and gives its index and result. `None` if the set is empty.
    ///
    /// A worker runs one of the set's own waiting tasks meanwhile only if no other thread could, so that
    /// a slow task does not hide a quicker result. A task that is still waiting at its deadline expires
    /// then, even if no worker is free.
    ///
    /// On a worker, this can [deadlock](crate::Builder::max_spare_threads) if the system refuses to start
    /// a spare thread.
    ///
    /// # Panics
    ///
    /// If it comes to a handle that had already been awaited to the end.
    #[doc(alias = "join_next")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn wait_next(&mut self) -> Option<(usize, Result<T, TaskError>)> {
        let _call = Call::enter("wait_next");
        let helper = context::with(|context| {
            let worker = context.local.map(|me| me.worker.id);
            context.frame.map(|_| worker)
        });
        if mem::replace(&mut self.helper, helper) != helper {
            (self.tried, self.lend_to) = (0, None);
        }
        loop {
            if let finished @ Some(_) = self.take_finished(helper.is_some()) {
                return finished;
            }
            let first = self.members.values().next()?.handle.task();
            // A pool that has gone has woken all of its tasks' waiters.
            let Some(pool) = first.with_owner(|pool, _| Arc::clone(pool)) else {
                continue;
            };
            if helper.is_none() || !self.help_next() {
                self.promote_all();
                self.park(&pool);
            }
        }
    }

    /// How many results have yet to be taken.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// [Cancels](TaskHandle::cancel) every task, in order of index, and returns how many that ended at
    /// once. They stay in the set until their results are taken.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn cancel_all(&self) -> usize {
        let _call = Call::enter("cancel_all");
        let members = self.members.values();
        members.filter(|member| member.handle.cancel()).count()
    }

    /// Reads the inbox as far as the first result. A reader that `helps` polls the futures that need it.
    fn take_finished(&mut self, helps: bool) -> Option<(usize, Result<T, TaskError>)> {
        loop {
            let index = self.inbox.with(|Inbox { woken, .. }| {
                woken.shrink_to(4 * woken.len().max(256).next_power_of_two());
                woken.pop_front()
            })?;
            let Some(member) = self.members.get_mut(&index) else {
                continue;
            };
            if member.handle.task().state().is_done() || member.listen(helps) {
                let member = self.members.remove(&index)?;
                self.lend_to = self.lend_to.take().filter(|_| !self.members.is_empty());
                return Some((index, member.handle.join()));
            } else if helps {
                member.help();
            }
        }
    }

    /// Runs the oldest member that needs the reader, and returns whether there was one.
    fn help_next(&mut self) -> bool {
        for (&index, member) in self.members.range_mut(self.tried..) {
            self.tried = index + 1;
            let task = member.handle.task();
            task.with_owner(|pool, group| {
                if let Some(group) = group.filter(|_| pool.shares_cap(group)) {
                    self.lend_to = Some((Arc::clone(pool), Arc::downgrade(group)));
                }
            });
            if (task.route().is_future && member.listen(true)) || member.help() {
                return true;
            }
        }
        false
    }

    fn promote_all(&mut self) {
        if context::with(|context| context.frame.is_some()) {
            let first_new = mem::replace(&mut self.promoted, self.pushed);
            for (_, member) in self.members.range(first_new..) {
                let task = member.handle.task();
                task.with_owner(|pool, group| pool.promote(task, group));
            }
        }
    }

    /// Has `reader` woken when the next member is. Returns false if the inbox is not empty.
    fn register_reader(&self, reader: &Waker) -> bool {
        // The earlier waker is dropped outside the lock.
        let mut reader = Some(reader.clone());
        self.inbox.with(|inbox| {
            mem::swap(&mut inbox.reader, &mut reader);
            inbox.woken.is_empty()
        })
    }

    fn park(&self, pool: &Arc<Scheduler>) {
        let mut has_result = || self.inbox.with(|inbox| !inbox.woken.is_empty());
        if !pool.os().linger(&mut has_result) {
            let (pool, lend_to) = match &self.lend_to {
                Some((pool, group)) => (pool, group.upgrade()),
                None => (pool, None),
            };
            let thread = pool.current_thread();
            pool.without_permit(lend_to.as_ref(), || {
                while self.register_reader(thread.waker()) {
                    thread.park_until(Instant::NEVER);
                }
            });
        }
    }
}

impl<T, P: Platform> Member<T, P> {
    fn listen(&mut self, helps: bool) -> bool {
        self.handle.listen(&self.waker, helps)
    }

    fn help(&self) -> bool {
        let task = self.handle.task();
        let help = |pool: &Arc<Scheduler>, group: Option<&Arc<Node>>| {
            pool.needs_caller(task, group) && {
                yield_point();
                pool.help(task, group)
            }
        };
        task.state().is_queued() && task.with_owner(help) == Some(true)
    }
}

/// As [`wait_next`](TaskSet::wait_next), but it never blocks, and never runs a task. It gives `None`
/// whenever the set is empty, and goes on if more is pushed.
impl<T, P: Platform> Stream for TaskSet<T, P> {
    type Item = (usize, Result<T, TaskError>);

    #[cfg_attr(feature = "mock", track_caller)]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let call = Call::enter("await");
        loop {
            let finished = self.take_finished(false);
            if finished.is_some() || self.is_empty() {
                return Poll::Ready(finished);
            }
            self.promote_all();
            if self.register_reader(context.waker()) {
                call.suspends();
                return Poll::Pending;
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len(), Some(self.len()))
    }
}

impl<T, P: Platform> Unpin for TaskSet<T, P> {}

impl<T, P: Platform> Default for TaskSet<T, P> {
    fn default() -> Self {
        Self {
            members: BTreeMap::new(),
            pushed: 0,
            inbox: Arc::default(),
            tried: 0,
            promoted: 0,
            helper: None,
            lend_to: None,
        }
    }
}

impl<T, P: Platform> Extend<TaskHandle<T, P>> for TaskSet<T, P> {
    fn extend<I: IntoIterator<Item = TaskHandle<T, P>>>(&mut self, handles: I) {
        handles.into_iter().for_each(|handle| _ = self.push(handle));
    }
}

impl<T, P: Platform> FromIterator<TaskHandle<T, P>> for TaskSet<T, P> {
    fn from_iter<I: IntoIterator<Item = TaskHandle<T, P>>>(handles: I) -> Self {
        let mut set = Self::default();
        set.extend(handles);
        set
    }
}

impl<T, P: Platform> fmt::Debug for TaskSet<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskSet")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
