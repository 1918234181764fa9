//! What the user's code does between steps. The caller is the running thread.

use super::super::action::{Access, Site};
use super::super::cast::{ActorId, Call, Role};
use super::super::locks::{Hold, LockId};
use super::super::objects::ObjectId;
use super::super::panics::Outcry;
use super::super::story::Scene;
use super::super::threads::Need;
use super::state::{Fault, World};

impl World {
    /// Takes the lock if that needs no wait, and returns whether it did.
    pub(crate) fn try_acquire(
        &mut self,
        lock: ObjectId,
        access: Access,
        site: Option<Site>,
    ) -> bool {
        let lock = LockId::User(lock);
        let is_free = self.threads.blockers(lock, access).next().is_none();
        if is_free {
            self.threads.locks.take(Hold {
                lock,
                access,
                thread: self.running,
                actor: self.actor(),
                site,
            });
        }
        is_free
    }

    pub(crate) fn release(&mut self, lock: ObjectId) {
        self.threads.locks.release(LockId::User(lock), self.running);
    }

    pub(crate) fn signal_all(&mut self, object: ObjectId) {
        for thread in Vec::from_iter(self.threads.awaiting(object)) {
            self.threads[thread].need = Some(Need::Nothing);
        }
    }

    pub(crate) fn signal_one(&mut self, object: ObjectId) {
        let waiting = Vec::from_iter(self.threads.awaiting(object));
        if !waiting.is_empty() {
            let thread = waiting[self.below(waiting.len() as u32) as usize];
            self.threads[thread].need = Some(Need::Nothing);
        }
    }

    /// Whether the last wait for a signal got none.
    pub(crate) fn timed_out(&self) -> bool {
        self.threads[self.running].timed_out
    }

    /// Who would start a task now, and from which line. One that the pool itself starts, such as a
    /// pipeline's, has the line that began it all.
    pub(crate) fn parent(&self) -> (ActorId, Option<Site>) {
        let parent = &self.cast[self.actor()];
        let origin = parent.calls.last().map_or(parent.origin, |call| call.site);
        (self.actor(), origin)
    }

    pub(crate) fn add_fork(&mut self, parent: ActorId, origin: Option<Site>) -> ActorId {
        let task = self.add_child(parent, origin);
        self.cast.name_fork(task);
        task
    }

    pub(crate) fn add_child(&mut self, parent: ActorId, origin: Option<Site>) -> ActorId {
        let task = self.cast.add(Role::Task, origin, Some(parent));
        self.tell_of(parent, Scene::Started(task));
        task
    }

    pub(crate) fn leave_call(&mut self) {
        let actor = self.actor();
        self.cast[actor].calls.pop();
    }

    /// One of Millpond's futures is pending. It is in no call of the user's if a pool polled it
    /// directly.
    pub(crate) fn suspend(&mut self, is_in_call: bool) {
        let actor = self.actor();
        let call = self.cast[actor]
            .calls
            .last()
            .copied()
            .filter(|_| is_in_call);
        let (name, site, task) = ("await", None, None);
        self.cast[actor].awaits = Some(call.unwrap_or(Call { name, site, task }));
        if let Some(call) = call {
            self.tell(Scene::SuspendedIn(call));
        }
    }

    pub(crate) fn enter_task(&mut self, task: ActorId) {
        let host = std::mem::replace(&mut self.threads[self.running].actor, task);
        let task = &mut self.cast[task];
        (task.host, task.has_begun, task.awaits) = (Some(host), true, None);
    }

    pub(crate) fn leave_task(&mut self) {
        let task = self.actor();
        if let Some(host) = self.cast[task].host.take() {
            self.threads[self.running].actor = host;
        }
    }

    pub(crate) fn raise_panic(&mut self, outcry: Outcry) {
        let index = self
            .panics
            .raise(self.running, self.actor(), outcry, &self.cast);
        self.tell(Scene::Panicked(index));
    }

    /// A panic has ended the running task or thread.
    pub(crate) fn catch_panic(&mut self, message: Option<&str>) {
        if !self.panics.catch(self.actor(), message) {
            let place = self.panics.place_of(message);
            let owned = message.map(str::to_owned);
            self.raise_panic(Outcry {
                place,
                message: owned,
            });
            self.panics.catch(self.actor(), message);
        }
    }

    pub(crate) fn store_panic(&mut self) {
        self.panics.store(self.running);
    }

    /// Somebody has been given the panic that ended `thread`, if one did.
    pub(crate) fn read_panic_of(&mut self, thread: usize) {
        self.panics.read_from(self.threads[thread].owner);
    }

    /// A panic that was caught has nobody left to read it.
    pub(crate) fn lose_panic(&mut self, message: Option<&str>) {
        if !self.panics.lose(message) {
            self.catch_panic(message);
            self.panics.lose(message);
        }
        if !self.rules.allow_task_panics {
            self.fail(Fault::UnreadPanic);
        }
    }
}
