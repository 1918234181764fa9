//! The wakers of whoever waits for one task.

use std::task::Waker;

use crate::contain::contain_panic;

pub(crate) enum Waiter<'a> {
    /// Several may wait on one shared handle.
    Thread(&'a Waker),
    /// It takes the place of the last one.
    Awaiter(&'a Waker),
}

/// Nearly always there is one, which takes no allocation.
#[derive(Default)]
pub(super) struct Waiters {
    first: Option<Waker>,
    rest: Option<Box<Waiters>>,
}

impl Waiters {
    /// Returns the waker that `waker` has replaced, to be dropped outside the lock.
    pub(super) fn replace(&mut self, waker: Waker) -> Option<Waker> {
        self.first.replace(waker)
    }

    pub(super) fn add(&mut self, waker: Waker) {
        match &self.first {
            None => self.first = Some(waker),
            Some(first) if first.will_wake(&waker) => {}
            Some(_) => self.add_behind(waker),
        }
    }

    /// For a thread, where [`replace`](Self::replace) cannot reach it.
    pub(super) fn add_behind(&mut self, waker: Waker) {
        self.rest.get_or_insert_default().add(waker);
    }

    pub(super) fn take_behind(&mut self) -> Option<Box<Self>> {
        self.rest.take()
    }

    pub(super) fn remove(&mut self, waker: &Waker) {
        if self.first.take_if(|first| first.will_wake(waker)).is_none()
            && let Some(rest) = &mut self.rest
        {
            rest.remove(waker);
        }
    }

    pub(super) fn wake(mut self) {
        if let Some(waker) = self.first.take() {
            contain_panic(|| waker.wake());
        }
        if let Some(rest) = self.rest.take() {
            rest.wake();
        }
    }
}
