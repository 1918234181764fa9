//! Work that belongs to a task that has already been admitted and counted.

use super::ending::{Ending, Fate, Notice};
use super::job::{Job, Work};

struct Begun<F>(F);

impl<F: FnOnce() + Send + 'static> Work for Begun<F> {
    fn end(self, ending: &Ending<'_>) {
        let mut f = Some(self.0);
        ending.supervisor.contain(&mut || {
            if let (Some(f), Fate::Run) = (f.take(), ending.fate) {
                f();
            }
        });
    }
}

/// A later turn of a task that somebody may be waiting for.
pub trait Turn: Send + 'static {
    /// A way to rouse the task's waiters. It runs no user code.
    fn notice(&self) -> Notice;

    /// It must not unwind.
    fn take(self);
}

struct Later<T>(T);

impl<T: Turn> Work for Later<T> {
    fn notice(&mut self) -> Option<Notice> {
        Some(self.0.notice())
    }

    fn end(self, ending: &Ending<'_>) {
        debug_assert!(ending.fate == Fate::Run, "nothing refuses begun work");
        self.0.take();
    }
}

impl<B> Job<B> {
    /// As [`begun`](Self::begun), for work that a joiner may ask to help with.
    #[inline]
    pub fn turn(turn: impl Turn) -> Self {
        Self::new(Later(turn))
    }

    /// A job whose outcome is counted nowhere, and reported to nobody.
    #[inline]
    pub fn begun(f: impl FnOnce() + Send + 'static) -> Self {
        Self::new(Begun(f))
    }
}
