//! Where a run of `mock::check` keeps its global spawner.

use std::any::Any;

/// The types are erased, since pools are built on this module.
#[derive(Default)]
pub(crate) struct RunGlobal {
    pub(crate) spawner: Option<Box<dyn Any + Send>>,
    /// Stops the pool when it is dropped, as the test ends.
    pub(crate) owner: Option<Box<dyn Send + Sync>>,
}
