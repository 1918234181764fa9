//! The user's hooks.
//!
//! Handles and timers keep a scheduler alive, but must not keep what its hooks capture. So it refers to
//! them weakly, and they go with their last user: the pool, a worker, or a panic that is yet to be read.

use super::Scheduler;
use crate::contain::contain_panic;
use crate::platform::checked;
use crate::{Panic, WorkerId};

type Callback<A> = Option<Box<dyn Fn(A) + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Callbacks {
    pub(crate) on_thread_start: Callback<WorkerId>,
    pub(crate) on_thread_stop: Callback<WorkerId>,
    pub(crate) on_panic: Callback<Panic>,
}

impl Callbacks {
    /// Gives `on_panic` a panic that nobody else will see.
    pub(crate) fn report(this: Option<&Self>, panic: Panic) {
        checked::panic_lost(&panic);
        contain_panic(|| match this.and_then(|hooks| hooks.on_panic.as_ref()) {
            Some(hook) => hook(panic),
            None => drop(panic),
        });
    }
}

/// Calls a start or stop hook.
pub(super) fn call(hook: &Callback<WorkerId>, id: WorkerId) {
    if let Some(hook) = hook {
        contain_panic(|| hook(id));
    }
}

impl Scheduler {
    pub(crate) fn has_panic_hook(&self) -> bool {
        (self.callbacks.upgrade()).is_some_and(|hooks| hooks.on_panic.is_some())
    }

    #[cold]
    pub(crate) fn report(&self, panic: Panic) {
        Callbacks::report(self.callbacks.upgrade().as_deref(), panic);
    }
}
