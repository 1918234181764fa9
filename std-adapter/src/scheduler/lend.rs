//! Giving up a permit, and lending turns, for as long as a task waits.

use std::sync::Arc;

use super::permits::{Absence, Kind, Permits};
use super::{Handover, Local, Scheduler, context};
use crate::Instant;
use crate::contain::on_drop;
use crate::group::Node;

impl Scheduler {
    /// Calls `wait`, which parks until something of this pool has happened. The caller gives up its
    /// permit, in whichever pool it has one, and lends the turns that it shares with `lend_to`.
    pub(crate) fn without_permit<R>(
        self: &Arc<Self>,
        lend_to: Option<&Arc<Node>>,
        wait: impl FnOnce() -> R,
    ) -> R {
        context::with(|cx| {
            let lent = lend_to.and_then(|group| self.shared_cap(group));
            if let Some(node) = lent {
                self.change_tree(|tree| tree.add_lent(node, node.depth.into(), 1));
                self.review();
            }
            // One task at a time is all that a serial pool's users may be counting on.
            let is_elsewhere = cx.worker_of(self).is_none();
            let may_leave = |permits: &Permits| !(is_elsewhere && permits.is_serial());
            let _back = cx.local.map(|me| me.leave(Absence::Waiting, may_leave));
            let _reclaim = lent.map(|node| on_drop(|| self.reclaim(node, node.depth.into())));
            wait()
        })
    }

    /// Takes back the turns that the caller has lent in `node`, once no borrower is using them.
    pub(super) fn reclaim(self: &Arc<Self>, node: &Arc<Node>, levels: usize) {
        let mut waits_in = 0;
        let mut reclaim = || self.change_tree(|tree| tree.try_reclaim(node, levels, &mut waits_in));
        if !reclaim() {
            self.wait_until(Some(node), Instant::NEVER, &mut reclaim);
        }
    }
}

impl Local {
    /// Stops the charge, and gives up the permit if `may`, until the result is dropped.
    fn leave(&self, absence: Absence, may: impl FnOnce(&Permits) -> bool) -> Option<impl Sized> {
        let (pool, permit) = (&self.pool, self.permit.get()?);
        let account = pool.charge_to(self, None);
        let has_left = pool.change_permits(|permits| {
            let may = may(permits) && !self.keeps_permit();
            if may {
                permits.release(permit);
                permits.add_absent(absence, 1);
            }
            may
        });
        let rank = self.worker.rank();
        if has_left {
            self.permit.set(None);
            self.worker.note_progress(None);
            pool.announce(None);
        }
        Some(on_drop(move || {
            if has_left {
                self.come_back(absence, permit.kind);
                self.worker.note_progress(rank);
            }
            pool.charge_to(self, account);
            context::with(|cx| self.regain_number(cx));
        }))
    }

    /// Takes a permit at once, even if none is free, except that a serial pool's waiter waits for it.
    fn come_back(&self, absence: Absence, kind: Kind) {
        let pool = &self.pool;
        let take = |permits: &mut Permits| {
            let must_wait =
                absence == Absence::Waiting && permits.is_serial() && permits.free() == 0;
            (!must_wait).then(|| {
                permits.add_absent(absence, -1);
                // Another of a serial pool's tasks may still be waiting.
                let kind = if permits.is_serial() && kind != Kind::Extra {
                    permits.next_kind()
                } else {
                    kind
                };
                permits.acquire(kind)
            })
        };
        let permit = pool.change_permits(take).unwrap_or_else(|| {
            let handover = Handover::new(pool);
            pool.change_permits(|permits| {
                permits.add_absent(absence, -1);
                permits.returning.push_back(Arc::clone(&handover));
            });
            handover.wait(pool)
        });
        self.permit.set(Some(permit));
    }
}

/// Calls `wait`, and lets the pool of the calling worker use its permit meanwhile, if it has a spare.
pub(crate) fn blocking<T>(wait: impl FnOnce() -> T) -> T {
    context::with(|cx| {
        let may_leave = Permits::has_spare;
        let _back = cx.local.map(|me| me.leave(Absence::Aside, may_leave));
        wait()
    })
}
