//! A loop's items, handed out a chunk at a time.

use std::mem;
use std::ops::Range;

use crate::sync::Mutex;

/// Items that can be cut anywhere.
pub(super) trait Items: Send {
    fn len(&self) -> usize;

    /// Takes the first `len`, which it has.
    fn take_front(&mut self, len: usize) -> Self;
}

impl Items for Range<usize> {
    #[inline]
    fn len(&self) -> usize {
        ExactSizeIterator::len(self)
    }

    #[inline]
    fn take_front(&mut self, len: usize) -> Self {
        self.start += len;
        self.start - len..self.start
    }
}

impl<T: Sync> Items for &[T] {
    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    fn take_front(&mut self, len: usize) -> Self {
        let front;
        (front, *self) = self.split_at(len);
        front
    }
}

impl<T: Send> Items for &mut [T] {
    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    fn take_front(&mut self, len: usize) -> Self {
        let front;
        (front, *self) = mem::take(self).split_at_mut(len);
        front
    }
}

/// Both have the same length.
impl<A: Items, B: Items> Items for (A, B) {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn take_front(&mut self, len: usize) -> Self {
        (self.0.take_front(len), self.1.take_front(len))
    }
}

/// A loop, whatever its items and its body.
pub(super) trait Chunks: Sync {
    /// Runs the body on up to `max` more items, and returns how many there were.
    fn run_next(&self, max: usize) -> usize;

    fn are_all_claimed(&self) -> bool;

    /// Lets no more start, and returns whether any had yet to.
    fn abandon(&self) -> bool;
}

pub(super) struct Loop<I, F> {
    /// No chunk has more than one thread's part of the items that are left, so that a slow tail is shared.
    threads: usize,
    rest: Mutex<I>,
    body: F,
}

impl<I: Items, F: Fn(I) + Sync> Loop<I, F> {
    pub(super) fn new(items: I, threads: usize, body: F) -> Self {
        Self {
            threads,
            rest: Mutex::new(items),
            body,
        }
    }
}

impl<I: Items, F: Fn(I) + Sync> Chunks for Loop<I, F> {
    fn run_next(&self, max: usize) -> usize {
        let chunk = self.rest.with(|rest| {
            let fair_part = rest.len().div_ceil(self.threads);
            rest.take_front(max.min(fair_part))
        });
        let len = chunk.len();
        if len > 0 {
            (self.body)(chunk);
        }
        len
    }

    fn are_all_claimed(&self) -> bool {
        self.rest.with(|rest| rest.len() == 0)
    }

    fn abandon(&self) -> bool {
        self.rest.with(|rest| rest.take_front(rest.len()).len() > 0)
    }
}
