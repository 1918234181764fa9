//! The items that wait to be mapped, and the results that wait to be sunk.

use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Copy, Debug)]
pub(super) enum Order {
    Input,
    Finish,
}

/// Counts items from the start of the input.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position(u64);

impl Position {
    pub(super) fn after(self, items: usize) -> Self {
        Self(self.0 + items as u64)
    }
}

pub(super) struct Buffer<I, T> {
    order: Order,
    /// By position, with gaps only after items that were [put back](Self::put_back).
    waiting: VecDeque<(Position, I)>,
    drawn: Position,
    /// Batches of results, keyed by where the first of each comes in the output.
    mapped: BTreeMap<Position, Vec<T>>,
    finished: Position,
    sunk: Position,
    /// The item whose map panicked. All before it are still mapped and sunk.
    end: Option<Position>,
}

impl<I, T> Buffer<I, T> {
    pub(super) fn new(order: Order) -> Self {
        Self {
            order,
            waiting: VecDeque::new(),
            drawn: Position::default(),
            mapped: BTreeMap::new(),
            finished: Position::default(),
            sunk: Position::default(),
            end: None,
        }
    }

    pub(super) fn push(&mut self, item: I) {
        self.waiting.push_back((self.drawn, item));
        self.drawn = self.drawn.after(1);
    }

    /// How many items may still be claimed.
    pub(super) fn claimable(&self) -> usize {
        self.end
            .map_or(self.waiting.len(), |end| self.waiting_before(end))
    }

    /// How many waiting items come before `position`.
    fn waiting_before(&self, position: Position) -> usize {
        self.waiting.partition_point(|item| item.0 < position)
    }

    pub(super) fn is_ordered(&self) -> bool {
        matches!(self.order, Order::Input)
    }

    /// Ends an ordered pipeline before `position`.
    pub(super) fn end_at(&mut self, position: Position) {
        self.end = Some(self.end.map_or(position, |end| end.min(position)));
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.sunk >= end)
    }

    /// Moves up to `max` consecutive items `into` a batch, and gives the position of the first.
    pub(super) fn claim(&mut self, max: usize, into: &mut VecDeque<I>) -> Option<Position> {
        let first = self.waiting.front()?.0;
        let is_next = |&index: &usize| self.waiting[index].0 == first.after(index);
        let len = (0..max.min(self.waiting.len())).take_while(is_next).count();
        into.extend(self.waiting.drain(..len).map(|(_, item)| item));
        Some(first)
    }

    /// Takes back the end of a batch, which starts at `first`.
    pub(super) fn put_back(&mut self, first: Position, items: &mut VecDeque<I>) {
        let index = self.waiting_before(first);
        while let Some(item) = items.pop_back() {
            self.waiting.insert(index, (first.after(items.len()), item));
        }
    }

    pub(super) fn finish(&mut self, first: Position, results: Vec<T>) {
        let key = match self.order {
            Order::Input => first,
            Order::Finish => self.finished,
        };
        self.finished = self.finished.after(results.len());
        if !results.is_empty() {
            self.mapped.insert(key, results);
        }
    }

    pub(super) fn has_results(&self) -> bool {
        self.mapped.contains_key(&self.sunk)
    }

    /// The batch that comes next in the output, or nothing if it is not mapped yet.
    pub(super) fn take_results(&mut self) -> Vec<T> {
        let results = self.mapped.remove(&self.sunk).unwrap_or_default();
        self.sunk = self.sunk.after(results.len());
        results
    }
}
