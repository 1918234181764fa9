//! Finding the dead tasks in a queue without looking at the rest.
//!
//! A task is indexed as it enters, but is not struck off as it leaves: that would cost the consumers
//! the producers' lock. Entries for tasks that have gone find nothing, and once they are half of all,
//! the index is made anew.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::task::Wake;

use crossbeam_utils::atomic::AtomicCell;
use millpond_core::internal::{Lane, Limits, Listener, QueueId};
use millpond_core::{CancelToken, Instant};

use crate::sync::lock;

/// A task's lane and sequence number.
pub(super) type Place = (Lane, u64);

pub(super) type Visitor<'a> = &'a mut dyn FnMut(Place, &Limits);

/// Shows a visitor each task in a queue that has limits.
pub(super) type Census<'a> = &'a mut dyn FnMut(Visitor<'_>);

/// Is told, under no lock, of a queue in which a token may have killed a task.
pub(crate) type OnCancel = Arc<dyn Fn(QueueId) + Send + Sync>;

/// The half under the intake's lock.
#[derive(Default)]
pub(super) struct Mortals {
    /// A task that is cancelled as it enters counts as having expired at the dawn of time.
    by_deadline: BinaryHeap<Reverse<(Instant, Place)>>,
    /// Only for a bounded queue: no other has a reason to shed them.
    by_token: BTreeMap<usize, Carriers>,
    /// Tasks noted since the index was last made, those that were there then included.
    noted: usize,
    /// Static tokens tell nobody. All here were live when their count of cancellations stood at this.
    static_tokens_live_at: Option<usize>,
}

struct Carriers {
    token: CancelToken,
    _listener: Listener,
    tasks: Vec<Place>,
}

/// The half that is read without the lock.
pub(super) struct Deaths {
    /// These three are written under the lock.
    next_deadline: AtomicCell<Instant>,
    is_tracking: AtomicBool,
    has_static_tokens: AtomicBool,
    inbox: Arc<Inbox>,
}

/// Where tokens report their cancellation.
struct Inbox {
    sources: Mutex<Vec<usize>>,
    has_news: AtomicBool,
    on_news: Option<(OnCancel, QueueId)>,
}

struct Reporter {
    inbox: Arc<Inbox>,
    source: usize,
}

impl Wake for Reporter {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut sources = lock(&self.inbox.sources);
        sources.push(self.source);
        self.inbox.has_news.store(true, Release);
    }
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        if let Some((on_cancel, queue)) = &self.on_news {
            on_cancel(*queue);
        }
    }
}

impl Inbox {
    fn retain(&self, keep: impl FnMut(&usize) -> bool) {
        let mut sources = lock(&self.sources);
        sources.retain(keep);
        self.has_news.store(!sources.is_empty(), Release);
    }

    fn take(&self) -> Vec<usize> {
        let mut sources = lock(&self.sources);
        self.has_news.store(false, Release);
        mem::take(&mut sources)
    }
}

impl Deaths {
    pub(super) fn new(on_news: Option<(OnCancel, QueueId)>) -> Self {
        Self {
            next_deadline: AtomicCell::new(Instant::NEVER),
            is_tracking: AtomicBool::new(false),
            has_static_tokens: AtomicBool::new(false),
            inbox: Arc::new(Inbox {
                sources: Mutex::default(),
                has_news: AtomicBool::new(false),
                on_news,
            }),
        }
    }

    #[inline]
    pub(super) fn next_deadline(&self) -> Instant {
        self.next_deadline.load()
    }

    /// Whether a token has reported its cancellation since the last look for the dead.
    fn has_news(&self) -> bool {
        self.inbox.has_news.load(Acquire)
    }

    pub(super) fn need_watching(&self) -> bool {
        self.next_deadline() != Instant::NEVER || self.has_news()
    }

    #[inline]
    pub(super) fn are_tracked(&self) -> bool {
        self.is_tracking.load(Relaxed)
    }

    /// The count of static cancellations is not asked here. It is the whole process's, and the locks
    /// that a mock run takes must not depend on its neighbours.
    pub(super) fn are_possible(&self, now: Instant) -> bool {
        self.next_deadline() <= now || self.has_news() || self.has_static_tokens.load(Relaxed)
    }
}

impl Mortals {
    /// So few tasks that a look at each is no cost to speak of.
    pub(super) const FEW: usize = 64;

    /// How many deadlines an emptied index keeps room for.
    const KEPT: usize = 1024;

