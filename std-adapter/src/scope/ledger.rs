//! Which of a scope's tasks are unfinished, in pages, so that most can end without taking a lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const PAGE: u64 = u64::BITS as u64;

/// Numbers a scope's tasks in the order they were spawned.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Serial(u64);

/// A task's place on its page.
#[derive(Clone, Copy)]
pub(super) struct Line(u8);

impl Serial {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    fn page(self) -> u64 {
        self.0 / PAGE
    }

    fn line(self) -> Line {
        Line((self.0 % PAGE) as u8)
    }
}

/// What the tasks of one page share. An `O` leads them back to their scope.
pub(super) struct Marks<O> {
    pub(super) owner: O,
    first: Serial,
    unfinished: AtomicU64,
}

impl<O> Marks<O> {
    pub(super) fn serial(&self, line: Line) -> Serial {
        Serial(self.first.0 + u64::from(line.0))
    }

    /// Returns whether that was the page's last task for now, in which case the caller must
    /// [`tidy`](Ledger::tidy).
    pub(super) fn strike(&self, line: Line) -> bool {
        let bit = 1 << line.0;
        self.unfinished.fetch_and(!bit, AcqRel) == bit
    }
}

pub(super) struct Ledger<O, E> {
    next: Serial,
    /// Until somebody waits, a page's lines are all marked when it is made. The spawner then need not
    /// write to the cache line that the workers are striking tasks off.
    marks_ahead: bool,
    /// Those that have an unfinished task, or are about to be tidied.
    pages: BTreeMap<u64, Page<O, E>>,
}

pub(super) struct Page<O, E> {
    marks: Arc<Marks<O>>,
    /// For the tasks to come, made ahead for the same reason.
    shares: Vec<Arc<Marks<O>>>,
    entries: Vec<E>,
}

impl<O, E> Page<O, E> {
    /// The finished ones too.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Serial, &E)> {
        (self.marks.first.0..).map(Serial).zip(&self.entries)
    }

    fn unfinished(&self) -> u64 {
        self.marks.unfinished.load(Acquire) & self.used()
    }

    fn used(&self) -> u64 {
        u64::MAX >> (PAGE - self.entries.len() as u64)
    }

    fn index_of(&self, serial: Serial) -> Option<usize> {
        let line = serial.line().0;
        (self.unfinished() & 1 << line != 0).then_some(line.into())
    }
}

impl<O, E: Default> Ledger<O, E> {
    pub(super) fn new() -> Self {
        Self {
            next: Serial::default(),
            marks_ahead: true,
            pages: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, owner: impl FnOnce() -> O) -> (Arc<Marks<O>>, Line) {
        let serial = self.next;
        self.next = serial.next();
        if serial.line().0 == 0 {
            let marks = Arc::new(Marks {
                owner: owner(),
                first: serial,
                unfinished: AtomicU64::new(if self.marks_ahead { u64::MAX } else { 0 }),
            });
            // Most scopes are small.
            let expected = if serial.page() == 0 { 0 } else { PAGE as usize };
            let page = Page {
                shares: vec![Arc::clone(&marks); expected],
                entries: Vec::with_capacity(expected),
                marks,
            };
            self.pages.insert(serial.page(), page);
        }
        let page = (self.pages.values_mut().next_back()).expect("a page stays until it is full");
        page.entries.push(E::default());
        if !self.marks_ahead {
            (page.marks.unfinished).fetch_or(1 << serial.line().0, Relaxed);
        }
        let share = page.shares.pop();
        (
            share.unwrap_or_else(|| Arc::clone(&page.marks)),
            serial.line(),
        )
    }

    /// From now on [`strike`](Marks::strike) tells of a page's last task even if the page is not full.
    pub(super) fn expect_waiter(&mut self) {
        if std::mem::take(&mut self.marks_ahead)
            && let Some(page) = self.pages.values().next_back()
        {
            page.marks.unfinished.fetch_and(page.used(), AcqRel);
        }
    }

    /// Takes out the page of `serial`, if it is full and all its tasks have ended.
    pub(super) fn tidy(&mut self, serial: Serial) -> Option<Page<O, E>> {
        let page = self.pages.get(&serial.page())?;
        (serial.page() < self.next.page() && page.unfinished() == 0)
            .then(|| self.pages.remove(&serial.page()))?
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pages.values().all(|page| page.unfinished() == 0)
    }

    /// The last page leads back to its scope, and would keep it for ever.
    pub(super) fn take_pages(&mut self) -> impl Sized + use<O, E> {
        std::mem::take(&mut self.pages)
    }

    pub(super) fn get(&self, serial: Serial) -> Option<&E> {
        let page = self.pages.get(&serial.page())?;
        Some(&page.entries[page.index_of(serial)?])
    }

    pub(super) fn get_mut(&mut self, serial: Serial) -> Option<&mut E> {
        let page = self.pages.get_mut(&serial.page())?;
        page.index_of(serial).map(|index| &mut page.entries[index])
    }

    /// As `get_mut`, but it does not look at the marks, and so may give a finished task's.
    pub(super) fn entry_mut(&mut self, serial: Serial) -> Option<&mut E> {
        let page = self.pages.get_mut(&serial.page())?;
        page.entries.get_mut(usize::from(serial.line().0))
    }

    /// The first unfinished task that is not before `serial`.
    pub(super) fn first_from(&self, serial: Serial) -> Option<Serial> {
        self.pages.range(serial.page()..).find_map(|(_, page)| {
            let skipped = serial.0.saturating_sub(page.marks.first.0);
            let rest = page.unfinished() & u64::MAX << skipped;
            (rest != 0).then(|| Serial(page.marks.first.0 + u64::from(rest.trailing_zeros())))
        })
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = &E> {
        self.pages.values().flat_map(|page| {
            let is_unfinished = |(serial, _): &_| page.index_of(*serial).is_some();
            page.entries().filter(is_unfinished).map(|(_, entry)| entry)
        })
    }
}
