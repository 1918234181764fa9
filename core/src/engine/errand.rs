//! A spare that runs one task for a joiner that is short of stack.
//!
//! It is as if the joiner had helped. The spare has the joiner's queues and its places in groups, and
//! so the joiner does not go on until the errand is over.

use alloc::vec::Vec;

use super::hooks::Hooks;
use super::parts::{Chore, Elastic, Engine, Errand, State};
use crate::backlog::{Backlog, QueueId};
use crate::state::Spare;
use crate::{Platform, WorkerId};

impl<P: Platform> Elastic<P> {
    /// The worker in whose place `worker` acts: itself, unless it is on an errand.
    pub(super) fn principal_of(&self, worker: WorkerId) -> WorkerId {
        self.errands.get(&worker).map_or(worker, |it| it.principal)
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// The worker in whose place `worker` acts.
    pub fn principal_of(&self, worker: WorkerId) -> WorkerId {
        match self.is_added(worker) {
            true => self.state.with(|state| state.elastic.principal_of(worker)),
            false => worker,
        }
    }

    /// If the spare is new, the caller must start it.
    pub(super) fn book_errand(
        &self,
        state: &mut State<B>,
        joiner: WorkerId,
        chore: Chore,
        groups: Vec<QueueId>,
    ) -> Option<Spare> {
        let spare = state.elastic.staff.send_on_errand(joiner)?;
        let errand = Errand {
            chore,
            joiner,
            principal: state.elastic.principal_of(joiner),
            groups,
        };
        state.elastic.errands.insert(spare.id, errand);
        if spare.is_new {
            self.expect_thread(state, spare.id);
        }
        Some(spare)
    }

    pub(super) fn run_errand(&self, spare: WorkerId) {
        let errand = (self.state).with(|state| state.elastic.errands.get(&spare).cloned());
        if let Some(errand) = errand {
            (self.hooks).within_groups(&errand.groups, &mut || match &errand.chore {
                Chore::Help(ticket) => _ = self.help(*ticket),
                Chore::Call(help) => help(),
            });
            self.state
                .with(|state| state.elastic.errands.remove(&spare));
            self.unpark(errand.joiner);
        }
    }

    /// Blocks `joiner`, the caller, until `spare` is done with its errand.
    pub(super) fn wait_for_errand(&self, joiner: WorkerId, spare: WorkerId) {
        let me = self.platform.current();
        let is_away = |state: &mut State<B>| {
            (state.elastic.errands.get(&spare)).is_some_and(|errand| errand.joiner == joiner)
        };
        while self.state.with(is_away) {
            self.platform.park(&me, None);
        }
    }
}
