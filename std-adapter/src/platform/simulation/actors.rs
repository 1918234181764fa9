//! The threads and tasks that a report can name. A thread acts for the innermost task on its stack,
//! or else for itself.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use super::{Point, Site};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ActorId(pub(crate) u32);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Test,
    Thread,
    Task,
    /// A pool's thread, outside its tasks.
    Worker,
}

/// A call into a pool.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) point: Point,
    /// The task whose handle it was made on.
    pub(crate) task: Option<ActorId>,
}

impl Call {
    /// Whether the two call one method on one handle, from whatever line.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        self.point.name == other.point.name && self.task == other.task
    }
}

/// Names one outermost call: its caller, and how many such calls that had made by then.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CallId(ActorId, u32);

#[derive(Default)]
pub(crate) struct Actor {
    pub(crate) role: Role,
    /// Counts from 1, among the actors of its role.
    pub(crate) number: u32,
    /// A task's label, or a thread's name.
    pub(crate) label: Option<String>,
    /// The name of a task's group.
    pub(crate) group: Option<String>,
    /// Where it was posted or spawned.
    pub(crate) origin: Option<Site>,
    /// The calls that it is inside, the outermost first.
    pub(crate) calls: Vec<Call>,
    /// What a future was waiting for when its last poll ended.
    pub(crate) awaits: Option<Call>,
    /// While a task runs, the actor below it on the thread's stack.
    pub(crate) runs_inside: Option<ActorId>,
    pub(crate) has_begun: bool,
    /// Its closure or future has been dropped, or its thread has ended.
    pub(crate) is_gone: bool,
    pub(super) steps: u32,
    pub(super) outermost_calls: u32,
    parent: Option<ActorId>,
    started_in: Option<CallId>,
}

#[derive(Default)]
pub(crate) struct Actors {
    all: Vec<Actor>,
    count_by_role: [u32; 4],
    /// Tasks by the address that their handles know. An address is reused once its task has gone.
    pub(crate) by_address: FxHashMap<usize, ActorId>,
}

impl Actors {
    pub(super) fn add(&mut self, role: Role, at: Option<Site>, parent: Option<ActorId>) -> ActorId {
        let started_in = parent.and_then(|parent| {
            let inherited = self[parent].started_in.filter(|&call| self.is_active(call));
            inherited.or_else(|| self.outermost_call(parent))
        });
        self.count_by_role[role as usize] += 1;
        self.all.push(Actor {
            role,
            number: self.count_by_role[role as usize],
            origin: at,
            has_begun: role != Role::Task,
            parent,
            started_in,
            ..Actor::default()
        });
        ActorId(self.all.len() as u32 - 1)
    }

    /// Work that is forked has no options of its own. It is named as the last task that its parent
    /// started from that line, such as the one that leads a loop, or else as its parent.
    pub(crate) fn name_fork(&mut self, fork: ActorId) {
        let (parent, origin) = (self[fork].parent, self[fork].origin);
        let is_sibling = |&id: &ActorId| self[id].parent == parent && self[id].origin == origin;
        if let Some(source) = (0..fork.0).map(ActorId).rfind(is_sibling).or(parent)
            && self[source].role == Role::Task
        {
            self[fork].label = self[source].label.clone();
            self[fork].group = self[source].group.clone();
        }
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = ActorId> + use<> {
        (0..self.all.len() as u32).map(ActorId)
    }

    /// The call, such as a scope, that would hand on a panic of this actor.
    pub(super) fn enclosing_call(&self, id: ActorId) -> Option<CallId> {
        self.outermost_call(id).or(self[id].started_in)
    }

    pub(super) fn is_active(&self, call: CallId) -> bool {
        self.outermost_call(call.0) == Some(call)
    }

    fn outermost_call(&self, id: ActorId) -> Option<CallId> {
        let actor = &self[id];
        (!actor.calls.is_empty()).then_some(CallId(id, actor.outermost_calls))
    }
}

impl Index<ActorId> for Actors {
    type Output = Actor;

    fn index(&self, id: ActorId) -> &Actor {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<ActorId> for Actors {
    fn index_mut(&mut self, id: ActorId) -> &mut Actor {
        &mut self.all[id.0 as usize]
    }
}
