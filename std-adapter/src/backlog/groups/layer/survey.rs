//! Looking at every group, a few at a time, so that the workers never wait long for the lock.

use std::collections::LinkedList;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::{Group, Groups, QueueId};
use millpond_core::{Instant, Platform};

use super::GroupLayer;
use crate::backlog::groups::record::{Name, Record};
use crate::sync::atomic::Ordering::Acquire;

const GROUPS_AT_A_TIME: usize = 64;

/// The lock is not fair, so a thread that took it again at once would keep the others out.
const RESPITE: Duration = Duration::from_micros(10);

impl<P: Platform> GroupLayer<P> {
    /// `None` once the group has gone.
    pub(crate) fn name(&self, id: QueueId) -> Option<Name> {
        self.look(id, |record| record.name.clone())
    }

    /// Each group that has a name.
    #[cfg_attr(not(feature = "prometheus"), allow(dead_code))]
    pub(crate) fn named(&self, platform: &P) -> Vec<(Arc<str>, Arc<Group<P>>)> {
        // A list, since a `Vec` would now and then copy all that it holds, under the lock.
        let mut named = LinkedList::new();
        self.survey(platform, |record| {
            named.extend(
                record
                    .name
                    .clone()
                    .map(|name| (name, Arc::clone(&record.group))),
            );
        });
        named.into_iter().collect()
    }

    /// When the oldest task of any group was handed over, if the pool notes that.
    pub(in crate::backlog) fn waiting_since(&self, platform: &P) -> Option<Instant> {
        let mut oldest = None;
        if self.pending() > 0 {
            self.survey(platform, |record| {
                oldest = record.queue.waiting_since().into_iter().chain(oldest).min();
            });
        }
        oldest
    }

    /// Visits, under the lock, each group that lasts from the call to the return, and perhaps others.
    fn survey(&self, platform: &P, mut visit: impl FnMut(&mut Record<P>)) {
        let mut next = self.is_used.load(Acquire).then_some(QueueId::new(0));
        while let Some(from) = next {
            next = (self.busy.table).with(|table| table.visit(from, GROUPS_AT_A_TIME, &mut visit));
            if next.is_some() {
                platform.pause(RESPITE);
            }
        }
    }
}
