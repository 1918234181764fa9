//! What the user's code does between steps. The caller is the running thread.

use super::{ActorId, Call, Event, Need, ObjectId, Point, Site, World};

impl World {
    pub(crate) fn signal_all(&mut self, object: ObjectId) {
        for thread in self.threads.awaiting(object) {
            self.threads[thread].need = Some(Need::Nothing);
        }
    }

    pub(crate) fn signal_one(&mut self, object: ObjectId) {
        let waiting = self.threads.awaiting(object);
        if !waiting.is_empty() {
            let thread = waiting[self.below(waiting.len() as u32) as usize];
            self.threads[thread].need = Some(Need::Nothing);
        }
    }

    /// The caller enters a pool, through the handle of the task with this `key` if there is one.
    pub(crate) fn enter_call(&mut self, point: Point, key: Option<usize>) {
        let task = key.and_then(|key| self.actors.by_address.get(&key).copied());
        let (call, actor) = (Call { point, task }, self.actor_mut());
        actor.outermost_calls += u32::from(actor.calls.is_empty());
        // The future is polled again, and may be ready this time.
        actor.awaits.take_if(|awaited| call.repeats(awaited));
        actor.calls.push(call);
    }

    /// Who would start a task now, and from which line. A task that the pool itself starts, such as
    /// a pipeline's, has the line that started its parent.
    pub(crate) fn parent(&self) -> (ActorId, Option<Site>) {
        match self.current_call() {
            Some(call) => (self.actor(), call.point.site),
            None => (self.actor(), self.actors[self.actor()].origin),
        }
    }

    /// One of Millpond's futures is pending. The poll is not the user's call if a pool polled that
    /// future directly.
    pub(crate) fn suspend(&mut self, is_users_call: bool) {
        let call = self.current_call().filter(|_| is_users_call);
        let point = Point::without_site("await");
        self.actor_mut().awaits = call.or(Some(Call { point, task: None }));
        if let Some(call) = call {
            self.record(Event::SuspendedIn(call));
        }
    }

    pub(crate) fn enter_task(&mut self, task: ActorId) {
        let outer = std::mem::replace(&mut self.threads[self.running].actor, task);
        let task = &mut self.actors[task];
        task.runs_inside = Some(outer);
        task.has_begun = true;
        task.awaits = None;
    }

    pub(crate) fn leave_task(&mut self) {
        if let Some(outer) = self.actor_mut().runs_inside.take() {
            self.threads[self.running].actor = outer;
        }
    }
}
