//! A table that grows while other threads read it.

use alloc::boxed::Box;
use std::sync::OnceLock;

use super::atomic::AtomicUsize;
use super::atomic::Ordering::{Acquire, Release};
use super::const_fn;

const CHUNKS: usize = 14;

/// Holds fewer than 2^14 items, which never move: each chunk is twice as long as the one before.
pub(crate) struct Annex<T> {
    len: AtomicUsize,
    chunks: OnceLock<Box<[Chunk<T>; CHUNKS]>>,
}

type Chunk<T> = OnceLock<Box<[T]>>;

impl<T> Annex<T> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { len: AtomicUsize::new(0), chunks: OnceLock::new() }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// Makes room for `index`, and perhaps more. Only one thread at a time may call this.
    pub(crate) fn reach(&self, index: usize, new: impl Fn() -> T) {
        while let len = self.len()
            && len <= index
        {
            let chunk = &self.chunks.get_or_init(Box::default)[(len + 1).ilog2() as usize];
            chunk.get_or_init(|| (0..=len).map(|_| new()).collect());
            self.len.store(2 * len + 1, Release);
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        let chunk = (index < self.len()).then(|| (index + 1).ilog2())?;
        self.chunks.get()?[chunk as usize]
            .get()?
            .get(index + 1 - (1 << chunk))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len()).filter_map(|index| self.get(index))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use core::cell::Cell;
    use core::ptr;

    use super::*;

    #[test]
    fn items_keep_their_index_and_their_address() {
        let (annex, made) = (Annex::new(), Cell::new(0));
        let next = || made.replace(made.get() + 1);
        assert_eq!(annex.get(0), None);
        annex.reach(0, next);
        let first = annex.get(0).unwrap();
        annex.reach(100, next);
        assert!(annex.iter().copied().eq(0..127));
        assert!(ptr::eq(first, annex.get(0).unwrap()) && annex.get(127).is_none());
    }
}
