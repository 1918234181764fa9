//! Charging each share for the workers' time that it uses.

use std::mem;
use std::time::Duration;

use millpond_core::internal::QueueId;
use millpond_core::{Instant, Platform, WorkerId};

use super::Table;
use crate::backlog::groups::shares::SLICE;

/// What a task is charged at least, since choosing it is not free.
const LEAST_CHARGE: Duration = Duration::from_micros(1);

#[derive(Clone, Copy)]
pub(super) struct Meter {
    share: QueueId,
    /// The share has paid for the time up to this.
    paid_until: Instant,
}

/// A worker's meter has been set for a task, and must be [stopped](Table::stop_meter).
#[derive(Clone, Copy)]
pub(in crate::backlog::groups) struct Charge {
    pub(super) worker: Option<WorkerId>,
    pub(in crate::backlog::groups) is_metered: bool,
    /// The share of the task that this one runs inside.
    interrupted: Option<QueueId>,
}

impl<P: Platform> Table<P> {
    #[inline(always)]
    pub(super) fn start_meter(
        &mut self,
        worker: Option<WorkerId>,
        share: QueueId,
        now: Option<Instant>,
    ) -> Charge {
        let Some((index, now)) = worker
            .map(WorkerId::index)
            .zip(now)
            .filter(|_| self.needs_time())
        else {
            return Charge {
                worker,
                is_metered: false,
                interrupted: None,
            };
        };
        if self.meters.len() <= index {
            self.meters.resize(index + 1, None);
        }
        self.read_meter(index, now);
        self.shares.charge(share, LEAST_CHARGE, 1);
        let outer = self.meters[index].replace(Meter {
            share,
            paid_until: now + LEAST_CHARGE,
        });
        Charge {
            worker,
            is_metered: true,
            interrupted: outer.map(|meter| meter.share),
        }
    }

    #[inline(always)]
    pub(in crate::backlog::groups) fn stop_meter(&mut self, charge: Charge, now: Option<Instant>) {
        if let Some((worker, now)) = charge.worker.zip(now)
            && charge.is_metered
        {
            self.read_meter(worker.index(), now);
            self.meters[worker.index()] = charge.interrupted.map(|share| Meter {
                share,
                paid_until: now,
            });
        }
    }

    /// Charges for the tasks that are still running, so that a long one counts before it ends.
    pub(super) fn read_meters(&mut self, now: Instant) {
        self.next_reading = now + SLICE;
        (0..self.meters.len()).for_each(|index| self.read_meter(index, now));
    }

    #[inline(always)]
    fn read_meter(&mut self, index: usize, now: Instant) {
        if let Some(meter) = self.meters[index]
            .as_mut()
            .filter(|meter| meter.paid_until < now)
        {
            let (share, time) = (meter.share, now - mem::replace(&mut meter.paid_until, now));
            self.shares.charge(share, time, 0);
        }
    }

    /// The time that the share of group `id` has been charged by `now`.
    pub(in crate::backlog::groups) fn busy_time(&mut self, id: QueueId, now: Instant) -> Duration {
        self.read_meters(now);
        self.shares.charged(id)
    }
}
