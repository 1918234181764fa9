//! Closures as [`Work`].

use super::ending::{Ending, Fate, Notice, Progress, Step, Supervisor, Terms};
use super::job::Work;
use super::{Limits, TaskContext};
use crate::TaskError;

/// Where a task's outcome goes.
pub trait Receipt<T>: Send + 'static {
    /// Whether the task outlives its closure, so that this is resolved only if that is never called.
    #[cfg(feature = "alloc")]
    const IS_FIRST_TURN: bool = false;

    fn progress(&self) -> Option<&Progress> {
        None
    }

    /// See `Work::notice`.
    fn notice(&self) -> Option<Notice> {
        None
    }

    /// Whether the task should end as cancelled, whatever the pool has decided.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Called once, after the closure is dropped and the outcome counted. It must not unwind, so
    /// any user code in it goes through `supervisor`.
    fn resolve(self, outcome: Result<T, TaskError>, supervisor: &dyn Supervisor);
}

/// Nobody waits for a posted task, so only a panic is worth passing on.
impl Receipt<()> for () {
    #[inline]
    fn resolve(self, outcome: Result<(), TaskError>, supervisor: &dyn Supervisor) {
        if let Err(TaskError::Panicked(panic)) = outcome {
            supervisor.report(panic);
        }
    }
}

/// A user's closure.
pub(crate) trait Body: Sized + Send + 'static {
    type Output;

    /// Calls it, if it needs no context and nobody waits for it.
    const CALL_BARE: Option<fn(Self)> = None;

    fn call(self, context: &TaskContext<'_>) -> Self::Output;
}

pub(crate) struct Posted<F>(pub(crate) F);

impl<F: FnOnce() + Send + 'static> Body for Posted<F> {
    type Output = ();

    const CALL_BARE: Option<fn(Self)> = Some(|Self(f)| f());

    fn call(self, _: &TaskContext<'_>) {
        self.0();
    }
}

pub(crate) struct Plain<F>(pub(crate) F);

impl<T, F: FnOnce() -> T + Send + 'static> Body for Plain<F> {
    type Output = T;

    #[inline]
    fn call(self, _: &TaskContext<'_>) -> T {
        self.0()
    }
}

pub(crate) struct WithContext<F>(pub(crate) F);

impl<T, F: FnOnce(&TaskContext<'_>) -> T + Send + 'static> Body for WithContext<F> {
    type Output = T;

    #[inline]
    fn call(self, context: &TaskContext<'_>) -> T {
        self.0(context)
    }
}

/// [`Limits`], or `()` for none: an `Option` that takes no room when it is empty.
pub trait MaybeLimits: Send + 'static {
    const PRESENT: bool;

    fn get(&self) -> Option<&Limits>;
}

impl MaybeLimits for () {
    const PRESENT: bool = false;

    #[inline]
    fn get(&self) -> Option<&Limits> {
        None
    }
}

impl MaybeLimits for Limits {
    const PRESENT: bool = true;

    #[inline]
    fn get(&self) -> Option<&Limits> {
        Some(self)
    }
}

/// A closure to call once, and where its outcome goes. However it ends, `body` is dropped first.
pub(crate) struct Call<B, R = (), L = ()> {
    pub(crate) body: B,
    pub(crate) receipt: R,
    pub(crate) limits: L,
}

impl<F, L> Call<Posted<F>, (), L> {
    pub(crate) fn posted(f: F, limits: L) -> Self {
        Self {
            body: Posted(f),
            receipt: (),
            limits,
        }
    }
}

impl<B: Body, R: Receipt<B::Output>, L: MaybeLimits> Work for Call<B, R, L> {
    const MAY_HAVE_LIMITS: bool = L::PRESENT;
    const CALL_BARE: Option<fn(Self)> = match B::CALL_BARE {
        Some(_) if !L::PRESENT => Some(|this| {
            if let Some(call) = B::CALL_BARE {
                call(this.body);
            }
        }),
        _ => None,
    };

    fn limits(&mut self) -> Option<&Limits> {
        self.limits.get()
    }

    fn notice(&mut self) -> Option<Notice> {
        self.receipt.notice()
    }

    fn end(self, ending: &Ending<'_>) {
        let Self {
            body,
            receipt,
            limits,
        } = self;
        let (mut body, mut value) = (Some(body), None);
        let (supervisor, limits) = (ending.supervisor, limits.get());
        let fate = if receipt.is_cancelled() {
            Fate::CANCEL
        } else {
            ending.fate
        };
        let terms = Terms {
            fate,
            limits,
            around: ending.around,
            progress: receipt.progress(),
        };
        let step: Step<'_> = &mut |context| {
            value = (body.take().zip(context)).map(|(body, context)| body.call(context));
        };
        #[cfg(feature = "alloc")]
        if R::IS_FIRST_TURN && supervisor.begin(&terms, step) {
            return;
        }
        let outcome = supervisor.conclude(&terms, step);
        match (outcome, value) {
            (Ok(()), Some(value)) => receipt.resolve(Ok(value), supervisor),
            (Err(error), _) => receipt.resolve(Err(error), supervisor),
            (Ok(()), None) => unreachable!("a task that completed has a value"),
        }
    }
}

/// A closure to call on every tick.
pub(crate) struct Repeating<F, L>(pub(crate) F, pub(crate) L);

impl<F: FnMut() + Send + 'static, L: MaybeLimits> Work for Repeating<F, L> {
    const MAY_HAVE_LIMITS: bool = L::PRESENT;

    fn limits(&mut self) -> Option<&Limits> {
        self.1.get()
    }

    fn end(self, ending: &Ending<'_>) {
        Call::posted(self.0, self.1).end(ending);
    }

    fn repeat(&mut self, ending: &Ending<'_>) {
        let terms = Terms {
            fate: ending.fate,
            limits: self.1.get(),
            around: ending.around,
            progress: None,
        };
        let outcome = (ending.supervisor).conclude(&terms, &mut |context| {
            context.into_iter().for_each(|_| self.0())
        });
        ().resolve(outcome, ending.supervisor);
    }
}
