//! From a caller's closure to a job for the engine, and back again if it is refused.

use core::time::Duration;

use super::engine::{Admission, Driver, Engine, Request, StaticScheduler, TaskKey, add_timer};
use super::handle::{Owner, RawHandle};
use super::result_slot::{Claim, Slot, WithResult};
use super::storage::{Posted, Repeating, Staged};
use super::{SlotInUse, TrySubmitError};
use crate::error::{rejected, timer_error};
use crate::time::Nanos;
use crate::{Instant, Rejected, TaskContext, TaskOptions, Timer, TimerError, TimerErrorKind};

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
pub(super) fn submit<D: Driver + ?Sized, O: Owner + ?Sized, T: Send, F: Send + 'static>(
    engine: Engine<'_, D>,
    owner: &'static O,
    options: TaskOptions,
    slot: &'static Slot<D::Platform, T>,
    f: F,
    call: impl FnOnce(F, &TaskContext<'_>) -> T + Send + 'static,
) -> Result<RawHandle<D::Platform, T, O>, SlotInUse<F>> {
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
    Ok(RawHandle::new(owner, claim, request.key(), deadline))
}

#[inline(always)]
pub(super) fn try_submit<D: Driver + ?Sized, O: Owner + ?Sized, T: Send, F>(
    engine: Engine<'_, D>,
    owner: &'static O,
    options: TaskOptions,
    slot: &'static Slot<D::Platform, T>,
    f: F,
) -> Result<RawHandle<D::Platform, T, O>, TrySubmitError<F>>
where
    F: FnOnce() -> T + Send + 'static,
{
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
        Ok(key) => Ok(RawHandle::new(owner, claim, key, deadline)),
        Err((reason, work)) => Err(TrySubmitError::Rejected(rejected(reason, work.f))),
    }
}

/// `into_handle` is given the task's slot, key and deadline, once it is queued or refused.
pub(super) fn submit_when_ready<D: Driver + ?Sized, T: Send, F, H>(
    engine: Engine<'static, D>,
    options: TaskOptions,
    slot: &'static Slot<D::Platform, T>,
    f: F,
    into_handle: impl FnOnce(Claim<D::Platform, T>, TaskKey, Instant) -> H + Send,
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
        into_handle(claim, request.key(), deadline)
    })
}

pub(super) fn post_after<F: FnOnce() + Send + 'static>(
    scheduler: &'static impl StaticScheduler,
    delay: Duration,
    f: F,
) -> Result<Timer, TimerError<F>> {
    let mut staged = Staged::new(Posted(f), &());
    let added = add_timer(scheduler, staged.source(), Nanos::new(delay), Nanos::ZERO);
    (staged.hand_back(added)).map_err(|(kind, Posted(f))| timer_error(kind, f))
}

pub(super) fn post_every<F: FnMut() + Send + 'static>(
    scheduler: &'static impl StaticScheduler,
    period: Duration,
    f: F,
) -> Result<Timer, TimerError<F>> {
    if period.is_zero() {
        return Err(timer_error(TimerErrorKind::ZeroPeriod, f));
    }
    let (period, mut staged) = (Nanos::new(period), Staged::new(Repeating(f), &()));
    let added = add_timer(scheduler, staged.source(), period, period);
    (staged.hand_back(added)).map_err(|(kind, Repeating(f))| timer_error(kind, f))
}
