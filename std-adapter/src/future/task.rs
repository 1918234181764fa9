//! One future's life, from its first poll to its end.
//!
//! Whoever has its [`Body`] alone may poll it or end it. Between polls the body is here, under the
//! lock, so whoever cancels the future can take it at once, however busy the workers are.
//!
//! | Phase       | The body is        | A wake                  | A doom                       |
//! |-------------|--------------------|-------------------------|------------------------------|
//! | `Away`      | with somebody else | is noted for its poller | is noted for its poller      |
//! | `Suspended` | here               | queues one poll         | lets anybody take and end it |
//! | `Queued`    | here               | does nothing            | likewise, and withdraws that |
//!
//! A poll is queued under the lock, so `Queued` always has the right ticket, and there is never more
//! than one. If a worker has popped it when the body is taken, that worker finds nothing to do.
//!
//! This is not `async_task`, which has no way to take a suspended future from its wakers, and whose
//! atomics neither loom nor the mock can see.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Wake;

use millpond_core::internal::{
    Charter, Help, Hooks, Listener, Mutex, Notice, QueueId, Slot, SlotRef, Ticket, Turn,
};

use super::body::{Body, Outcome, Polled};
use super::polling;
use crate::backlog::{Footing, Kind};
use crate::host::{Address, Engine, Host, Resident, WakeupKey, nesting};
use crate::job::Job;
use crate::{CancelToken, Instant, Platform, TaskContext, TaskError, TaskStatus, WorkerId, stack};

/// It is the future's waker, and what its handle asks.
pub(super) struct Task<P: Platform, T> {
    pub(super) engine: Arc<Engine<P>>,
    pub(super) slot: Arc<Slot<P, T>>,
    state: Mutex<P::Lock, State<P, T>>,
    pub(super) group: Option<QueueId>,
    pub(super) charter: Charter,
}

struct State<P: Platform, T> {
    phase: Phase<P, T>,
    /// Whether it has been woken since its body went away.
    is_woken: bool,
    doom: Option<Doom>,
    /// Whether a joiner is to be roused for each poll that is queued.
    has_joiner: bool,
    /// The last poll that a joiner's spare could not take.
    out_of_reach: Option<Box<Ticket>>,
}

enum Phase<P: Platform, T> {
    /// Before the first poll, during any, and after the end.
    Away,
    Suspended(Box<Lodger<P, T>>),
    Queued(Box<Lodger<P, T>>, Ticket),
}

/// Why a future will not be polled again.
#[derive(Clone, Copy)]
pub(super) enum Doom {
    Cancelled,
    Expired,
}

/// A future that has outlived its first poll, with what it has been given in the pool.
struct Lodger<P: Platform, T> {
    body: Body<P, T>,
    task: Arc<Task<P, T>>,
    footing: Footing,
    address: Address,
    /// Wakes it when its token is cancelled.
    listener: Option<Listener>,
    /// Ends it at its deadline.
    expiry: Option<WakeupKey>,
}

/// With the ticket of the poll that was queued for it, if one was.
type Taken<P, T> = (Box<Lodger<P, T>>, Option<Ticket>);

/// Who must hear of a poll that has been queued, once the lock is released.
#[must_use]
struct News {
    /// Where, if it has opened its lane.
    opened: Option<(Ticket, Footing)>,
    has_joiner: bool,
}