    /// Returns whether that has lowered the next deadline.
    #[inline]
    pub(super) fn note(
        &mut self,
        deaths: &Deaths,
        task: Place,
        limits: &Limits,
        is_bounded: bool,
    ) -> bool {
        let mut deadline = limits.deadline();
        let token = limits.token().filter(|_| is_bounded);
        if deadline == Instant::NEVER && token.is_none() {
            return false;
        }
        if token.is_some_and(|token| !self.note_token(deaths, task, token)) {
            deadline = Instant::ZERO;
        }
        if deadline != Instant::NEVER {
            self.by_deadline.push(Reverse((deadline, task)));
        }
        self.noted += 1;
        if !deaths.are_tracked() {
            deaths.is_tracking.store(true, Relaxed);
        }
        let is_earlier = deadline < deaths.next_deadline();
        if is_earlier {
            deaths.next_deadline.store(deadline);
        }
        is_earlier
    }

    /// Returns false if the token is cancelled already.
    #[inline(never)]
    fn note_token(&mut self, deaths: &Deaths, task: Place, token: &CancelToken) -> bool {
        if Listener::may_miss(token) {
            self.static_tokens_live_at
                .get_or_insert_with(Listener::unheard_cancellations);
            deaths.has_static_tokens.store(true, Relaxed);
            if token.is_cancelled() {
                return false;
            }
        }
        let Some(source) = Listener::source_id(token) else {
            return true;
        };
        if let Some(carriers) = self.by_token.get_mut(&source) {
            carriers.tasks.push(task);
            return true;
        }
        let reporter = Arc::new(Reporter {
            inbox: Arc::clone(&deaths.inbox),
            source,
        });
        let nudge = Arc::clone(&deaths.inbox).into();
        let Some(_listener) = Listener::reporting(token, reporter.into(), nudge) else {
            return false;
        };
        let (token, tasks) = (token.clone(), vec![task]);
        self.by_token.insert(
            source,
            Carriers {
                token,
                _listener,
                tasks,
            },
        );
        true
    }

    /// Whether most entries are for tasks that have gone. `len` is seldom asked: it is a cache miss.
    #[inline]
    pub(super) fn is_stale(&self, len: impl FnOnce() -> usize) -> bool {
        self.noted % Self::FEW == Self::FEW - 1 && self.noted > 2 * len() + Self::FEW
    }

    /// Makes the index anew, and returns whether that has lowered the next deadline.
    pub(super) fn rebuild(
        &mut self,
        deaths: &Deaths,
        census: Census<'_>,
        is_bounded: bool,
    ) -> bool {
        self.by_deadline.clear();
        self.by_token.clear();
        (self.noted, self.static_tokens_live_at) = (0, None);
        let mut is_earlier = false;
        census(&mut |task, limits| is_earlier |= self.note(deaths, task, limits, is_bounded));
        // Last, so that nobody sees neither a report nor the deadline that has replaced it.
        deaths
            .inbox
            .retain(|source| self.by_token.contains_key(source));
        self.by_deadline.shrink_to(Self::KEPT.max(4 * self.noted));
        deaths.is_tracking.store(true, Relaxed);
        deaths
            .has_static_tokens
            .store(self.static_tokens_live_at.is_some(), Relaxed);
        is_earlier
    }

    /// As [`rebuild`](Self::rebuild), and the next deadline may rise. The caller must read it again.
    pub(super) fn tidy(&mut self, deaths: &Deaths, census: Census<'_>, is_bounded: bool) {
        self.rebuild(deaths, census, is_bounded);
        deaths.is_tracking.store(self.noted > 0, Relaxed);
        self.publish_next_deadline(deaths);
    }

    /// The tasks that are dead by `now`, and some that have gone already.
    pub(super) fn find_dead(
        &mut self,
        deaths: &Deaths,
        now: Instant,
        census: Census<'_>,
    ) -> Vec<Place> {
        let mut dead = Vec::new();
        if deaths.next_deadline() <= now {
            while let Some(&Reverse((deadline, task))) = self.by_deadline.peek()
                && deadline <= now
            {
                dead.push(task);
                self.by_deadline.pop();
            }
            self.publish_next_deadline(deaths);
        }
        for source in deaths.inbox.take() {
            // The report may be from an earlier source at the same address.
            if self
                .by_token
                .get(&source)
                .is_some_and(|it| it.token.is_cancelled())
            {
                dead.extend(
                    self.by_token
                        .remove(&source)
                        .into_iter()
                        .flat_map(|it| it.tasks),
                );
            }
        }
        let count = Listener::unheard_cancellations();
        if self.static_tokens_live_at.is_some_and(|seen| seen != count) {
            self.static_tokens_live_at = Some(count);
            census(&mut |task, limits| dead.extend(limits.is_cancelled().then_some(task)));
        }
        dead
    }

    fn publish_next_deadline(&self, deaths: &Deaths) {
        let first = self
            .by_deadline
            .peek()
            .map(|Reverse((deadline, _))| *deadline);
        deaths.next_deadline.store(first.unwrap_or(Instant::NEVER));
    }
}
