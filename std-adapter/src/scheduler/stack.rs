//! Running a task inside another, on a fresh stack if this one is short.
//!
//! A joiner runs the task that it joins, which may join another, and so on for any length. So may
//! inline runs, and closures that cancel each other as they are dropped. Past its allowance a thread
//! starts another to carry on in its place, with its permit, its turns and its pinned queue, and waits.
//! The scheduler sees no difference.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};
use std::{env, mem, ptr, thread};

use super::Scheduler;
use super::context::{self, Loan};
use crate::contain::on_drop;
use crate::platform::Thread;
use crate::sync::Mutex;
use crate::{Instant, fork};

/// A fresh stack has this much more than the pool's others, for nesting. Only what is used is mapped.
const FRESH_ALLOWANCE: usize = 8 << 20;

/// How much of a stack the nested tasks on it may take.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    bytes: usize,
    /// Where the outermost of them began, and how many there are.
    base: usize,
    depth: u32,
}

impl Allowance {
    /// Nothing is known of the stack of a thread that the pool did not start.
    pub(super) const OUTSIDER: Self = Self::of(24 << 10);

    const fn of(bytes: usize) -> Self {
        let (base, depth) = (0, 0);
        Self { bytes, base, depth }
    }

    /// For a thread that has just started. Half its stack is left for the innermost task's own use.
    pub(super) fn of_worker(stack_size: Option<usize>) -> Self {
        let bytes = size_or_default(stack_size) / 2;
        let (base, depth) = (ptr::from_ref(&bytes).addr(), 1);
        Self { bytes, base, depth }
    }
}

fn size_or_default(stack_size: Option<usize>) -> usize {
    /// What the standard library gives a thread.
    static DEFAULT: LazyLock<usize> = LazyLock::new(|| {
        let asked = env::var("RUST_MIN_STACK").ok();
        asked.and_then(|size| size.parse().ok()).unwrap_or(2 << 20)
    });
    stack_size.unwrap_or_else(|| *DEFAULT)
}

impl Scheduler {
    /// Calls `run`, which runs or drops a task in the middle of whatever the caller is doing. That
    /// task has nothing to do with the caller's forks.
    #[inline]
    pub(super) fn nested(self: &Arc<Self>, run: &mut (impl FnMut() + Send)) {
        let outer = context::with(|cx| cx.allowance.get());
        let here = ptr::from_ref(&outer).addr();
        let base = if outer.depth == 0 { here } else { outer.base };
        // Under Miri, addresses say nothing about depth.
        let is_short = outer.depth > 1 && base.abs_diff(here) > outer.bytes && !cfg!(miri);
        if is_short && self.on_fresh_stack(run) {
            return;
        }
        let (bytes, depth) = (outer.bytes, outer.depth + 1);
        context::with(|cx| cx.allowance.set(Allowance { bytes, base, depth }));
        let _restore = on_drop(|| context::with(|cx| cx.allowance.set(outer)));
        fork::apart(run);
    }

    /// Returns false, and has called nothing, if the system refuses a thread.
    #[cold]
    fn on_fresh_stack(self: &Arc<Self>, run: &mut (dyn FnMut() + Send)) -> bool {
        struct Work<'a>(Loan, &'a mut (dyn FnMut() + Send));
        // SAFETY: the context is used by one thread at a time, as `Loan::enter` requires.
        unsafe impl Send for Work<'_> {}
        type Report = Option<(Thread, thread::Result<()>)>;

        let (caller, report) = (self.current_thread(), Arc::new(Mutex::<Report>::new(None)));
        // SAFETY: this call does not return until the new thread has reported, which it does only once
        // it has finished with `work`. Nothing in between unwinds.
        let work = unsafe { mem::transmute::<Work<'_>, Work<'static>>(Work(Loan::new(), run)) };
        let (pool, waiter, reply) = (Arc::clone(self), caller.clone(), Arc::clone(&report));
        let carry_on = move || {
            let work = work;
            let allowance = Allowance::of(FRESH_ALLOWANCE);
            context::with(|cx| cx.allowance.set(allowance));
            // SAFETY: the caller only parks meanwhile.
            let run = || unsafe { work.0.enter(work.1) };
            let result = catch_unwind(AssertUnwindSafe(run));
            move || {
                reply.replace(Some((pool.current_thread(), result)));
                waiter.unpark();
            }
        };
        let size = size_or_default(self.threads.stack_size).saturating_add(FRESH_ALLOWANCE);
        if !self.spawn_stand_in(size, carry_on) {
            return false;
        }
        loop {
            if let Some((thread, result)) = report.replace(None) {
                thread.join();
                result.unwrap_or_else(|payload| resume_unwind(payload));
                return true;
            }
            caller.park_until(Instant::NEVER);
        }
    }
}
