//! The handshake that lets workers sleep and lose no wake.
//!
//! A *searcher* is an awake worker that will look for work before it runs a task or sleeps. The
//! invariant: while there is work, and a worker could be woken for it, somebody is searching or is
//! about to wake a searcher. Three steps could break that. Each is a write, then `fence(SeqCst)`,
//! then a read of what the other two write:
//!
//! | Step                     | Writes      | Reads              | And if need be  |
//! |--------------------------|-------------|--------------------|-----------------|
//! | work appears             | the work    | both counts        | wakes a sleeper |
//! | a searcher finds work    | `searching` | `idle`, the work   | wakes a sleeper |
//! | a searcher goes to sleep | both counts | the work           | wakes itself    |
//!
//! Of any two such steps, the one whose fence comes second sees the other's write. A waker counts
//! the sleeper as a searcher before it unparks it, so a burst wakes one worker at a time, and each
//! wakes the next.

use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicUsize, fence};
use crate::sync::const_fn;

/// The two counts of the handshake. Which workers sleep is kept by their pool, under its lock.
pub struct Searchers {
    searching: AtomicUsize,
    /// How many more workers could be woken.
    idle: AtomicUsize,
}

impl Searchers {
    const_fn! {
        pub fn new() -> Self {
            Self { searching: AtomicUsize::new(0), idle: AtomicUsize::new(0) }
        }
    }

    /// Follows the publishing of work. Returns whether to wake a searcher.
    #[inline]
    pub fn work_appeared(&self) -> bool {
        fence(SeqCst);
        self.is_one_needed()
    }

    /// Whether a worker could be woken, and none is searching.
    #[inline]
    pub fn is_one_needed(&self) -> bool {
        self.searching() == 0 && self.idle() > 0
    }

    #[inline]
    pub fn start(&self) {
        self.searching.fetch_add(1, Relaxed);
    }

    /// A searcher has found work, or has been counted as idle. Nobody may have been woken because it
    /// was searching, so this returns whether it must now look for work, and wake a searcher for any.
    #[inline]
    pub fn stop(&self) -> bool {
        let before = self.searching.fetch_sub(1, Relaxed);
        debug_assert!(before > 0);
        self.work_appeared()
    }

    /// Called under the pool's lock. Whoever raises the count must then act as if work had appeared.
    #[inline]
    pub fn set_idle(&self, count: usize) {
        self.idle.store(count, Relaxed);
    }

    #[inline]
    pub fn idle(&self) -> usize {
        self.idle.load(Relaxed)
    }

    #[inline]
    pub fn searching(&self) -> usize {
        self.searching.load(Relaxed)
    }
}
