//! The primitives the schedulers are built from. Atomics come from here alone, so loom can model them.

mod mutex;
mod once_ref;
mod wait_list;

#[cfg(loom)]
pub(crate) use loom::sync::atomic;
#[cfg(not(loom))]
pub(crate) use portable_atomic as atomic;

pub use self::mutex::Mutex;
pub(crate) use self::once_ref::OnceRef;
pub use self::wait_list::{Rank, Wake};
pub(crate) use self::wait_list::{WaitList, Waiter};

/// Declares a function `const`, except under loom, whose atomics are made at run time.
macro_rules! const_fn {
    ($(#[$attr:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attr])* $vis const fn $($rest)*
        #[cfg(loom)]
        $(#[$attr])* $vis fn $($rest)*
    };
}
pub(crate) use const_fn;

/// `[value; N]` for a value that is not `Copy`, and under loom not `const`.
macro_rules! array {
    ($value:expr; $count:expr) => {{
        #[cfg(not(loom))]
        let array = [const { $value }; $count];
        #[cfg(loom)]
        let array = core::array::from_fn(|_| $value);
        array
    }};
}
pub(crate) use array;
