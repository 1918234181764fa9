//! Which threads may run tasks.
//!
//! A pool has `thread_count` *permits*, and a thread needs one to start a task. A task that waits gives
//! its permit up, and takes one again when it goes on, even if that makes too many for a while. Whoever
//! is next between tasks then gives one up. A free permit with work to do goes to an idle thread, or
//! else to a new one, a *spare*.
//!
//! This is only the bookkeeping, under one lock. It wakes and starts nobody: it says whom to.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use millpond_core::internal::Lifecycle;

use super::overtake::Stuck;
use super::worker::Worker;
use super::{Config, Handover};
use crate::WorkerId;
use crate::platform::Thread;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Full,
    /// A waiter's, at the limit on spares or in a serial pool. It starts only begun work, which some
    /// waiter may need, and so cannot lead to ever more waiters.
    Lent,
    /// For a built thread that is past a lowered count. It starts only the tasks that are pinned to it.
    Pinned,
    /// Beyond the count: for a task that has been parked too long, or for work that overtakes.
    Extra,
}

#[derive(Clone, Copy)]
pub(crate) struct Permit {
    pub(super) kind: Kind,
    /// No other permit has it. It is `None` until a [number](super::numbers) is asked for.
    pub(crate) number: Option<usize>,
}

/// Why a thread that is inside a task has no permit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Absence {
    /// It waits for a result.
    Waiting,
    /// It is inside `blocking`, or has given way.
    Aside,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// No thread has this seat.
    Vacant,
    Starting,
    Awake,
    Idle,
    /// It is running its stop hook.
    Leaving,
}

/// One worker id, and the thread that has it.
pub(super) struct Seat {
    pub(super) worker: Arc<Worker>,
    pub(super) status: Status,
    pub(super) thread: Option<Thread>,
    /// What an idle thread is woken to.
    pub(super) grant: Option<(Permit, Option<Stuck>)>,
    /// The count has fallen below it, so it ends, or parks if it was built, once it is between tasks.
    pub(super) retires: bool,
}

/// What to do once the lock is released.
pub(super) enum Action {
    /// This thread has a permit, and counts as a searcher.
    Wake(usize, Option<Thread>),
    /// A thread in the middle of a task has its permit back.
    Return(Arc<Handover>, Permit),
    Start(Arc<Worker>),
}

#[derive(Default)]
pub(super) struct Permits {
    pub(super) lifecycle: Lifecycle,
    pub(super) count: usize,
    built: usize,
    max_spares: usize,
    was_built_serial: bool,
    /// The permits in use, and how many of those are lent. Extra ones are not among them.
    held: usize,
    lent: usize,
    waiting: usize,
    aside: usize,
    /// Whether each number is in use.
    numbers: Vec<bool>,
    /// The waiters that keep their permits for the sake of their numbers.
    pub(super) keepers: usize,
    pub(super) seats: Vec<Seat>,
    idle: BTreeSet<usize>,
    pub(super) starting: usize,
    /// The pool's threads that need not be idle for it to be: the timer's, and those that are leaving.
    pub(super) non_workers: usize,
    pub(super) retiring: usize,
    pub(super) overtakers: usize,
    /// Idle threads that have pinned work, and no permit was free.
    pub(super) queued: VecDeque<usize>,
    /// Those take turns with all other work.
    pub(super) served_queued: bool,
    /// Tasks of a serial pool whose waits have ended while another task was running.
    pub(super) returning: VecDeque<Arc<Handover>>,
    /// Whoever waits for the pool, or a group, to become idle or to free a turn.
    pub(super) watchers: VecDeque<Waker>,
    /// Whoever waits for the last thread to have gone.
    pub(super) awaiting_end: VecDeque<Waker>,
    /// How many of those wait for suspended futures too.
    pub(super) patient: usize,
    /// Threads that have left, for a shutdown to join.
    pub(super) ended: Vec<Thread>,
}