impl<P: Platform, T: Send + 'static> Task<P, T> {
    #[inline]
    pub(super) fn new(
        engine: Arc<Engine<P>>,
        slot: Arc<Slot<P, T>>,
        charter: Charter,
        group: Option<QueueId>,
    ) -> Arc<Self> {
        let state = Mutex::new(State {
            phase: Phase::Away,
            is_woken: false,
            doom: None,
            has_joiner: false,
            out_of_reach: None,
        });
        Arc::new(Self {
            engine,
            slot,
            state,
            group,
            charter,
        })
    }

    /// The first poll. A future that is ready then takes no lock of its own, and is listed nowhere.
    pub(super) fn begin(self: Arc<Self>, mut body: Body<P, T>, context: &TaskContext<'_>) {
        match body.poll(&*self, &self.engine, &self.charter) {
            Polled::Ended(outcome) => {
                body.conclude(&self.engine, &self.charter, &self.slot, outcome)
            }
            Polled::Pending { has_woken_itself } => {
                let (lodger, is_open) = self.lodge(body);
                // Asked once it is listed, so that a `cancel_all` either shows here or finds it there.
                match is_open && !context.is_cancelled() {
                    true => self.suspend(lodger, has_woken_itself),
                    false => self.abandon(lodger, Doom::Cancelled),
                }
            }
        }
    }

    /// Also returns whether the pool is open.
    fn lodge(self: &Arc<Self>, body: Body<P, T>) -> (Box<Lodger<P, T>>, bool) {
        let (engine, charter) = (&*self.engine, &self.charter);
        let worker = engine.current_worker();
        let (futures, resident) = (&engine.hooks().futures, Arc::clone(self));
        let (address, is_open) = futures.add(worker, (self.group, body.id), resident);
        let listen = |token| Listener::new(token, body.waker.clone());
        let reaper = || Arc::new(Reaper(Arc::downgrade(self))).into();
        let expiry = (charter.deadline() != Instant::NEVER)
            .then(|| Host::wake_at(engine, charter.deadline(), reaper()));
        let home = || charter.home.or_else(|| Some(engine.principal_of(worker?)));
        let lodger = Lodger {
            task: Arc::clone(self),
            footing: Footing {
                priority: charter.priority,
                group: self.group,
                pinned_to: charter.is_pinned.then(home).flatten(),
            },
            address,
            listener: charter.token().and_then(listen),
            expiry: expiry.flatten(),
            body,
        };
        (Box::new(lodger), is_open)
    }

    /// A later poll, which has left its queue.
    #[inline]
    fn resume(self: &Arc<Self>) {
        let taken = self.state.with(|state| {
            debug_assert!(!matches!(state.phase, Phase::Suspended(_)));
            state.is_woken = false;
            Some((self.take(state)?.0, state.doom))
        });
        let Some((mut lodger, doom)) = taken else {
            return;
        };
        if let Some(doom) = doom.or_else(|| self.death()) {
            return self.abandon(lodger, doom);
        }
        match lodger.body.poll(&**self, &self.engine, &self.charter) {
            Polled::Ended(outcome) => self.end(*lodger, outcome),
            Polled::Pending { has_woken_itself } => self.suspend(lodger, has_woken_itself),
        }
    }

    /// Puts the body back after a poll, unless the future has died meanwhile.
    #[inline]
    fn suspend(self: &Arc<Self>, lodger: Box<Lodger<P, T>>, has_woken_itself: bool) {
        let (death, now) = (self.death(), self.monitored_time());
        let kept = self.state.with(|state| {
            if let Some(doom) = state.doom.or(death) {
                return Err((lodger, doom));
            }
            if has_woken_itself || state.is_woken {
                return Ok(Some(self.queue(state, lodger, now)));
            }
            self.count_suspended(&lodger, true);
            state.phase = Phase::Suspended(lodger);
            Ok(None)
        });
        match kept {
            Ok(news) => news.into_iter().for_each(|news| self.spread(news)),
            Err((lodger, doom)) => self.abandon(lodger, doom),
        }
    }

    #[inline(always)]
    fn queue(
        self: &Arc<Self>,
        state: &mut State<P, T>,
        mut lodger: Box<Lodger<P, T>>,
        now: Option<Instant>,
    ) -> News {
        let (footing, poll) = (lodger.footing, || Job::turn(NextPoll(Arc::clone(self))));
        let Some((ticket, opened)) = self.engine.backlog().resume(footing, Kind::Poll, poll) else {
            unreachable!("a future's lease keeps its group")
        };
        lodger.body.woken(now);
        state.phase = Phase::Queued(lodger, ticket);
        News {
            opened: opened.then_some((ticket, footing)),
            has_joiner: state.has_joiner,
        }
    }

    #[inline]
    fn spread(&self, News { opened, has_joiner }: News) {
        if has_joiner {
            self.rouse();
        }
        if let Some((ticket, footing)) = opened {
            match (footing.pinned_to, footing.group) {
                (Some(worker), _) => self.engine.announce_work_for(worker),
                (None, Some(_)) => self.engine.announce_work(WorkerId::from_index(0)),
                (None, None) => self.engine.announce_work(ticket.queue().owner()),
            }
        }
    }

    fn rouse(&self) {
        self.engine.deliver(self.slot.notice());
    }

    /// Takes the body, if it is here.
    #[inline]
    fn take(&self, state: &mut State<P, T>) -> Option<Taken<P, T>> {
        match mem::replace(&mut state.phase, Phase::Away) {
            Phase::Away => None,
            Phase::Queued(lodger, ticket) => Some((lodger, Some(ticket))),
            Phase::Suspended(lodger) => {
                self.count_suspended(&lodger, false);
                Some((lodger, None))
            }
        }
    }

    #[inline]
    fn count_suspended(&self, lodger: &Lodger<P, T>, is_suspended: bool) {
        let of_pool = self.engine.hooks().futures.suspended_at(lodger.address);
        let change = if is_suspended {
            1
        } else {
            1_usize.wrapping_neg()
        };
        of_pool.fetch_add(change, Relaxed);
        if let Some(group) = lodger.body.group() {
            group.suspended.fetch_add(change, Relaxed);
        }
    }

    #[inline]
    fn monitored_time(&self) -> Option<Instant> {
        (self.engine.hooks().monitor.as_ref()).map(|_| self.engine.now())
    }

    /// What its token or its deadline has done to it, if either has.
    #[inline]
    pub(super) fn death(&self) -> Option<Doom> {
        let deadline = self.charter.deadline();
        if self.is_token_cancelled() {
            return Some(Doom::Cancelled);
        }
        (deadline != Instant::NEVER && deadline <= self.engine.now()).then_some(Doom::Expired)
    }

    #[inline]
    fn is_token_cancelled(&self) -> bool {
        self.charter.token().is_some_and(CancelToken::is_cancelled)
    }

    /// Adds `doom`, and ends the future if it is then doomed and its body is here. Returns whether it
    /// did.
    pub(super) fn kill(&self, doom: Option<Doom>) -> bool {
        let is_in_reach = self.state.with(|state| {
            state.doom = state.doom.or(doom);
            state.doom.is_some() && !matches!(state.phase, Phase::Away)
        });
        let end = || {
            let taken = (self.state).with(|state| self.take(state).zip(state.doom));
            let Some(((lodger, ticket), doom)) = taken else {
                return false;
            };
            drop(ticket.and_then(|ticket| self.engine.backlog().withdraw(ticket)));
            self.abandon(lodger, doom);
            true
        };
        is_in_reach && self.engine.removing(end)
    }

    /// As [`kill`](Self::kill), for a handle, whose drop may be the last of a long chain.
    pub(super) fn cancel(&self) -> bool {
        if let Some(_frame) = nesting::Frame::enter() {
            return self.kill(Some(Doom::Cancelled));
        }
        let waiting = self.state.with(|state| {
            state.doom.get_or_insert(Doom::Cancelled);
            match &state.phase {
                Phase::Away => None,
                Phase::Suspended(it) | Phase::Queued(it, _) => Some(Arc::clone(&it.task)),
            }
        });
        self.rouse();
        let defer = |task: Arc<Self>| nesting::defer(move || _ = task.kill(None));
        waiting.map(defer).is_some()
    }

    /// Polls it here and now, if a poll is queued that the caller may run. From now on, each one that
    /// is queued rouses its waiters.
    pub(super) fn help(&self) -> Help {
        let queued = self.state.with(|state| {
            state.has_joiner = true;
            match &state.phase {
                Phase::Queued(it, ticket) => Some((Arc::clone(&it.task), it.footing, *ticket)),
                _ => None,
            }
        });
        let has_helped = queued.is_some_and(|(task, footing, ticket)| {
            self.help_within_stack(ticket, move || task.poll_out_of_turn(footing, ticket))
        });
        if has_helped { Help::Given } else { Help::Later }
    }

    fn poll_out_of_turn(self: &Arc<Self>, footing: Footing, ticket: Ticket) -> bool {
        let (engine, worker) = (&*self.engine, self.engine.current_worker());
        if footing.group.is_some() {
            return engine.help(ticket) == Help::Given;
        }
        let tenure = (footing.pinned_to).map(|home| engine.tenure(worker?, home));
        !matches!(tenure, Some(None))
            && (engine.backlog().withdraw(ticket))
                .map(|_| engine.hooks().helping(|| NextPoll(Arc::clone(self)).take()))
                .is_some()
    }

    /// Calls `poll`, on a spare if the caller is short of stack. Returns whether to look again at once.
    ///
    /// The caller must look again after a spare's turn, however that went, since it may have used up a
    /// wake. So it sends no second spare for a poll that the first could not reach.
    pub(super) fn help_within_stack(
        &self,
        ticket: Ticket,
        poll: impl Fn() -> bool + Send + Sync + 'static,
    ) -> bool {
        if !stack::is_short()
            || self
                .state
                .with(|state| state.out_of_reach.as_deref() == Some(&ticket))
        {
            return poll();
        }
        let errand = Arc::new((poll, AtomicBool::new(false)));
        let its_own = Arc::clone(&errand);
        if !(self.engine).help_through_spare(move || its_own.1.store(its_own.0(), Relaxed)) {
            return errand.0();
        }
        if !errand.1.load(Relaxed) {
            self.state
                .with(|state| state.out_of_reach = Some(Box::new(ticket)));
        }
        true
    }

    #[cold]
    #[allow(clippy::boxed_local)]
    fn abandon(&self, mut lodger: Box<Lodger<P, T>>, doom: Doom) {
        let (status, error) = match doom {
            Doom::Expired if !self.is_token_cancelled() => {
                (TaskStatus::Expired, TaskError::Expired)
            }
            _ => (TaskStatus::Cancelled, TaskError::Cancelled),
        };
        lodger.body.woken(self.monitored_time());
        lodger.body.abandon(&self.engine, status);
        self.end(*lodger, Err(error));
    }

    fn end(&self, lodger: Lodger<P, T>, outcome: Outcome<T>) {
        let host = self.engine.hooks();
        host.futures.remove(lodger.address);
        drop(lodger.listener);
        if let Some(expiry) = lodger.expiry {
            host.wakeups.cancel(expiry);
        }
        (lodger.body).conclude(&self.engine, &self.charter, &self.slot, outcome);
    }
}

