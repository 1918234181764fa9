//! One lane, in chunks of a fixed size. Growing never copies, and shrinking is letting chunks go.

use std::collections::VecDeque;
use std::hint::black_box;
use std::mem::{self, MaybeUninit};

use millpond_core::QueuePolicy;
use millpond_core::internal::Queued;

const CHUNK_LEN: usize = 64;

/// A lane this long will probably grow longer.
const STREAMING: usize = 3;

/// The most spare chunks that a queue keeps, over both sides: 640 KiB of 64-byte tasks.
const MAX_SPARES: usize = 160;

/// How many chunks an emptied lane keeps room to list.
const KEPT_INDEX: usize = MAX_SPARES.next_power_of_two();

type Chunk<T> = VecDeque<Queued<T>>;

/// One end of a lane.
#[derive(Clone, Copy)]
pub(super) enum End {
    Oldest,
    Newest,
}

impl End {
    /// The end that `order` takes from.
    #[inline]
    pub(super) fn of(order: QueuePolicy) -> Self {
        if order.is_lifo() {
            Self::Newest
        } else {
            Self::Oldest
        }
    }
}

/// What is left in a lane that an item has been taken from.
#[derive(PartialEq, Eq)]
pub(super) enum Remains {
    Nothing,
    More,
}

/// Writes to all the room in a chunk, so that its cache misses overlap. It was last read on another
/// core, and otherwise every push would wait, as it unlocks, for one line to come back.
#[cold]
fn claim_cache_lines<T>(chunk: &mut Chunk<T>) {
    let mut items = Vec::from(mem::take(chunk));
    items.spare_capacity_mut().fill_with(MaybeUninit::zeroed);
    *chunk = items.into();
}

/// Empty chunks, kept so that a steady flow of tasks allocates nothing.
pub(super) struct Spares<T> {
    chunks: Vec<Chunk<T>>,
    /// This side's share of `MAX_SPARES`.
    limit: usize,
}

