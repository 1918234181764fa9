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
    /// Those that have an unfinished task, or are about to be tidied.
    pages: BTreeMap<u64, Page<O, E>>,
}

pub(super) struct Page<O, E> {
    marks: Arc<Marks<O>>,
    entries: Vec<E>,
}

impl<O, E> Page<O, E> {
    /// The finished ones too.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Serial, &E)> {
        (self.marks.first.0..).map(Serial).zip(&self.entries)
    }

    fn unfinished(&self) -> u64 {
        self.marks.unfinished.load(Acquire)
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
            pages: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, owner: impl FnOnce() -> O) -> (Arc<Marks<O>>, Line) {
        let serial = self.next;
        self.next = serial.next();
        let page = self.pages.entry(serial.page()).or_insert_with(|| Page {
            marks: Arc::new(Marks {
                owner: owner(),
                first: serial,
                unfinished: AtomicU64::new(0),
            }),
            entries: Vec::with_capacity(if serial.page() == 0 { 4 } else { PAGE as usize }),
        });
        page.entries.push(E::default());
        (page.marks.unfinished).fetch_or(1 << serial.line().0, Relaxed);
        (Arc::clone(&page.marks), serial.line())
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
