//! Calling user code whose panic has nobody to go to.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) fn contain_panic(f: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(f)) {
        // The payload's own destructor may panic, and so on without end: leak the second.
        catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget);
    }
}
