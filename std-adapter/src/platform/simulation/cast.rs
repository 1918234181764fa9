//! Who acts in a run. A thread acts for the innermost task on its stack, or else for itself.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use super::action::Site;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ActorId(pub(crate) u32);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Test,
    Thread,
    Task,
    /// A pool's thread, outside its tasks.
    Worker,
}

/// A call into a pool.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    pub(crate) site: Option<Site>,
    /// The task whose handle it was made on.
    pub(crate) task: Option<ActorId>,
}

/// Names one outermost call: its caller, and how many such calls that had made by then.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CallId(ActorId, u32);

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
    /// The actor whose thread it is running on.
    pub(crate) host: Option<ActorId>,
    pub(crate) has_begun: bool,
    /// Its closure or future has been dropped, or its thread has ended.
    pub(crate) is_gone: bool,
    pub(super) steps: u32,
    outermost_calls: u32,
    parent: Option<ActorId>,
    started_in: Option<CallId>,
}

#[derive(Default)]
pub(crate) struct Cast {
    actors: Vec<Actor>,
    counts: [u32; 4],
    /// What handles call their tasks. These are addresses, and are reused once a task has gone.
    pub(crate) keys: FxHashMap<usize, ActorId>,
}

impl Cast {
    pub(super) fn add(
        &mut self,
        role: Role,
        origin: Option<Site>,
        parent: Option<ActorId>,
    ) -> ActorId {
        let id = ActorId(self.actors.len() as u32);
        self.counts[role as usize] += 1;
        self.actors.push(Actor {
            role,
            number: self.counts[role as usize],
            label: None,
            group: None,
            origin,
            calls: Vec::new(),
            awaits: None,
            host: None,
            has_begun: false,
            is_gone: false,
            steps: 0,
            outermost_calls: 0,
            parent,
            started_in: parent.and_then(|parent| {
                let inherited = self[parent].started_in.filter(|&call| self.is_active(call));
                inherited.or_else(|| self.outermost_call(parent))
            }),
        });
        id
    }

    /// Work that is forked has no options of its own. It is named as the last task that its parent
    /// started from that line, such as the one that leads a loop, or else as its parent.
    pub(super) fn name_fork(&mut self, id: ActorId) {
        let (parent, origin) = (self[id].parent, self[id].origin);
        let is_sibling = |it: &ActorId| (self[*it].parent, self[*it].origin) == (parent, origin);
        let namesake = (0..id.0).map(ActorId).rfind(is_sibling).or(parent);
        if let Some(it) = namesake
            .map(|it| &self[it])
            .filter(|it| it.role == Role::Task)
        {
            (self[id].label, self[id].group) = (it.label.clone(), it.group.clone());
        }
    }

    pub(crate) fn by_key(&self, key: usize) -> Option<ActorId> {
        self.keys.get(&key).copied()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = ActorId> + use<> {
        (0..self.actors.len() as u32).map(ActorId)
    }

    pub(crate) fn enter_call(&mut self, id: ActorId, call: Call) {
        let actor = &mut self[id];
        actor.outermost_calls += u32::from(actor.calls.is_empty());
        // It is polled again, and may be ready this time.
        (actor.awaits).take_if(|it| (it.name, it.task) == (call.name, call.task));
        actor.calls.push(call);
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

impl Index<ActorId> for Cast {
    type Output = Actor;

    fn index(&self, id: ActorId) -> &Actor {
        &self.actors[id.0 as usize]
    }
}

impl IndexMut<ActorId> for Cast {
    fn index_mut(&mut self, id: ActorId) -> &mut Actor {
        &mut self.actors[id.0 as usize]
    }
}
