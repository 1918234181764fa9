//! Telling a pool that a task is about to wait.

use std::cell::RefCell;
use std::sync::Arc;

use crate::sync::local;

/// A pool of any platform, as its own workers see it.
pub(crate) trait Employer {
    /// Calls `wait`, which blocks the calling worker.
    fn blocking(&self, wait: &mut dyn FnMut());
}

local! {
    /// Set from a worker's start hook until its stop hook. It is the thread's pool that loses a worker, and not that of a
    /// task which the thread is running inline.
    static EMPLOYER: RefCell<Option<Arc<dyn Employer>>> = RefCell::new(None);
}

pub(crate) fn set_employer(employer: Option<Arc<dyn Employer>>) {
    EMPLOYER.with(|cell| cell.replace(employer));
}

/// Calls `f`, which is about to wait, and lets the pool use the core meanwhile.
///
/// On a worker of any pool, a spare thread takes the caller's place if work is waiting, or comes while
/// `f` runs. Off a worker, past the pool's [`max_spare_threads`](crate::Builder::max_spare_threads), or
/// if the system refuses the thread, `f` is simply called. It always runs on the calling thread, so it
/// may borrow. Calls may nest.
///
/// The task keeps its place under its group's cap, and its group is not charged for the time. Tasks
/// pinned to this worker go on waiting for it. When `f` returns the task carries on at once, and the
/// pool starts no other until it is back below its thread count.
///
/// A worker that waits in a join or a scope keeps its place. If what it waits for is blocked on a task
/// that is still queued, put that outer wait inside `blocking` too.
///
/// ```
/// use std::sync::mpsc;
///
/// let pool = millpond::ThreadPool::new(1);
/// let (sender, receiver) = mpsc::channel();
/// let reader = pool.submit(move || millpond::blocking(|| receiver.recv()));
/// pool.post(move || sender.send(42).unwrap())?; // A spare runs this.
/// assert_eq!(reader.join()?, Ok(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Panics
///
/// If `f` does.
#[doc(alias = "block_in_place", alias = "spawn_blocking")]
pub fn blocking<T>(f: impl FnOnce() -> T) -> T {
    let (mut f, mut value) = (Some(f), None);
    let mut call = || value = f.take().map(|f| f());
    if !tell_employer(&mut call) {
        call();
    }
    value.expect("it has been called once")
}

/// Returns whether there was one, which has then called `wait`.
fn tell_employer(wait: &mut dyn FnMut()) -> bool {
    let tell = |cell: &RefCell<Option<Arc<dyn Employer>>>| {
        (cell.borrow().as_ref()).map(|employer| employer.blocking(wait))
    };
    matches!(EMPLOYER.try_with(tell), Ok(Some(())))
}

/// Whether the caller is a worker that has yet to come to its stop hook.
pub(crate) fn is_employed() -> bool {
    matches!(EMPLOYER.try_with(|cell| cell.borrow().is_some()), Ok(true))
}