impl Permits {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            count: config.thread_count,
            built: config.thread_count,
            max_spares: config.max_spare_threads,
            was_built_serial: config.is_serial,
            ..Self::default()
        }
    }

    pub(super) fn is_serial(&self) -> bool {
        self.was_built_serial && self.count == 1
    }

    pub(super) fn free(&self) -> usize {
        self.count.saturating_sub(self.held)
    }

    /// Whether a thread between tasks should come and ask if it may keep its permit.
    pub(super) fn is_one_wanted(&self) -> bool {
        self.has_surplus()
            || self.retiring > 0
            || !self.queued.is_empty()
            || !self.returning.is_empty()
    }

    pub(super) fn has_surplus(&self) -> bool {
        self.held > self.count
    }

    pub(super) fn absent(&self) -> usize {
        self.waiting + self.aside
    }

    /// Whether one more thread may step aside and have a spare take its place.
    pub(super) fn has_spare(&self) -> bool {
        self.absent() < self.max_spares
    }

    /// The kind of the next permit to be given.
    pub(super) fn next_kind(&self) -> Kind {
        let is_at_limit = self.held - self.lent + self.absent() >= self.count + self.max_spares;
        if is_at_limit || (self.is_serial() && self.waiting > 0) {
            Kind::Lent
        } else {
            Kind::Full
        }
    }

    /// The kind of the next permit, if it goes to the thread at `index`.
    pub(super) fn kind_for(&self, index: usize) -> Kind {
        match self.next_kind() {
            Kind::Full if (self.count..self.built).contains(&index) => Kind::Pinned,
            kind => kind,
        }
    }

    /// Takes one, free or not.
    pub(super) fn acquire(&mut self, kind: Kind) -> Permit {
        self.held += usize::from(kind != Kind::Extra);
        self.lent += usize::from(kind == Kind::Lent);
        Permit { kind, number: None }
    }

    /// Takes one for a thread that has been absent.
    pub(super) fn resume(&mut self, absence: Absence, kind: Kind) -> Permit {
        self.add_absent(absence, -1);
        self.acquire(kind)
    }

    /// Frees the number of `permit`, and takes one in `range`: `own` if it can, or else the last.
    pub(super) fn renumber(
        &mut self,
        permit: Permit,
        range: Range<usize>,
        own: usize,
    ) -> Option<usize> {
        let numbers = &mut self.numbers;
        numbers.resize(numbers.len().max(range.end), false);
        if let Some(number) = permit.number {
            numbers[number] = false;
        }
        let own = range.contains(&own).then_some(own);
        let mut choices = own.into_iter().chain(range.rev());
        let number = choices.find(|&number| !numbers[number]);
        number.inspect(|&number| numbers[number] = true)
    }

    pub(super) fn release(&mut self, permit: Permit) {
        self.held -= usize::from(permit.kind != Kind::Extra);
        self.lent -= usize::from(permit.kind == Kind::Lent);
        if let Some(number) = permit.number {
            self.numbers[number] = false;
        }
    }

    /// Counts one more or one fewer thread as absent.
    pub(super) fn add_absent(&mut self, absence: Absence, threads: isize) {
        let count = match absence {
            Absence::Waiting => &mut self.waiting,
            Absence::Aside => &mut self.aside,
        };
        *count = count.wrapping_add_signed(threads);
    }

    /// Reserves the seat at `index`, or else the first that is vacant, for a thread about to be started.
    pub(super) fn reserve(&mut self, index: Option<usize>) -> Option<Arc<Worker>> {
        let status = |at: usize| self.seats.get(at).map(|seat| seat.status);
        let is_vacant = |&at: &usize| matches!(status(at), None | Some(Status::Vacant));
        let index = index.or_else(|| (self.built..).find(is_vacant))?;
        if !is_vacant(&index) || self.lifecycle.is_closed() {
            return None;
        }
        while self.seats.len() <= index {
            self.seats.push(Seat {
                worker: Arc::new(Worker::new(WorkerId::from_index(self.seats.len()))),
                status: Status::Vacant,
                thread: None,
                grant: None,
                retires: false,
            });
        }
        self.lifecycle.add_worker();
        self.set_status(index, Status::Starting);
        Some(Arc::clone(&self.seats[index].worker))
    }

    /// Counts the timer's thread, which is about to be started. Returns false if the pool has closed.
    pub(super) fn add_timer_thread(&mut self) -> bool {
        let is_open = !self.lifecycle.is_closed();
        if is_open {
            self.lifecycle.add_worker();
            self.non_workers += 1;
        }
        is_open
    }

    pub(super) fn set_status(&mut self, index: usize, status: Status) {
        let before = std::mem::replace(&mut self.seats[index].status, status);
        let change = |of: Status| isize::from(status == of) - isize::from(before == of);
        self.starting = self.starting.wrapping_add_signed(change(Status::Starting));
        let leaving = change(Status::Leaving);
        self.non_workers = self.non_workers.wrapping_add_signed(leaving);
        match change(Status::Idle) {
            1 => _ = self.idle.insert(index),
            -1 => {
                self.idle.remove(&index);
                self.queued.retain(|&owner| owner != index);
            }
            _ => {}
        }
        if matches!(status, Status::Leaving | Status::Vacant)
            || (status == Status::Idle && index < self.built)
        {
            self.set_retires(index, false);
        }
    }

    pub(super) fn set_retires(&mut self, index: usize, retires: bool) {
        let before = std::mem::replace(&mut self.seats[index].retires, retires);
        self.retiring = self.retiring + usize::from(retires) - usize::from(before);
    }

    pub(super) fn idle_threads(&self) -> usize {
        self.idle.len()
    }

    /// An idle thread: `near` if that is one, or else the lowest, so that spares stay idle and end.
    pub(super) fn idle_thread(&self, near: Option<usize>) -> Option<usize> {
        let stays = |index: &usize| {
            !self.seats[*index].retires && !(self.count..self.built).contains(index)
        };
        let near = near.filter(|near| self.idle.contains(near) && *near < self.count);
        near.or_else(|| self.idle.iter().copied().find(stays))
    }

    /// Gives an idle thread a permit.
    pub(super) fn grant(&mut self, index: usize, kind: Kind, stuck: Option<Stuck>) -> Action {
        self.set_status(index, Status::Awake);
        self.seats[index].grant = Some((self.acquire(kind), stuck));
        Action::Wake(index, self.seats[index].thread.clone())
    }
}