/// It runs no user code but a joiner's waker, and drops no future.
impl<P: Platform, T: Send + 'static> Wake for Task<P, T> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if polling::wake_own(&**self) {
            return;
        }
        let now = self.monitored_time();
        let news = self.state.with(|state| {
            state.is_woken = true;
            if !matches!(state.phase, Phase::Suspended(_)) {
                return None;
            }
            let (lodger, _) = self.take(state)?;
            Some(self.queue(state, lodger, now))
        });
        news.into_iter().for_each(|news| self.spread(news));
    }
}

impl<P: Platform, T: Send + 'static> Resident for Task<P, T> {
    fn doom(&self) {
        (self.state).with(|state| _ = state.doom.get_or_insert(Doom::Cancelled));
        self.rouse();
    }

    fn end_if_doomed(&self) -> bool {
        self.kill(None)
    }
}

/// What waits in the backlog.
struct NextPoll<P: Platform, T>(Arc<Task<P, T>>);

impl<P: Platform, T: Send + 'static> Turn for NextPoll<P, T> {
    fn notice(&self) -> Notice {
        self.0.slot.notice()
    }

    #[inline]
    fn take(self) {
        let task = &self.0;
        // A group's backlog has already said whose turn this is.
        if task.group.is_some() {
            return task.resume();
        }
        let is_ranked = task.engine.policies().order.uses_priority();
        let priority = is_ranked.then_some(task.charter.priority);
        task.engine.hooks().enter(priority, || task.resume());
    }
}

/// Is woken by a worker at the deadline. It ends the future there, since a poll might be starved.
struct Reaper<P: Platform, T>(Weak<Task<P, T>>);

impl<P: Platform, T: Send + 'static> Wake for Reaper<P, T> {
    fn wake(self: Arc<Self>) {
        if let Some(task) = self.0.upgrade() {
            task.kill(task.death());
        }
    }
}
