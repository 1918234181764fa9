//! One run of `check`.

use std::mem;
use std::sync::Arc;

use crate::mock::report::Cause;
use crate::platform::simulation::{Choices, Fault, Plan, Role, Rules, Run, World};
use crate::sync::lock;

/// A test, and how it is to be run.
pub(in crate::mock) struct Test {
    pub(in crate::mock) body: Arc<dyn Fn() + Send + Sync>,
    pub(in crate::mock) rules: Rules,
}

pub(super) struct Trial {
    pub(super) run: Arc<Run>,
    pub(super) failure: Option<Cause>,
    pub(super) choices: Choices,
}

impl Test {
    pub(super) fn attempt(&self, seed: u64, plan: Plan<'_>) -> Trial {
        let run = Run::new(World::new(seed, self.rules.clone(), Some(plan)));
        let (body, its_run) = (Arc::clone(&self.body), Arc::clone(&run));
        let main = move || {
            body();
            let owner = lock(&its_run.global).owner.take();
            drop(owner);
        };
        run.spawn("test", Role::Test, None, main)
            .expect("the operating system refused the mock a thread");
        let fault = run.supervise().err();
        // The global pool refers to the run, so it must be taken out. A failed run's threads never
        // go on, so it must not wait for them.
        let global = mem::take(&mut *lock(&run.global));
        mem::forget(global.owner);
        let choices = run.world().take_choices();
        Trial {
            failure: fault.map(|fault| Cause::of(&run.world(), fault)),
            run,
            choices,
        }
    }
}

impl Trial {
    pub(super) fn fails_as(&self, other: &Self) -> bool {
        matches!((&self.failure, &other.failure), (Some(a), Some(b)) if a.is_same_bug(b))
    }

    /// The watchdog ended it, which is too slow to do twice.
    pub(super) fn hung(&self) -> bool {
        let fault = self.failure.as_ref().map(|cause| &cause.fault);
        matches!(fault, Some(Fault::Unresponsive))
    }
}
