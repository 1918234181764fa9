//! From a caller's closure to a job for the engine, and back again if it is refused.

use core::time::Duration;

use super::engine::{Admission, Driver, Engine, Request, StaticScheduler, add_timer};
use super::handle::Submitted;
use super::result_slot::{Claim, Slot, WithResult};
use super::storage::{Posted, Repeating, Staged};
use super::{SlotInUse, TrySubmitError};
use crate::error::rejected;
use crate::time::Nanos;
use crate::{Rejected, TaskContext, TaskOptions, Timer, TimerError, TimerErrorKind};

/// `admit` is [`Engine::submit`] or [`Engine::try_submit`].
#[inline(always)]
pub(super) fn post<'a, D: Driver + ?Sized, F: FnOnce() + Send + 'static>(
    engine: Engine<'a, D>,
    options: TaskOptions,
    f: F,
    admit: impl FnOnce(&Engine<'a, D>, &mut Request<'_, D>) -> Admission,
) -> Result<(), Rejected<F>> {
    let (terms, mut staged) = (engine.terms(options), Staged::new(Posted(f), &()));
    let admission = admit(&engine, &mut Request::new(staged.source(), terms));
    (staged.hand_back(admission)).map_err(|(reason, Posted(f))| rejected(reason, f))
}

pub(super) fn post_when_ready<D: Driver + ?Sized, F: FnOnce() + Send + 'static>(
    engine: Engine<'_, D>,
    options: TaskOptions,
    f: F,
) -> impl Future<Output = Result<(), Rejected<F>>> + Send {
    let (terms, mut staged) = (engine.terms(options), Staged::new(Posted(f), &()));
    async move {
        let admission = engine
            .await_room(&mut Request::new(staged.source(), terms))
            .await;
        (staged.hand_back(admission)).map_err(|(reason, Posted(f))| rejected(reason, f))
    }
}

/// The slot's last task may be dead, and have no handle left to end it.
fn claim_after_shedding<D: Driver + ?Sized, T>(
    engine: &Engine<'_, D>,
    slot: &'static Slot<D::Platform, T>,
) -> Option<Claim<D::Platform, T>> {
    engine.link_context();
    slot.claim()
        .or_else(|| engine.shed().then(|| slot.claim())?)
}

/// `call` calls `f`, with the context or without.
#[inline(always)]
pub(super) fn submit<D: Driver + ?Sized, T: Send, F: Send + 'static>(
    engine: Engine<'_, D>,
    options: TaskOptions,
    slot: &'static Slot<D::Platform, T>,
    f: F,
    call: impl FnOnce(F, &TaskContext<'_>) -> T + Send + 'static,
) -> Result<Submitted<D::Platform, T>, SlotInUse<F>> {
    let Some(claim) = claim_after_shedding(&engine, slot) else {
        return Err(SlotInUse::new(f));
    };
    let terms = engine.terms(options);
    let mut staged = Staged::new(WithResult::new(f, call), slot);
    let deadline = terms.deadline();
    let request = &mut Request::new(staged.source(), terms);
    if let Err(reason) = engine.submit(request) {
        engine.refuse(request, reason);
    }
    let key = request.key();
    Ok(Submitted {
        claim,
        key,
        deadline,
    })
}

#[inline(always)]
pub(super) fn try_submit<D: Driver + ?Sized, T: Send, F: FnOnce() -> T + Send + 'static>(
    engine: Engine<'_, D>,
    options: TaskOptions,
    slot: &'static Slot<D::Platform, T>,
    f: F,
) -> Result<Submitted<D::Platform, T>, TrySubmitError<F>> {
    let Some(claim) = slot.claim() else {
        return Err(TrySubmitError::SlotInUse(SlotInUse::new(f)));
    };
    engine.link_context();
    let terms = engine.terms(options);
    let mut staged = Staged::new(WithResult::new(f, |f, _| f()), slot);
    let deadline = terms.deadline();
    let admission = {
        let request = &mut Request::new(staged.source(), terms);
        engine.try_submit(request).map(|()| request.key())
    };
    match staged.hand_back(admission) {
        Ok(key) => Ok(Submitted {
            claim,
            key,
            deadline,
        }),
        Err((reason, work)) => Err(TrySubmitError::Rejected(rejected(reason, work.f))),
    }
}

/// `into_handle` is given the task once it is queued or refused.
pub(super) fn submit_when_ready<D: Driver + ?Sized, T: Send, F, H>(
    engine: Engine<'static, D>,
    options: TaskOptions,
    slot: &'static Slot<D::Platform, T>,
    f: F,
    into_handle: impl FnOnce(Submitted<D::Platform, T>) -> H + Send,
) -> Result<impl Future<Output = H> + Send, SlotInUse<F>>
where
    F: FnOnce() -> T + Send + 'static,
{
    let Some(claim) = claim_after_shedding(&engine, slot) else {
        return Err(SlotInUse::new(f));
    };
    let terms = engine.terms(options);
    let mut staged = Staged::new(WithResult::new(f, |f, _| f()), slot);
    Ok(async move {
        let deadline = terms.deadline();
        let request = &mut Request::new(staged.source(), terms);
        if let Err(reason) = engine.await_room(request).await {
            engine.refuse(request, reason);
        }
        let key = request.key();
        into_handle(Submitted {
            claim,
            key,
            deadline,
        })
    })
}

pub(super) fn post_after<F: FnOnce() + Send + 'static>(
    scheduler: &'static impl StaticScheduler,
    delay: Duration,
    f: F,
) -> Result<Timer, TimerError<F>> {
    let mut staged = Staged::new(Posted(f), &());
    let added = add_timer(scheduler, staged.source(), Nanos::new(delay), Nanos::ZERO);
    (staged.hand_back(added)).map_err(|(kind, Posted(f))| TimerError::new(kind, f))
}

pub(super) fn post_every<F: FnMut() + Send + 'static>(
    scheduler: &'static impl StaticScheduler,
    period: Duration,
    f: F,
) -> Result<Timer, TimerError<F>> {
    if period.is_zero() {
        return Err(TimerError::new(TimerErrorKind::ZeroPeriod, f));
    }
    let (period, mut staged) = (Nanos::new(period), Staged::new(Repeating(f), &()));
    let added = add_timer(scheduler, staged.source(), period, period);
    (staged.hand_back(added)).map_err(|(kind, Repeating(f))| TimerError::new(kind, f))
}
