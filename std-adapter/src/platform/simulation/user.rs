//! What the user's code does between steps. The caller is the running thread.

use super::{ActorId, Call, Event, Need, ObjectId, Point, Site, World};

impl World {
    pub(crate) fn signal_all(&mut self, object: ObjectId) {
        for thread in self.threads_awaiting(object) {
            self.threads[thread].need = Some(Need::Nothing);
        }
    }

    pub(crate) fn signal_one(&mut self, object: ObjectId) {
        let waiting = self.threads_awaiting(object);
        if !waiting.is_empty() {
            let thread = waiting[self.below(waiting.len() as u32) as usize];
            self.threads[thread].need = Some(Need::Nothing);
        }
    }

    fn threads_awaiting(&self, object: ObjectId) -> Vec<usize> {
        let awaits = |need| matches!(need, Some(Need::Signal { of, .. }) if of == object);
        let ids = self.threads.ids();
        ids.filter(|&id| awaits(self.threads[id].need)).collect()
    }

    /// Who would start a task now, and from which line. A task that the pool itself starts, such as
    /// a pipeline's, has the line that started its parent.
    pub(crate) fn parent(&self) -> (ActorId, Option<Site>) {
        match self.current_call() {
            Some(call) => (self.actor(), call.point.site),
            None => (self.actor(), self.actors[self.actor()].origin),
        }
    }

    /// One of Millpond's futures is pending. It is in no `call` of the user's if a pool polled it
    /// directly.
    pub(crate) fn suspend(&mut self, call: Option<Call>) {
        let (actor, point) = (self.actor(), Point::without_site("await"));
        self.actors[actor].awaits = call.or(Some(Call { point, task: None }));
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
        let task = self.actor();
        if let Some(outer) = self.actors[task].runs_inside.take() {
            self.threads[self.running].actor = outer;
        }
    }
}
