//! What the hosted pools do for the engine, with an allocator, thread-locals and a thread to spare.

mod alarm;
mod callbacks;
mod hooks;
pub(crate) mod nesting;
mod residents;
mod site;
mod wakeups;

pub(crate) use self::callbacks::Callbacks;
pub(crate) use self::hooks::{Engine, Host, Threads, new_engine};
pub(crate) use self::residents::{Address, Resident};
pub(crate) use self::wakeups::{WakeupKey, Wakeups};