impl<T> Spares<T> {
    pub(super) const fn new() -> Self {
        Self {
            chunks: Vec::new(),
            limit: MAX_SPARES,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Takes all of `other`'s chunks, and leaves it the rest of the allowance.
    pub(super) fn take_all(&mut self, other: &mut Self) {
        self.chunks.append(&mut other.chunks);
        self.limit = self.chunks.len();
        other.limit = MAX_SPARES.saturating_sub(self.limit);
    }

    fn take(&mut self) -> Chunk<T> {
        self.chunks
            .pop()
            .unwrap_or_else(|| Chunk::with_capacity(CHUNK_LEN))
    }

    fn give(&mut self, chunk: Chunk<T>) {
        if self.chunks.len() < self.limit {
            self.chunks.push(chunk);
        }
    }
}

/// No chunk in `older` is empty, and `newest` is empty only if the whole lane is.
#[repr(C)]
pub(super) struct ChunkedLane<T> {
    /// Inline, so that a short lane is reached through one pointer.
    newest: Chunk<T>,
    older: VecDeque<Chunk<T>>,
}

impl<T> ChunkedLane<T> {
    pub(super) const fn new() -> Self {
        Self {
            newest: Chunk::new(),
            older: VecDeque::new(),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, queued: impl FnOnce() -> Queued<T>, spares: &mut Spares<T>) {
        if self.newest.len() == STREAMING {
            self.claim_first_chunk();
        }
        // A loop, so that the compiler knows that `push_back` has room.
        while self.newest.len() == self.newest.capacity() {
            self.start_chunk(spares);
        }
        self.newest.push_back(queued());
    }

    #[cold]
    fn claim_first_chunk(&mut self) {
        if self.older.is_empty() {
            claim_cache_lines(&mut self.newest);
        }
    }

    #[cold]
    fn start_chunk(&mut self, spares: &mut Spares<T>) {
        let full = mem::replace(&mut self.newest, spares.take());
        if !full.is_empty() {
            self.older.push_back(full);
            claim_cache_lines(&mut self.newest);
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.newest.is_empty()
    }

    #[inline]
    pub(super) fn newest_mut(&mut self) -> Option<&mut Queued<T>> {
        self.newest.back_mut()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Queued<T>> {
        self.older.iter_mut().flatten().chain(&mut self.newest)
    }

    #[inline]
    pub(super) fn peek(&self, end: End) -> Option<&Queued<T>> {
        match end {
            End::Oldest => self.older.front().unwrap_or(&self.newest).front(),
            End::Newest => self.newest.back(),
        }
    }

    #[inline(always)]
    pub(super) fn pop(
        &mut self,
        end: End,
        spares: &mut Spares<T>,
        into: &mut Option<Queued<T>>,
    ) -> Option<Remains> {
        match end {
            End::Oldest => self.take_from(0, spares, Chunk::pop_front, into),
            End::Newest => self.take_from(self.older.len(), spares, Chunk::pop_back, into),
        }
    }

    pub(super) fn remove(
        &mut self,
        sequence: u64,
        spares: &mut Spares<T>,
        into: &mut Option<Queued<T>>,
    ) -> Option<Remains> {
        let ends_before =
            |chunk: &Chunk<T>| chunk.back().is_some_and(|last| last.sequence < sequence);
        let take = |chunk: &mut Chunk<T>| {
            chunk.remove(
                chunk
                    .binary_search_by_key(&sequence, |queued| queued.sequence)
                    .ok()?,
            )
        };
        let index = self.older.partition_point(ends_before);
        let remains = self.take_from(index, spares, take, into)?;
        self.merge_with_next(index, spares);
        self.merge_with_next(index.wrapping_sub(1), spares);
        Some(remains)
    }

    /// Makes one chunk of two that fit, or a few survivors could each hold a whole one.
    fn merge_with_next(&mut self, index: usize, spares: &mut Spares<T>) {
        let len = |index| self.older.get(index).map_or(CHUNK_LEN + 1, Chunk::len);
        if len(index) + len(index.wrapping_add(1)) <= CHUNK_LEN
            && let Some(mut next) = self.older.remove(index + 1)
        {
            self.older[index].append(&mut next);
            spares.give(next);
        }
    }

    /// Takes from the chunk at `index`, where `newest` comes after all of `older`.
    #[inline(always)]
    fn take_from(
        &mut self,
        index: usize,
        spares: &mut Spares<T>,
        take: impl FnOnce(&mut Chunk<T>) -> Option<Queued<T>>,
        into: &mut Option<Queued<T>>,
    ) -> Option<Remains> {
        let chunk = self.older.get_mut(index).unwrap_or(&mut self.newest);
        // `into` is vacant, and dropping its contents first would cost a copy.
        mem::forget(into.replace(take(chunk)?));
        if chunk.is_empty() {
            if self.older.is_empty() {
                return Some(Remains::Nothing);
            }
            self.retire(index, spares);
        }
        Some(Remains::More)
    }

    pub(super) fn has_many_chunks(&self) -> bool {
        !self.older.is_empty()
    }

    /// Reads the whole of the oldest chunk, so that its cache misses overlap.
    pub(super) fn fetch_oldest(&self) {
        let oldest = self.older.front().unwrap_or(&self.newest);
        black_box(oldest.iter().fold(0, |all, queued| all ^ queued.sequence));
    }

    #[cold]
    fn retire(&mut self, index: usize, spares: &mut Spares<T>) {
        let emptied = self
            .older
            .remove(index)
            .or_else(|| Some(mem::replace(&mut self.newest, self.older.pop_back()?)));
        spares.give(emptied.unwrap_or_default());
        if index == 0 {
            self.fetch_oldest();
        }
        if self.older.is_empty() {
            self.older.shrink_to(KEPT_INDEX);
        }
    }
}
