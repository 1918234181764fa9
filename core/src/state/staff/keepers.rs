//! Who may run each queue's pinned tasks.
//!
//! A queue has at most one *keeper*, which is what keeps those tasks one at a time and in order. As a
//! rule it is the queue's own worker. When that has gone, any other keeps it for one step: a *visit*.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::WorkerId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeper {
    Owner,
    Visitor(WorkerId),
    Nobody,
    /// Nobody, and it is among the calls.
    Wanted,
}

/// Queues are named by their owners' ids.
pub(super) struct Keepers {
    queues: Vec<Keeper>,
    /// The queues that want a visit, in turn.
    calls: VecDeque<WorkerId>,
    ownerless: usize,
    /// For each queue, how many workers wait for a task that is pinned to it.
    waiters: Vec<usize>,
}

impl Keepers {
    pub(super) const NONE: Self = Self {
        queues: Vec::new(),
        calls: VecDeque::new(),
        ownerless: 0,
        waiters: Vec::new(),
    };

    pub(super) fn new(queues: usize) -> Self {
        Self {
            queues: alloc::vec![Keeper::Owner; queues],
            waiters: alloc::vec![0; queues],
            ..Self::NONE
        }
    }

    pub(super) fn len(&self) -> usize {
        self.queues.len()
    }

    pub(super) fn ownerless(&self) -> usize {
        self.ownerless
    }

    pub(super) fn any_wanted(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Counts a waiter in, if `sign` is 1, or out, if it is -1.
    pub(super) fn count_waiter(&mut self, queue: WorkerId, sign: isize) {
        if let Some(waiters) = self.waiters.get_mut(queue.index()) {
            *waiters = waiters.wrapping_add_signed(sign);
        }
    }

    pub(super) fn is_awaited(&self, queue: WorkerId) -> bool {
        self.waiters.get(queue.index()).is_some_and(|&it| it > 0)
    }

    /// Its position among the calls.
    pub(super) fn first_awaited_call(&self) -> Option<usize> {
        self.calls.iter().position(|&queue| self.is_awaited(queue))
    }

    pub(super) fn keeper_of(&self, queue: WorkerId) -> Option<WorkerId> {
        match self.queues.get(queue.index())? {
            Keeper::Owner => Some(queue),
            Keeper::Visitor(visitor) => Some(*visitor),
            Keeper::Nobody | Keeper::Wanted => None,
        }
    }

    /// The owner lets go, if it has the queue.
    pub(super) fn give_up(&mut self, owner: WorkerId) {
        if let Some(keeper @ Keeper::Owner) = self.queues.get_mut(owner.index()) {
            *keeper = Keeper::Nobody;
            self.ownerless += 1;
        }
    }

    /// The owner takes it back, unless it has a visitor.
    pub(super) fn restore(&mut self, owner: WorkerId) {
        if let Some(keeper @ (Keeper::Nobody | Keeper::Wanted)) = self.queues.get_mut(owner.index())
        {
            *keeper = Keeper::Owner;
            self.ownerless -= 1;
            self.calls.retain(|&queue| queue != owner);
        }
    }

    /// Asks for a visit, unless the queue has a keeper. Returns whether that is new.
    pub(super) fn call(&mut self, queue: WorkerId) -> bool {
        let is_new = self.queues.get(queue.index()) == Some(&Keeper::Nobody);
        if is_new {
            self.queues[queue.index()] = Keeper::Wanted;
            self.calls.push_back(queue);
        }
        is_new
    }

    /// To the next queue in turn, or to the next that is awaited.
    pub(super) fn begin_visit(&mut self, visitor: WorkerId, awaited: bool) -> Option<WorkerId> {
        let position = if awaited {
            self.first_awaited_call()?
        } else {
            0
        };
        let queue = self.calls.remove(position)?;
        self.queues[queue.index()] = Keeper::Visitor(visitor);
        Some(queue)
    }

    /// Returns the visitor.
    pub(super) fn end_visit(&mut self, queue: WorkerId) -> WorkerId {
        match core::mem::replace(&mut self.queues[queue.index()], Keeper::Nobody) {
            Keeper::Visitor(visitor) => visitor,
            _ => unreachable!("only its visitor ends a visit"),
        }
    }
}
