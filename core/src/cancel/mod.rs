//! Cancelling any number of tasks with one call.

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
mod counted;
mod flag;
#[cfg(feature = "std")]
mod listener;
mod token;

pub(crate) use self::flag::cancellations;
#[cfg(feature = "std")]
pub use self::listener::Listener;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use self::token::CancelSource;
pub(crate) use self::token::CarriedToken;
pub use self::token::{CancelToken, StaticCancelSource};
