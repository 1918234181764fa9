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
    started_in: Option<CallId>,
}

#[derive(Default)]
pub(crate) struct Cast {
    actors: Vec<Actor>,
    counts: [u32; 4],
    /// What handles call their tasks. These are addresses, and are reused once a task has gone.
    pub(super) keys: FxHashMap<usize, ActorId>,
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
            origin,
            calls: Vec::new(),
            awaits: None,
            host: None,
            has_begun: false,
            is_gone: false,
            steps: 0,
            outermost_calls: 0,
            started_in: parent.and_then(|parent| {
                let inherited = self[parent].started_in.filter(|&call| self.is_active(call));
                inherited.or_else(|| self.outermost_call(parent))
            }),
        });
        id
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
