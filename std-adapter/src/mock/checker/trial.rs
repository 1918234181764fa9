//! One run of `check`.

use std::sync::Arc;
use std::time::Duration;

use crate::mock::report::Cause;
use crate::platform::simulation::{Deviation, Fault, Plan, Role, Rules, Run, Site, World};

/// A test, and how it is to be run.
pub(in crate::mock) struct Subject {
    pub(in crate::mock) test: Arc<dyn Fn() + Send + Sync>,
    pub(in crate::mock) rules: Rules,
    pub(in crate::mock) watchdog: Duration,
}

pub(super) struct Trial {
    pub(super) run: Arc<Run>,
    pub(super) failure: Option<(Fault, Cause)>,
    pub(super) steps: u64,
    /// See `Director`, for these three.
    pub(super) deviations: Vec<Deviation>,
    pub(super) preemptions: usize,
    pub(super) openings: Vec<(Deviation, Option<Site>)>,
}

impl Subject {
    pub(super) fn attempt(&self, seed: u64, plan: Plan<'_>) -> Trial {
        let run = Run::new(World::new(seed, self.rules.clone(), Some(plan)));
        let (test, its_run) = (Arc::clone(&self.test), Arc::clone(&run));
        let main = move || {
            test();
            let owner = its_run.global().owner.take();
            drop(owner);
        };
        run.spawn("test".to_owned(), None, (Role::Test, None), main)
            .expect("the operating system refused the mock a thread");
        let fault = run.supervise(self.watchdog).err();
        // Its pool refers to the run. A failed run's threads never go on, so nothing may wait for them.
        let global = std::mem::take(&mut *run.global());
        std::mem::forget(global.owner);
        let mut world = run.world();
        let director = world.director_mut().expect("the run was given a plan");
        let preemptions = director.preemptions;
        let deviations = std::mem::take(&mut director.deviations);
        let openings = std::mem::take(&mut director.openings);
        let failure = fault.map(|fault| (fault.clone(), Cause::of(&world, &fault)));
        let steps = world.steps();
        drop(world);
        Trial {
            run,
            failure,
            steps,
            deviations,
            preemptions,
            openings,
        }
    }
}

impl Trial {
    pub(super) fn fails_as(&self, other: &Self) -> bool {
        matches!((&self.failure, &other.failure), (Some((_, a)), Some((_, b))) if a == b)
    }

    /// The watchdog ended it, which is too slow to do twice.
    pub(super) fn hung(&self) -> bool {
        matches!(self.failure, Some((Fault::Unresponsive(_), _)))
    }
}
