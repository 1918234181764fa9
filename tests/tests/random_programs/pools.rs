//! Builds a program's pool and groups.

use std::time::Duration;

use millpond::mock::MockPlatform;
use millpond::{CpuPool, Group, GroupBuilder, Spawner, ThreadPool};
use millpond_core::{Config, ResultSlot, Scheduler};

use crate::generate::MAX_TASKS;
use crate::interpreter::on_panic;
use crate::program::{FIXED_CAPACITY, Kind, MAX_WORKERS, MadeBy, Place, Program};

type StaticPool = Scheduler<MockPlatform, MAX_WORKERS, FIXED_CAPACITY, 16, MAX_TASKS>;

pub enum Pool {
    Thread(ThreadPool<MockPlatform>),
    Cpu(CpuPool<MockPlatform>),
    /// With a slot for the result of each task.
    Static(&'static StaticPool, &'static [ResultSlot<MockPlatform, ()>]),
}

/// Evaluates `$call` on the pool, which must be of one of the kinds listed, if any are.
macro_rules! with_pool {
    ($any:expr, $pool:ident => $call:expr) => {
        with_pool!($any, Thread | Cpu | Static, $pool => $call)
    };
    ($any:expr, $($kind:ident)|+, $pool:ident => $call:expr) => {
        match &$any {
            $(Pool::$kind($pool, ..) => $call,)+
            #[allow(unreachable_patterns)]
            _ => unreachable!("no program asks that of this kind of pool"),
        }
    };
}
pub(crate) use with_pool;

impl Pool {
    pub fn build(mock: &MockPlatform, program: &Program) -> Self {
        let (setup, rules) = (&program.setup, program.setup.rules);
        macro_rules! with_policies {
            ($settings:expr) => {
                $settings
                    .queue_policy(rules.order)
                    .rejection_policy(rules.rejection)
                    .scheduling_policy(setup.scheduling)
                    .work_sharing(setup.sharing)
            };
        }
        macro_rules! hosted {
            ($builder:expr) => {{
                let mut builder = $builder
                    .thread_count(setup.workers)
                    .max_queue_size(rules.bound)
                    .max_queue_delay(rules.max_delay.unwrap_or(Duration::MAX))
                    .adaptive_lifo(rules.adaptive_lifo)
                    .overtake_after(setup.overtake_after.unwrap_or(Duration::MAX))
                    .drain_on_shutdown(setup.drain)
                    .on_panic(on_panic);
                if let Some(count) = setup.spares {
                    builder = builder.max_spare_threads(count);
                }
                builder.build_on(mock.clone()).unwrap()
            }};
        }
        match setup.kind {
            Kind::Thread => Self::Thread(hosted!(with_policies!(ThreadPool::builder()))),
            Kind::Cpu => Self::Cpu(hosted!(CpuPool::builder())),
            Kind::Static => {
                let config = with_policies!(Config::new()).drain_on_shutdown(setup.drain);
                let pool = StaticPool::new(mock.clone(), config.on_panic(on_panic));
                let pool = &*Box::leak(Box::new(pool));
                pool.start_with(setup.workers, rules.bound).unwrap();
                let slots = program.tasks.iter().map(|_| ResultSlot::new());
                Self::Static(pool, Box::leak(slots.collect()))
            }
        }
    }

    /// Builds the groups that have no key. Each keeps those around it alive.
    pub fn build_groups(&self, program: &Program) -> Vec<Option<Group<MockPlatform>>> {
        let mut built = Vec::new();
        for (index, group) in program.groups.iter().enumerate() {
            let build = || self.builder(program, &built, index).build().unwrap();
            built.push((group.made_by == MadeBy::Build).then(build));
        }
        built
    }

    pub fn spawner(
        &self,
        program: &Program,
        built: &[Option<Group<MockPlatform>>],
        place: Place,
    ) -> Spawner<MockPlatform> {
        let Some(index) = place else {
            return with_pool!(self, Thread | Cpu, pool => pool.spawner());
        };
        let group = program.groups[index];
        match (&built[index], group.made_by) {
            (Some(built), _) => built.spawner(),
            (_, MadeBy::Lane) => self.spawner(program, built, group.parent).lane(index),
            _ => {
                let keyed = self.builder(program, built, index).get_or_build(index);
                keyed.unwrap().spawner()
            }
        }
    }

    fn builder(
        &self,
        program: &Program,
        built: &[Option<Group<MockPlatform>>],
        index: usize,
    ) -> GroupBuilder<MockPlatform> {
        let (group, rules) = (program.groups[index], program.groups[index].rules);
        let parent = self.spawner(program, built, group.parent);
        let mut builder = parent
            .group()
            .max_running(group.cap)
            .max_queue_size(rules.bound)
            .queue_policy(rules.order)
            .rejection_policy(rules.rejection)
            .adaptive_lifo(rules.adaptive_lifo);
        if let Some(weight) = group.weight {
            builder = builder.weight(weight);
        }
        if let Some(delay) = rules.max_delay {
            builder = builder.max_queue_delay(delay);
        }
        builder
    }

    /// Frees a pool that has shut down, and has no handle or timer left. Thousands of leaked static
    /// schedulers would each keep a run's whole trace alive.
    #[allow(unsafe_code)]
    pub fn dispose(self) {
        let Self::Static(pool, slots) = self else {
            return;
        };
        let (pool, slots) = (&raw const *pool, &raw const *slots);
        // SAFETY: both came from `Box::leak`. The only other references were those of the workers,
        // which shutdown has joined, and of the handles and timers, which are gone.
        unsafe {
            drop(Box::from_raw(pool.cast_mut()));
            drop(Box::from_raw(slots.cast_mut()));
        }
    }
}
