//! The two schedulers that need no allocator.
//!
//! | Module | Holds |
//! |---|---|
//! | `threads`, `polled` | the public types, and how each gets a worker to its work |
//! | `methods`, `calls` | the methods that both have, and their generic bodies |
//! | `engine` | what they do, with the closures' types erased |
//! | `storage` | the queues and lists |

mod calls;
mod config;
mod engine;
mod handle;
mod methods;
pub mod polled;
mod refusal;
mod result_slot;
mod storage;
mod task_queue;
mod threads;
mod work_item;

pub use self::config::Config;
#[cfg(feature = "defmt")]
pub(crate) use self::engine::StaticScheduler;
pub use self::refusal::{SlotInUse, TrySubmitError};
pub use self::task_queue::{Task, TaskQueue};
pub use self::threads::{Handle, ResultSlot, Scheduler};
pub use self::work_item::WorkItem;
