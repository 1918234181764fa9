//! The last tasks to have ended.
//!
//! They are kept in pages that never change once full, so a reader shares those, and copies at most
//! one page while the workers wait.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use crossbeam_utils::CachePadded;

use crate::sync::lock;
use crate::{Instant, Priority, TaskStatus, WorkerId};

const PAGE_LEN: usize = 1024;

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) label: Option<&'static str>,
    pub(super) group: Option<Arc<str>>,
    /// `None` for timed work, as is `queued`.
    pub(super) priority: Option<Priority>,
    pub(super) queued: Option<Instant>,
    pub(super) run: Option<Run>,
    pub(super) ended: Instant,
    pub(super) outcome: TaskStatus,
}

#[derive(Clone)]
pub(super) struct Run {
    pub(super) runner: Runner,
    pub(super) started: Instant,
    /// The stretches for which it had given way.
    pub(super) gaps: Box<[(Instant, Instant)]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Runner {
    Worker(WorkerId),
    /// Any other thread, by an address that no two live threads share.
    Caller(usize),
}

impl Runner {
    pub(super) fn this_thread() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        Self::Caller(MARK.with(|mark| ptr::from_ref(mark).addr()))
    }
}

pub(super) struct Timeline {
    len: usize,
    // Not the platform's lock: nothing is called while it is held, so no schedule depends on it.
    pages: CachePadded<Mutex<Pages>>,
}

/// The oldest first. They may hold up to two pages of entries beyond the timeline's length.
#[derive(Clone, Default)]
struct Pages {
    full: VecDeque<Arc<Vec<Entry>>>,
    open: Vec<Entry>,
}

impl Timeline {
    pub(super) fn new(len: NonZeroUsize) -> Self {
        Self {
            len: len.get(),
            pages: CachePadded::default(),
        }
    }

    pub(super) fn add(&self, entry: Entry) {
        let page_len = self.len.min(PAGE_LEN);
        let mut pages = lock(&self.pages);
        pages.open.push(entry);
        if pages.open.len() < page_len {
            return;
        }
        let page = mem::replace(&mut pages.open, Vec::with_capacity(page_len));
        let is_enough = pages.full.len() >= self.len.div_ceil(page_len);
        let forgotten = is_enough.then(|| pages.full.pop_front());
        pages.full.push_back(Arc::new(page));
        drop(pages);
        drop(forgotten);
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let pages = lock(&self.pages).clone();
        let kept = pages.full.iter().map(|page| page.len()).sum::<usize>() + pages.open.len();
        let surplus = kept.saturating_sub(self.len);
        Snapshot { pages, surplus }
    }
}

#[derive(Default)]
pub(super) struct Snapshot {
    pages: Pages,
    surplus: usize,
}

impl Snapshot {
    /// In the order in which they ended.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        let full = self.pages.full.iter().flat_map(|page| page.iter());
        full.chain(&self.pages.open).skip(self.surplus)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_last_entries_are_given_wherever_the_pages_end() {
        for len in [1, 3, PAGE_LEN - 1, PAGE_LEN, PAGE_LEN + 1, usize::MAX] {
            let timeline = Timeline::new(NonZeroUsize::new(len).unwrap());
            for count in 1..=3 * PAGE_LEN + 2 {
                timeline.add(Entry {
                    label: None,
                    group: None,
                    priority: None,
                    queued: None,
                    run: None,
                    ended: Instant::from_nanos(count as u64),
                    outcome: TaskStatus::Cancelled,
                });
                if (count + 4) % PAGE_LEN < 8 {
                    let snapshot = timeline.snapshot();
                    let kept = snapshot
                        .entries()
                        .map(|entry| entry.ended.as_nanos() as usize);
                    assert!(
                        kept.eq(count.saturating_sub(len) + 1..=count),
                        "{len}, {count}"
                    );
                    assert!(snapshot.surplus < 2 * len.min(PAGE_LEN));
                }
            }
        }
    }
}
