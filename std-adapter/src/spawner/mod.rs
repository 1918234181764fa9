//! The one place where ways of starting work are written. Scopes and loops extend it from their own
//! modules.

mod lease;
mod tasks;
mod timed;

use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use millpond_core::internal::{Defaults, Target};

pub(crate) use self::lease::Lease;
use crate::host::{Engine, Host};
use crate::platform::checked::Call;
use crate::{Instant, Platform, StdPlatform, TaskOptions, current};

/// A cheap, cloneable way into a pool, with options that all the work it starts shares.
///
/// It is the same type for both pools and for a [`Group`](crate::Group), so a library can take any
/// of them. It does not keep the pool running, and dropping it never blocks. Once the pool has gone,
/// it behaves as a stopped pool does.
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
    pub(crate) engine: Arc<Engine<P>>,
    setting: Option<Arc<Setting<P>>>,
}

struct Setting<P: Platform> {
    defaults: Option<Defaults>,
    lease: Option<Arc<Lease<P>>>,
}

// No user code runs while a pool's state is half-changed.
impl<P: Platform> UnwindSafe for Spawner<P> {}
impl<P: Platform> RefUnwindSafe for Spawner<P> {}

impl Spawner {
    /// The running task's pool, with that task's priority, group and token. Its deadline, run budget,
    /// label and affinity are not passed on, nor is a priority that its queue ignores.
    ///
    /// It is `None` outside a task, and in a pool on any platform but [`StdPlatform`].
    pub fn current() -> Option<Self> {
        current::with(|frame| {
            let frame = frame?;
            let host: &dyn Any = frame.host;
            let engine = host.downcast_ref::<Host<StdPlatform>>()?.engine()?;
            let options = current::priority().map_or_else(TaskOptions::new, TaskOptions::from);
            let options = frame
                .token
                .cloned()
                .into_iter()
                .fold(options, TaskOptions::cancel_token);
            let lease = frame.group.and_then(|id| Lease::renew(&engine, id));
            Some(Self::new(engine).set(Some(Defaults(options)), lease.map(Arc::new)))
        })
    }
}

impl<P: Platform> Spawner<P> {
    pub(crate) fn new(engine: Arc<Engine<P>>) -> Self {
        Self {
            engine,
            setting: None,
        }
    }

    /// A spawner whose tasks, scopes and loops all have `options`, on top of this one's.
    ///
    /// An option that a call sets wins over the spawner's, except that tokens add up: a task is
    /// cancelled if the call's or any spawner's is. A `deadline_in` counts from each submission.
    #[must_use]
    pub fn with(&self, options: impl Into<TaskOptions>) -> Self {
        self.set(Some(Defaults(self.options(options))), self.lease().cloned())
    }

    /// The same pool, with no options and no group: for clean-up that must outlive a request.
    #[must_use]
    pub fn root(&self) -> Self {
        Self::new(Arc::clone(&self.engine))
    }

    /// Reads the platform's clock, which is the one that deadlines use.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn now(&self) -> Instant {
        let _call = Call::enter("now");
        self.engine.now()
    }

    pub(crate) fn set(&self, defaults: Option<Defaults>, lease: Option<Arc<Lease<P>>>) -> Self {
        Self {
            engine: Arc::clone(&self.engine),
            setting: Some(Arc::new(Setting { defaults, lease })),
        }
    }

    pub(crate) fn without_affinity(&self) -> Self {
        match self.defaults() {
            Some(defaults) => self.set(Some(defaults.without_affinity()), self.lease().cloned()),
            None => self.clone(),
        }
    }

    #[inline]
    pub(crate) fn options(&self, of_call: impl Into<TaskOptions>) -> TaskOptions {
        match self.defaults() {
            Some(defaults) => defaults.apply(of_call.into()),
            None => of_call.into(),
        }
    }

    #[inline]
    pub(crate) fn defaults(&self) -> Option<&Defaults> {
        self.setting.as_ref()?.defaults.as_ref()
    }

    #[inline]
    pub(crate) fn target(&self) -> Target<'_, P> {
        Target {
            group: self.lease().map(|lease| &*lease.group),
            is_scoped: false,
        }
    }

    #[inline]
    pub(crate) fn lease(&self) -> Option<&Arc<Lease<P>>> {
        self.setting.as_ref()?.lease.as_ref()
    }
}

impl<P: Platform> Clone for Spawner<P> {
    fn clone(&self) -> Self {
        Self {
            engine: Arc::clone(&self.engine),
            setting: self.setting.clone(),
        }
    }
}

impl<P: Platform> fmt::Debug for Spawner<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner")
            .field("options", &self.options(TaskOptions::new()))
            .field("group", &self.lease().map(|lease| &lease.name))
            .finish_non_exhaustive()
    }
}
