//! What keeps an idle group in being.

use std::sync::Arc;

use millpond_core::Platform;
use millpond_core::internal::{Group, Policies, QueueId};

use crate::backlog::{GroupLayer, Terms};
use crate::host::Engine;

/// A group goes once it has no lease and no task.
pub(crate) struct Lease<P: Platform> {
    pub(crate) group: Arc<Group<P>>,
    pub(crate) name: Option<Arc<str>>,
    engine: Arc<Engine<P>>,
}

impl<P: Platform> Lease<P> {
    pub(crate) fn of_new_group(
        engine: &Arc<Engine<P>>,
        policies: Policies,
        name: Option<Arc<str>>,
        terms: Terms,
    ) -> Self {
        let group = engine
            .backlog()
            .group_layer()
            .add(policies, name.clone(), terms);
        Self {
            group,
            name,
            engine: Arc::clone(engine),
        }
    }

    /// `None` if the group has gone.
    pub(crate) fn renew(engine: &Arc<Engine<P>>, id: QueueId) -> Option<Self> {
        let (group, name) = engine.backlog().group_layer().lease(id)?;
        Some(Self {
            group,
            name,
            engine: Arc::clone(engine),
        })
    }

    pub(crate) fn layer(&self) -> &GroupLayer<P> {
        self.engine.backlog().group_layer()
    }
}

impl<P: Platform> Drop for Lease<P> {
    fn drop(&mut self) {
        self.layer().end_lease(self.group.id());
    }
}
