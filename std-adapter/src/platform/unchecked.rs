//! Stands in for `checked.rs` without the `mock` feature: there is never a run.

use millpond_core::Panic;

use super::run_global::RunGlobal;

#[inline]
pub(crate) fn is_possible() -> bool {
    false
}

pub(crate) fn is_in_run() -> bool {
    false
}

#[inline]
pub(crate) fn with_global<R>(_: impl FnOnce(&mut RunGlobal) -> R) -> Option<R> {
    None
}

pub(crate) struct Call;

impl Call {
    #[inline]
    pub(crate) fn enter(_: &'static str) -> Self {
        Self
    }

    #[inline]
    pub(crate) fn on_handle(_: &'static str, _: impl FnOnce() -> Option<usize>) -> Self {
        Self
    }

    #[inline]
    pub(crate) fn from_nowhere(_: &'static str) -> Self {
        Self
    }

    #[inline]
    pub(crate) fn none() -> Self {
        Self
    }

    pub(crate) fn suspends(&self) {}
}

#[derive(Clone)]
pub(crate) enum Task {}

impl Task {
    #[inline]
    pub(crate) fn bind(&self, _: usize) {}

    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(crate) fn name(&self, _: Option<&str>, _: Option<&str>) {}

    pub(crate) fn run<R>(&self, _: impl FnOnce() -> R) -> R {
        match *self {}
    }
}

#[inline]
pub(crate) fn polls(_: &'static str) {}

pub(crate) fn gave_way() {}

#[inline]
pub(crate) fn switch_point() {}

pub(crate) struct Locking;

impl Locking {
    #[inline]
    pub(crate) fn begin() -> Self {
        Self
    }
}

pub(crate) struct Forker;

impl Forker {
    #[inline]
    pub(crate) fn here() -> Self {
        Self
    }

    #[inline]
    pub(crate) fn run_fork<R>(&self, f: impl FnOnce() -> R) -> R {
        f()
    }
}

pub(crate) struct Home;

impl Home {
    pub(crate) fn here() -> Self {
        Self
    }

    #[inline]
    pub(crate) fn expect_caller(&self) {}
}

#[inline]
pub(crate) fn panic_caught(_: &Panic) {}

#[inline]
pub(crate) fn panic_stored() {}

#[inline]
pub(crate) fn panic_read(_: &Panic) {}

#[inline]
pub(crate) fn panic_lost(_: &Panic) {}
