//! The jobs in one lane, on one side of a queue.
//!
//! A lane is mostly filled on one side and emptied on the other, so it need not wrap round as a `VecDeque` does.
//! That makes a push or a pop a third as long.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::{iter, ptr};

use super::Lane;
use crate::task::Job;
use crate::{Instant, prefetch};

/// How many entries ahead a push or a pop fetches, and how many cells.
const AHEAD: usize = 12;
const CELLS_AHEAD: usize = 6;

pub(super) struct Entry {
    pub(super) job: Job,
    /// Gives the lanes of one priority one order.
    pub(super) sequence: u64,
}

/// It owns `buffer[head..]`. The entries before those have been moved out.
#[derive(Default)]
pub(super) struct Entries {
    buffer: Vec<ManuallyDrop<Entry>>,
    head: usize,
}

impl Deref for Entries {
    type Target = [Entry];

    #[inline(always)]
    fn deref(&self) -> &[Entry] {
        // SAFETY: `head` is never past the end, those entries are live, and `ManuallyDrop` is transparent.
        unsafe { &*(ptr::from_ref(self.buffer.get_unchecked(self.head..)) as *const [Entry]) }
    }
}

impl DerefMut for Entries {
    fn deref_mut(&mut self) -> &mut [Entry] {
        // SAFETY: as for `deref`.
        unsafe { &mut *(ptr::from_mut(&mut self.buffer[self.head..]) as *mut [Entry]) }
    }
}

impl Entries {
    /// The job is made last, when nothing more can unwind, so that it is written straight to its place.
    #[inline(always)]
    pub(super) fn push<J: Into<Job>, T>(
        &mut self,
        sequence: u64,
        make: impl FnOnce() -> (J, T),
    ) -> T {
        if self.buffer.len() == self.buffer.capacity() {
            self.grow();
        }
        let (len, (job, rest)) = (self.buffer.len(), make());
        // SAFETY: there is room for one more, and it is written before it is counted.
        unsafe {
            let end = self.buffer.as_mut_ptr().add(len);
            end.write(ManuallyDrop::new(Entry {
                job: job.into(),
                sequence,
            }));
            self.buffer.set_len(len + 1);
            prefetch::for_write(end.wrapping_add(AHEAD));
        }
        rest
    }

    /// A group that has only ever had one task waiting has room for only one.
    #[cold]
    fn grow(&mut self) {
        let has_room = self.head > self.len().max(8);
        self.rewind();
        if !has_room {
            let len = self.buffer.capacity();
            self.buffer
                .reserve_exact(len - self.len() + if len == 0 { 1 } else { len.max(15) });
        }
    }

    #[inline(always)]
    pub(super) fn pop_front(&mut self) -> Option<Entry> {
        let entry = self.buffer.get_mut(self.head)?;
        self.head += 1;
        // SAFETY: it was live, and is now before `head`.
        Some(unsafe { ManuallyDrop::take(entry) })
    }

    pub(super) fn pop_back(&mut self) -> Option<Entry> {
        let is_live = !self.is_empty();
        self.buffer
            .pop_if(|_| is_live)
            .map(ManuallyDrop::into_inner)
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Entry> {
        iter::from_fn(|| self.pop_front())
    }

    /// Moves the entries of `other` behind these, and leaves it at the start of its buffer.
    pub(super) fn append(&mut self, other: &mut Self) {
        if self.head >= self.len() {
            self.rewind();
        }
        other.rewind();
        self.buffer.append(&mut other.buffer);
    }

    /// Moves the entries to the start of the buffer, which is the part that is cached.
    pub(super) fn rewind(&mut self) {
        self.buffer.drain(..std::mem::take(&mut self.head));
    }

    pub(super) fn drop_tombstones(&mut self, lane: Lane) {
        self.rewind();
        let tombstones = self
            .buffer
            .extract_if(.., |entry| lane.is_tombstone(&entry.job));
        tombstones.for_each(|entry| drop(ManuallyDrop::into_inner(entry)));
    }

    pub(super) fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Gives back memory, but for its entries and `spare` more.
    pub(super) fn shrink(&mut self, spare: usize) {
        self.rewind();
        self.buffer.shrink_to(self.len() + spare);
    }

    /// Whether the oldest has fallen behind.
    #[inline]
    pub(super) fn is_behind(&self, now: Instant) -> bool {
        self.first()
            .is_some_and(|entry| entry.job.stamp().is_behind(now))
    }

    /// For the start of a batch of up to `len`: fetches the slots that no earlier push or pop could.
    #[inline]
    pub(super) fn prefetch_slots(&self, len: usize) {
        (1..len.min(AHEAD)).for_each(|at| prefetch::for_write(self.as_ptr().wrapping_add(at)));
    }

    /// Likewise, the first few cells.
    pub(super) fn prefetch_cells(&self) {
        let tasks = self
            .iter()
            .take(CELLS_AHEAD)
            .map_while(|entry| entry.job.task());
        tasks.for_each(|task| task.prefetch());
    }

    /// Fetches what the next few pops will read. Each step follows a pointer that an earlier one fetched.
    #[inline(always)]
    pub(super) fn prefetch_next(&self) {
        prefetch::for_write(self.as_ptr().wrapping_add(AHEAD));
        if self[0].job.task().is_some() {
            let task_at = |index: usize| self.get(index)?.job.task();
            if let Some(task) = task_at(CELLS_AHEAD) {
                task.prefetch();
            }
            if let Some(task) = task_at(CELLS_AHEAD / 2) {
                task.prefetch_rest();
            }
        }
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        self.drain().for_each(drop);
    }
}
