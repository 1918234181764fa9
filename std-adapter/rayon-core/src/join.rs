//! Two closures, of which another worker may take the second.

use std::marker::PhantomData;
use std::{fmt, ptr};

use millpond::layer;

use crate::global;
use crate::pieces::{self, Pieces};

/// What [`join_context`] tells each of its closures.
pub struct FnContext {
    migrated: bool,
    stays_on_its_thread: PhantomData<*mut ()>,
}

impl FnContext {
    #[inline]
    fn new(migrated: bool) -> Self {
        Self {
            migrated,
            stays_on_its_thread: PhantomData,
        }
    }

    /// Whether the closure runs on another thread than the one that called `join_context`.
    ///
    /// rayon's iterators split further when it does. So on a pool from Millpond's builder it is also true
    /// while the pieces are slow, which gives urgent work more yield points to get in at.
    #[inline]
    pub fn migrated(&self) -> bool {
        self.migrated
    }
}

impl fmt::Debug for FnContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("FnContext")
            .field("migrated", &self.migrated))
        .finish()
    }
}

/// Runs both closures, in parallel if a worker is free, and returns their results.
///
/// While it waits for a closure that another worker has taken, it runs only that closure's own forks, and
/// broadcasts.
///
/// # Panics
///
/// If either closure does, once both have ended. If both do, with the first one's payload.
#[inline]
pub fn join<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    global::enter(|_| fork(oper_a, |_| oper_b()))
}

/// As [`join`], but each closure is told whether it has [moved](FnContext::migrated).
///
/// # Panics
///
/// As `join` does.
#[inline]
pub fn join_context<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce(FnContext) -> RA + Send,
    B: FnOnce(FnContext) -> RB + Send,
    RA: Send,
    RB: Send,
{
    global::enter(|has_moved| {
        let pieces = Pieces::here();
        let a = move || pieces.half(|splits| oper_a(FnContext::new(has_moved || splits)));
        let b = move |is_stolen: bool| {
            let _apart = is_stolen.then(pieces::apart);
            pieces.half(|splits| oper_b(FnContext::new(has_moved || is_stolen || splits)))
        };
        fork(a, b)
    })
}

/// The caller is numbered. `b` is told whether another thread has taken it.
#[inline(always)]
fn fork<RA: Send, RB: Send>(
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let forker = this_thread();
    millpond::join(a, move || {
        if this_thread() == forker {
            b(false)
        } else {
            layer::numbered(|| b(true))
        }
    })
}

/// Differs between threads that are alive, and is cheaper than a `ThreadId`.
#[inline(always)]
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}
