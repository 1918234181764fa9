//! Calling user code that may panic.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Panic;
use crate::platform::checked;

/// For a panic that is somebody's outcome.
#[inline(always)]
pub(crate) fn catch_panic<R>(f: impl FnOnce() -> R) -> Result<R, Panic> {
    // Loom reports a failing model by a panic, which must reach it.
    if cfg!(loom) {
        return Ok(f());
    }
    catch_unwind(AssertUnwindSafe(f))
        .map_err(Panic::from)
        .inspect_err(checked::panic_caught)
}

/// For a panic that has nobody to go to.
#[inline]
pub(crate) fn contain_panic(f: impl FnOnce()) {
    if let Err(panic) = catch_panic(f) {
        discard(panic);
    }
}

/// The payload's own destructor may panic, and so on without end: leak the second.
#[cold]
fn discard(panic: Panic) {
    catch_unwind(AssertUnwindSafe(|| drop(panic))).unwrap_or_else(mem::forget);
}

/// Calls `f` when dropped, on a panic too.
pub(crate) fn on_drop<F: FnOnce()>(f: F) -> impl Sized + use<F> {
    struct Guard<F: FnOnce()>(Option<F>);
    impl<F: FnOnce()> Drop for Guard<F> {
        #[inline(always)]
        fn drop(&mut self) {
            if let Some(f) = self.0.take() {
                f();
            }
        }
    }
    Guard(Some(f))
}

/// Has `outer`, which need not be generic, call `inner` once.
pub(crate) fn call_through<R>(
    outer: impl FnOnce(&mut dyn FnMut()),
    inner: impl FnOnce() -> R,
) -> R {
    let (mut inner, mut result) = (Some(inner), None);
    outer(&mut || result = inner.take().map(|inner| inner()));
    result.expect("it is called once")
}
