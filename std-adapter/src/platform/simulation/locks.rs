//! Who holds which lock.

use super::action::{Access, Site};
use super::cast::ActorId;
use super::objects::ObjectId;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LockId {
    Platform(u32),
    User(ObjectId),
}

#[derive(Clone, Copy)]
pub(crate) struct Hold {
    pub(crate) lock: LockId,
    pub(crate) access: Access,
    pub(crate) thread: usize,
    pub(crate) actor: ActorId,
    pub(crate) site: Option<Site>,
}

#[derive(Default)]
pub(crate) struct Locks(Vec<Hold>);

impl Locks {
    pub(crate) fn all(&self) -> &[Hold] {
        &self.0
    }

    pub(crate) fn holds(&self, lock: LockId) -> impl Iterator<Item = &Hold> {
        self.0.iter().filter(move |hold| hold.lock == lock)
    }

    pub(super) fn take(&mut self, hold: Hold) {
        self.0.push(hold);
    }

    pub(super) fn release(&mut self, lock: LockId, thread: usize) {
        let is_it = |hold: &Hold| hold.lock == lock && hold.thread == thread;
        if let Some(index) = self.0.iter().rposition(is_it) {
            self.0.remove(index);
        }
    }

    pub(super) fn holds_a_platform_lock(&self, thread: usize) -> bool {
        let mut holds = self.0.iter();
        holds.any(|hold| hold.thread == thread && matches!(hold.lock, LockId::Platform(_)))
    }
}
