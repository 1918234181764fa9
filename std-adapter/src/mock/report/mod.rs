//! What a failed run says about itself.

mod cause;
mod history;
mod outside;
mod threads;
mod waits;
mod words;

pub(super) use self::cause::Cause;
pub(super) use self::history::history;
pub(super) use self::outside::outside_hint;
pub(super) use self::threads::{thread_report, trace};
pub(super) use self::waits::waits;
pub(super) use self::words::count;
