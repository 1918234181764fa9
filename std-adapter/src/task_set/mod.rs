//! Many handles, and their results as they come.

mod helper;
mod inbox;

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use futures_util::Stream;
use millpond_core::internal::{Owner, Shared, Watch};
use rustc_hash::FxHashMap;

use self::helper::Helper;
use self::inbox::{Inbox, Reader};
use crate::platform::checked::Call;
use crate::{Instant, Platform, StdPlatform, TaskError, TaskHandle, current, this_worker};

/// Gives the results of many tasks in the order in which they finish, to a thread or as a [`Stream`].
///
/// Each result comes with the index that [`push`](Self::push) gave its handle. It costs the same
/// however many are in the set, and logarithmic time for a task with a deadline. The handles may be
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
    members: FxHashMap<usize, Member<T, P>>,
    pushed: usize,
    /// Those before this have been asked whether they died before they were pushed.
    examined: usize,
    inbox: Arc<Inbox<P>>,
    /// Those for which no alarm has been set. A thread watches the clock itself.
    deadlines: BTreeSet<(Instant, usize)>,
    /// Some member's, for its platform.
    owner: Option<Shared<dyn Owner<P>>>,
    helper: Helper<P>,
}

struct Member<T, P: Platform> {
    handle: TaskHandle<T, P>,
    /// Puts its index in the inbox.
    waker: Waker,
    /// Has that woken when its token is cancelled and, once the set is awaited, at its deadline.
    watch: Watch,
}

impl<T> TaskSet<T> {
    /// An empty set. On another platform, use `default`.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<T, P: Platform> TaskSet<T, P> {
    /// Adds a handle, and returns its index: 0, 1, 2 and so on. None is used twice.
    pub fn push(&mut self, handle: TaskHandle<T, P>) -> usize {
        let index = self.pushed;
        self.pushed += 1;
        let waker = self.inbox.waker(index);
        if handle.0.poll_finished(&waker).is_ready() {
            waker.wake_by_ref();
        }
        self.deadlines.extend(deadlines_of(&handle, index));
        self.owner.get_or_insert_with(|| handle.0.owner());
        let member = Member {
            watch: handle.0.watch(Instant::NEVER),
            handle,
            waker,
        };
        self.members.insert(index, member);
        index
    }

    /// Blocks until a task has finished, and gives its index and result. `None` if the set is empty.
    ///
    /// A worker runs the set's own waiting tasks meanwhile, the oldest first, as it would to
    /// [`join`](TaskHandle::join) them. A task that is still waiting at its deadline expires then,
    /// even if no worker is free.
    ///
    /// # Panics
    ///
    /// If it comes to a handle that had already been awaited to the end.
    #[doc(alias = "join_next")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn wait_next(&mut self) -> Option<(usize, Result<T, TaskError>)> {
        let _call = Call::enter("wait_next");
        loop {
            if let finished @ Some(_) = self.take_finished() {
                return finished;
            }
            let owner = self.owner.clone()?;
            let platform = owner.platform();
            let me = platform.current();
            let may_help = this_worker::inside() || current::is_in_any_group();
            if self.examine_next() || self.expire_next(platform) || (may_help && self.help(&me)) {
                continue;
            }
            let until = self.next_deadline().min(self.helper.keep_time(&me));
            if self.inbox.wait(Reader::Thread(me.clone())) {
                let timeout = (until != Instant::NEVER).then(|| until - platform.now());
                let handle_of = |index| Some(&self.members.get(&index)?.handle);
                self.helper
                    .wait(&*owner, handle_of, || platform.park(&me, timeout));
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
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_unstable_by_key(|&(index, _)| index);
        members.iter().filter(|it| it.1.handle.cancel()).count()
    }

    /// Reads the inbox as far as the first result.
    fn take_finished(&mut self) -> Option<(usize, Result<T, TaskError>)> {
        loop {
            let index = self.inbox.next()?;
            let Some(Member { handle, waker, .. }) = self.members.get(&index) else {
                continue;
            };
            if handle.0.poll_finished(waker).is_ready() || handle.0.end_if_dead() {
                return Some((index, self.remove(index)?.join()));
            }
            self.helper.retry(index);
        }
    }

    fn remove(&mut self, index: usize) -> Option<TaskHandle<T, P>> {
        let Member { handle, .. } = self.members.remove(&index)?;
        deadlines_of(&handle, index).for_each(|it| _ = self.deadlines.remove(&it));
        self.helper.forget(index);
        if self.members.is_empty() {
            (self.owner, self.examined) = (None, self.pushed);
            self.helper = Helper::new(self.pushed);
        }
        Some(handle)
    }

    /// Ends a new member that died before the set could be told. Returns whether there was one.
    fn examine_next(&mut self) -> bool {
        while self.examined < self.pushed {
            self.examined += 1;
            if self.end_if_dead(self.examined - 1) {
                return true;
            }
        }
        false
    }

    fn next_deadline(&self) -> Instant {
        self.deadlines.first().map_or(Instant::NEVER, |it| it.0)
    }

    /// Attends to the earliest deadline, if it has come. Returns whether it had.
    fn expire_next(&mut self, platform: &P) -> bool {
        let has_come = !self.deadlines.is_empty() && self.next_deadline() <= platform.now();
        if has_come && let Some((_, index)) = self.deadlines.pop_first() {
            self.end_if_dead(index);
        }
        has_come
    }

    fn end_if_dead(&self, index: usize) -> bool {
        (self.members.get(&index)).is_some_and(|member| member.handle.0.end_if_dead())
    }

    fn help(&mut self, me: &P::Thread) -> bool {
        let handle_of = |index| Some(&self.members.get(&index)?.handle);
        self.helper.help(me, self.pushed, handle_of)
    }

    /// Hands the deadlines over to the pools' alarm threads.
    fn set_alarms(&mut self) {
        // The latest first: the watch for a member's earliest covers the other.
        for (deadline, index) in mem::take(&mut self.deadlines).into_iter().rev() {
            if let Some(member) = self.members.get_mut(&index) {
                member.watch = member.handle.0.watch(deadline);
            }
        }
    }
}

fn deadlines_of<T, P: Platform>(
    handle: &TaskHandle<T, P>,
    index: usize,
) -> impl Iterator<Item = (Instant, usize)> + use<T, P> {
    let deadlines = handle.0.deadlines().into_iter();
    (deadlines.filter(|&at| at != Instant::NEVER)).map(move |at| (at, index))
}

/// As [`wait_next`](TaskSet::wait_next), but it never blocks, and never runs a task. It gives `None`
/// whenever the set is empty, and goes on if more is pushed.
impl<T, P: Platform> Stream for TaskSet<T, P> {
    type Item = (usize, Result<T, TaskError>);

    #[cfg_attr(feature = "mock", track_caller)]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let call = Call::enter("await");
        loop {
            let finished = self.take_finished();
            if finished.is_some() || self.is_empty() {
                return Poll::Ready(finished);
            }
            if !self.examine_next() {
                self.set_alarms();
                if self.inbox.wait(Reader::Task(context.waker().clone())) {
                    call.suspends();
                    return Poll::Pending;
                }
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
            members: FxHashMap::default(),
            pushed: 0,
            examined: 0,
            inbox: Arc::new(Inbox::new()),
            deadlines: BTreeSet::new(),
            owner: None,
            helper: Helper::new(0),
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
