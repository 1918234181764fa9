//! Charging each share for the workers' time that it uses.

use std::mem;
use std::time::Duration;

use millpond_core::internal::QueueId;
use millpond_core::{Instant, WorkerId};

use super::shares::{SLICE, Shares};

/// What a task is charged at least, since choosing it is not free.
const LEAST_CHARGE: Duration = Duration::from_micros(1);

/// What each worker is charging, while weighted groups are busy.
pub(super) struct Meters {
    by_worker: Vec<Option<Meter>>,
    next_reading: Instant,
}

#[derive(Clone, Copy)]
struct Meter {
    share: QueueId,
    /// The share has paid for the time up to this.
    paid_until: Instant,
}

/// A worker's meter has been set for a task, and must be [stopped](Meters::stop).
#[derive(Clone, Copy)]
pub(super) struct Charge {
    worker: WorkerId,
    /// The share of the task that this one runs inside.
    interrupted: Option<QueueId>,
}

impl Meters {
    pub(super) const fn new() -> Self {
        Self {
            by_worker: Vec::new(),
            next_reading: Instant::ZERO,
        }
    }

    #[inline(always)]
    pub(super) fn start(
        &mut self,
        worker: WorkerId,
        share: QueueId,
        now: Instant,
        shares: &mut Shares,
    ) -> Charge {
        if self.by_worker.len() <= worker.index() {
            self.by_worker.resize(worker.index() + 1, None);
        }
        let meter = &mut self.by_worker[worker.index()];
        read(meter, now, shares);
        shares.charge(share, LEAST_CHARGE, 1);
        let outer = meter.replace(Meter {
            share,
            paid_until: now + LEAST_CHARGE,
        });
        Charge {
            worker,
            interrupted: outer.map(|meter| meter.share),
        }
    }

    #[inline(always)]
    pub(super) fn stop(&mut self, charge: Charge, now: Instant, shares: &mut Shares) {
        let meter = &mut self.by_worker[charge.worker.index()];
        read(meter, now, shares);
        *meter = charge.interrupted.map(|share| Meter {
            share,
            paid_until: now,
        });
    }

    /// Stops the meter of `worker` for a while, if it is running. Stopping the result starts it again.
    pub(super) fn pause(
        &mut self,
        worker: WorkerId,
        now: Instant,
        shares: &mut Shares,
    ) -> Option<Charge> {
        let meter = self.by_worker.get_mut(worker.index())?;
        read(meter, now, shares);
        let interrupted = Some(meter.take()?.share);
        Some(Charge {
            worker,
            interrupted,
        })
    }

    #[inline]
    pub(super) fn are_due(&self, now: Instant) -> bool {
        now >= self.next_reading
    }

    /// Charges for the tasks that are still running, so that a long one counts before it ends.
    pub(super) fn read_all(&mut self, now: Instant, shares: &mut Shares) {
        self.next_reading = now + SLICE;
        self.by_worker
            .iter_mut()
            .for_each(|meter| read(meter, now, shares));
    }
}

#[inline(always)]
fn read(meter: &mut Option<Meter>, now: Instant, shares: &mut Shares) {
    if let Some(meter) = meter.as_mut().filter(|meter| meter.paid_until < now) {
        shares.charge(
            meter.share,
            now - mem::replace(&mut meter.paid_until, now),
            0,
        );
    }
}
