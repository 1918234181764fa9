//! Cancelling any number of tasks with one call.

#[cfg(feature = "std")]
mod listener;
mod token;
#[cfg(feature = "std")]
mod tree;

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use self::token::CancelSource;
pub use self::token::{CancelToken, StaticCancelSource};
#[cfg(feature = "std")]
pub use self::tree::Listener;
