//! Work that belongs to a task that has already been admitted and counted.

use super::ending::{Ending, Fate};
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

impl<B> Job<B> {
    /// A job whose outcome is counted nowhere, and reported to nobody.
    #[inline]
    pub fn begun(f: impl FnOnce() + Send + 'static) -> Self {
        Self::new(Begun(f))
    }
}
