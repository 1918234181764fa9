//! Mapping a stream on the pool, in order and in bounded memory.
//!
//! The caller draws items into a [`buffer`], and sinks the results from it. The tasks of one scope do
//! the mapping, so the pool admits, refuses and cancels them as it does any others.

mod buffer;
mod error;
mod feed;
mod mappers;

use std::fmt;
use std::num::NonZeroUsize;

use self::buffer::Order;
pub use self::error::PipelineError;
use self::mappers::Mappers;
use crate::platform::checked::Call;
use crate::{Platform, Spawner, StdPlatform};

/// An iterator that is to be mapped on a pool. See [`Spawner::pipeline`].
///
/// Workers claim items in batches of about 100 µs, and [give way](crate::checkpoint) between them.
/// At most `thread_count` items are mapped at once, even if they call
/// [`blocking`](crate::blocking).
#[must_use = "nothing is drawn until the pipeline is run"]
pub struct Pipeline<'a, I, P: Platform = StdPlatform> {
    spawner: &'a Spawner<P>,
    input: I,
    window: Option<NonZeroUsize>,
    order: Order,
}

impl<P: Platform> Spawner<P> {
    #[doc = crate::spawner::doc_of!(pipeline)]
    pub fn pipeline<I: IntoIterator<Item: Send>>(&self, input: I) -> Pipeline<'_, I, P> {
        Pipeline {
            spawner: self,
            input,
            window: None,
            order: Order::Input,
        }
    }
}

impl<I: IntoIterator<Item: Send>, P: Platform> Pipeline<'_, I, P> {
    /// Lets at most `items` be drawn and not yet sunk.
    ///
    /// With 0, the default, that is 4 for each worker while items are slow, and up to 1,024 for
    /// each while they are quick. Raise it if one slow item should not hold up those behind it.
    pub fn window(mut self, items: usize) -> Self {
        self.window = NonZeroUsize::new(items);
        self
    }

    /// Sinks results as they finish, so that a slow item holds up no other.
    pub fn unordered(mut self) -> Self {
        self.order = Order::Finish;
        self
    }

    /// Calls `map` on each item, in parallel, and `sink` on each result, and blocks until the end.
    ///
    /// A finished result is sunk before more input is drawn, but not while the input itself blocks:
    /// so whoever feeds the input must not wait for a result before sending the next item, unless
    /// the window is 1. A caller that is a worker of the pool takes part in the mapping. Any other
    /// maps only what the pool refuses, as full or stopped. If one of the pipeline's tasks is still
    /// queued 10 ms after the last result, it is withdrawn, and counts as cancelled.
    ///
    /// # Errors
    ///
    /// The first error from `sink`; or a panic; or `Cancelled` or `Expired`, from the spawner's
    /// limits, `clear` or `cancel_all`; or why the pool dropped one of the pipeline's tasks. No
    /// more is then drawn, mapped or sunk, and the call returns once the running items have ended.
    /// But if the map panics in an ordered pipeline, every result before that item is sunk first.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn run<T: Send, E>(
        self,
        map: impl Fn(I::Item) -> T + Sync,
        sink: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), PipelineError<E>> {
        self.run_with(|| (), |(), item| map(item), sink)
    }

    /// As [`run`](Self::run), with a state such as a buffer, which `init` makes at most once for
    /// each thread.
    ///
    /// # Errors
    ///
    /// As [`run`](Self::run).
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn run_with<S: Send, T: Send, E>(
        self,
        init: impl Fn() -> S + Sync,
        map: impl Fn(&mut S, I::Item) -> T + Sync,
        sink: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), PipelineError<E>> {
        let _call = Call::enter("pipeline");
        let spawner = self.spawner.without_affinity();
        let mappers = Mappers::new(&spawner, self.order, &init, &map);
        feed::run(&mappers, self.input, self.window, sink)
    }
}

impl<I, P: Platform> fmt::Debug for Pipeline<'_, I, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline")
            .field("window", &self.window)
            .field("order", &self.order)
            .finish_non_exhaustive()
    }
}
