//! What a queue should do, written as plainly as possible.

use std::collections::VecDeque;

use millpond::{Priority, QueuePolicy, TaskStatus};

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub priority: Priority,
    /// Stored apart by a pool, but makes no difference to the order.
    pub pinned: bool,
    /// Has a deadline, which only a pool heeds.
    pub mortal: bool,
}

pub struct Admission {
    pub accepted: bool,
    /// The tasks that had to go, and how they ended.
    pub ended: Vec<(u64, TaskStatus)>,
}

struct Entry {
    label: u64,
    arrival: Arrival,
    expired: bool,
}

pub struct Model {
    /// In the order they will leave.
    entries: VecDeque<Entry>,
    policy: QueuePolicy,
    bound: usize,
    capacity: usize,
    /// A pool has deadlines, and evicts when it is full.
    is_pool: bool,
}

impl Model {
    pub fn new(policy: QueuePolicy, capacity: usize, is_pool: bool) -> Self {
        Self {
            entries: VecDeque::new(),
            policy,
            bound: capacity,
            capacity,
            is_pool,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() >= self.bound
    }

    pub fn push(&mut self, label: u64, arrival: Arrival) -> Admission {
        let mut ended = Vec::new();
        if self.is_full() {
            let expired = self.entries.iter().filter(|entry| entry.expired);
            ended.extend(expired.map(|entry| (entry.label, TaskStatus::Expired)));
            self.entries.retain(|entry| !entry.expired);
        }
        let mut accepted = !self.is_full();
        let evicts = self.is_pool && self.policy.uses_priority();
        let last = self.entries.back().map(|entry| entry.arrival.priority);
        if !accepted && evicts && last < Some(arrival.priority) {
            ended.push((self.entries.pop_back().unwrap().label, TaskStatus::Evicted));
            accepted = true;
        }
        if accepted {
            let position = self.entries.partition_point(|entry| match self.policy {
                QueuePolicy::Fifo => true,
                QueuePolicy::Lifo => false,
                _ => entry.arrival.priority >= arrival.priority,
            });
            self.entries.insert(
                position,
                Entry {
                    label,
                    arrival,
                    expired: false,
                },
            );
        }
        Admission { accepted, ended }
    }

    /// Takes the next task that can run. On its way to that, a worker ends all the expired ones.
    pub fn pop(&mut self) -> Option<u64> {
        self.entries.iter().find(|entry| !entry.expired)?;
        self.entries.retain(|entry| !entry.expired);
        self.entries.pop_front().map(|entry| entry.label)
    }

    pub fn cancel(&mut self, first: usize, count: usize) -> Vec<u64> {
        let end = self.len().min(first + count);
        self.entries
            .drain(first..end)
            .map(|entry| entry.label)
            .collect()
    }

    pub fn age(&mut self) {
        for entry in &mut self.entries {
            entry.expired = self.is_pool && entry.arrival.mortal;
        }
    }

    pub fn set_bound(&mut self, bound: usize) {
        self.bound = if bound == 0 {
            self.capacity
        } else {
            bound.min(self.capacity)
        };
    }

    pub fn clear(&mut self) -> usize {
        std::mem::take(&mut self.entries).len()
    }
}
