//! The one place where ways of starting work are written. Scopes and loops extend it from their own
//! modules.

mod docs;
mod tasks;
mod timed;

use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use millpond_core::internal::Options;

pub(crate) use self::docs::doc_of;
use crate::group::Node;
use crate::platform::checked::Call;
use crate::scheduler::{Scheduler, context};
use crate::task::Task;
use crate::{Instant, Platform, StdPlatform, TaskOptions};

/// A cheap, cloneable way into a pool, with options that all the work it starts shares.
///
/// It is the same type for both pools and for a [`Group`](crate::Group), so a library can take any
/// of them, and it starts work in every way that they do. It does not keep the pool running, and
/// dropping it never blocks. Once the pool has gone, it behaves as a stopped pool does.
///
/// ```
/// use millpond::{CancelSource, Priority, Spawner, TaskError, ThreadPool};
///
/// let (pool, request) = (ThreadPool::new(2), CancelSource::new());
/// let urgent = pool.with(Priority::High).with(request.token());
///
/// // Nested work needs no `Arc`, and inherits the priority and the token.
/// let outer = urgent.submit(|| Spawner::current().unwrap().submit(|| 6 * 7).join());
/// assert_eq!(outer.join()?, Ok(42));
///
/// request.cancel();
/// assert_eq!(urgent.parallel_for(0..100, |_| ()), Err(TaskError::Cancelled));
/// assert_eq!(urgent.root().submit(|| "cleaned up").join()?, "cleaned up");
/// # Ok::<(), TaskError>(())
/// ```
pub struct Spawner<P: Platform = StdPlatform> {
    pub(crate) pool: Arc<Scheduler>,
    pub(crate) group: Option<Arc<Node>>,
    setting: Option<Arc<Setting>>,
    platform: PhantomData<fn() -> P>,
}

struct Setting {
    defaults: Options,
    /// The task whose handle cancels this spawner's loops, scopes and pipelines.
    parent: Option<Task>,
}

// No user code runs while a pool's state is half-changed.
impl<P: Platform> UnwindSafe for Spawner<P> {}
impl<P: Platform> RefUnwindSafe for Spawner<P> {}

impl Spawner {
    /// The running task's pool, with that task's priority, group and token. Its deadline, run
    /// budget, label and affinity are not passed on, nor is a priority that its queue ignores.
    ///
    /// Cancelling that task's handle also stops the loops, scopes and pipelines that this spawner
    /// runs.
    ///
    /// It is `None` outside a task, and in a pool on any platform but [`StdPlatform`].
    pub fn current() -> Option<Self> {
        Self::of_task(|pool| pool.os().is_std())
    }

    /// As `current`, in any pool that `suits`.
    pub(crate) fn of_task(suits: impl FnOnce(&Scheduler) -> bool) -> Option<Self> {
        context::with(|cx| {
            let origin = cx.frame.filter(|frame| suits(frame.origin.pool))?.origin;
            let default = origin.pool.policies.default_priority;
            let priority = origin.priority.filter(|&priority| priority != default);
            let (token, parent) = (origin.token.cloned(), origin.cancelled_with().cloned());
            let has_setting = priority.is_some() || token.is_some() || parent.is_some();
            let defaults = Options {
                priority,
                token,
                ..Options::default()
            };
            Some(Self {
                pool: Arc::clone(origin.pool),
                group: origin.group.cloned(),
                setting: has_setting.then(|| Arc::new(Setting { defaults, parent })),
                platform: PhantomData,
            })
        })
    }
}

impl<P: Platform> Spawner<P> {
    pub(crate) fn new(pool: Arc<Scheduler>) -> Self {
        Self {
            pool,
            group: None,
            setting: None,
            platform: PhantomData,
        }
    }

    #[doc = crate::spawner::doc_of!(with)]
    #[must_use]
    pub fn with(&self, options: impl Into<TaskOptions>) -> Self {
        self.with_setting(self.options(options), self.parent())
    }

    /// The same pool, with no options and no group: for clean-up that must outlive a request.
    #[must_use]
    pub fn root(&self) -> Self {
        self.with_group(None)
    }

    #[doc = crate::spawner::doc_of!(now)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn now(&self) -> Instant {
        let _call = Call::enter("now");
        self.pool.now()
    }

    /// The number of its pool's workers, as built or last set. Spares are not counted.
    pub fn thread_count(&self) -> usize {
        self.pool.thread_count()
    }

    /// Its group, or else the root.
    #[inline]
    pub(crate) fn node(&self) -> &Arc<Node> {
        self.group.as_ref().unwrap_or(&self.pool.root)
    }

    /// With no options.
    pub(crate) fn with_group(&self, group: Option<Arc<Node>>) -> Self {
        Self {
            group,
            ..Self::new(Arc::clone(&self.pool))
        }
    }

    /// With the same options.
    pub(crate) fn in_group(&self, group: Option<Arc<Node>>) -> Self {
        Self {
            setting: self.setting.clone(),
            ..self.with_group(group)
        }
    }

    fn with_setting(&self, defaults: Options, parent: Option<&Task>) -> Self {
        let parent = parent.cloned();
        Self {
            setting: Some(Arc::new(Setting { defaults, parent })),
            ..self.with_group(self.group.clone())
        }
    }

    pub(crate) fn without_affinity(&self) -> Self {
        let Some(defaults) = self.defaults().filter(|own| own.affinity.is_some()) else {
            return self.clone();
        };
        let mut defaults = defaults.clone();
        defaults.affinity = None;
        self.with_setting(defaults, self.parent())
    }

    /// With only the options that cannot keep a task from running.
    pub(crate) fn without_limits(&self) -> Self {
        let Some(own) = self.defaults() else {
            return self.clone();
        };
        let defaults = Options {
            priority: own.priority,
            allow_after_stop: own.allow_after_stop,
            label: own.label,
            ..Options::default()
        };
        self.with_setting(defaults, None)
    }

    #[inline(always)]
    pub(crate) fn options(&self, of_call: impl Into<TaskOptions>) -> Options {
        let of_call = Options::from(of_call.into());
        match self.defaults() {
            Some(defaults) => of_call.or(defaults),
            None => of_call,
        }
    }

    #[inline]
    pub(crate) fn defaults(&self) -> Option<&Options> {
        self.setting.as_ref().map(|setting| &setting.defaults)
    }

    #[inline]
    pub(crate) fn parent(&self) -> Option<&Task> {
        self.setting.as_ref()?.parent.as_ref()
    }
}

impl<P: Platform> Clone for Spawner<P> {
    fn clone(&self) -> Self {
        self.in_group(self.group.clone())
    }
}

impl<P: Platform> fmt::Debug for Spawner<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner")
            .field("options", &self.options(TaskOptions::new()))
            .field("group", &self.group.as_ref().map(|group| group.name()))
            .finish_non_exhaustive()
    }
}
