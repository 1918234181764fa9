//! From a caller's closure to a job for the engine, and back again if it is refused.

use core::time::Duration;

use super::engine::{Driver, Engine, Request, StaticScheduler, Timers};
use super::handle::{Owner, RawHandle};
use super::result_slot::{Claim, Plain, Slot, WithContext};
use super::storage::{Posted, Repeating, Staged, Work};
use super::{SlotInUse, TrySubmitError};
use crate::error::rejected;
use crate::time::Nanos;
use crate::{Rejected, TaskContext, TaskOptions, Timer, TimerError, TimerErrorKind};

type PlatformOf<S> = <<S as StaticScheduler>::Driver as Driver>::Platform;

/// With `IS_TRY`, the rejection policy does not apply.
#[inline(always)]
pub(super) fn post<const IS_TRY: bool, F: FnOnce() + Send + 'static>(
    scheduler: &impl StaticScheduler,
    options: TaskOptions,
    f: F,
) -> Result<(), Rejected<F>> {
    let engine = scheduler.engine();
    let (terms, mut staged) = (engine.terms(options), Staged::new(Posted(f), &()));
    let admission = {
        let request = &mut Request::new(staged.source(), terms);
        if IS_TRY {
            engine.try_submit(request)
        } else {
            engine.submit(request)
        }
    };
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

/// `owner` is `scheduler`, as its handles hold it.
#[inline(always)]
pub(super) fn submit<S: StaticScheduler, O: Owner + ?Sized, T: Send, F, G>(
    scheduler: &S,
    owner: &'static O,
    options: TaskOptions,
    slot: &'static Slot<PlatformOf<S>, T>,
    f: F,
    body: impl FnOnce(F) -> G,
) -> Result<RawHandle<PlatformOf<S>, T, O>, SlotInUse<F>>
where
    G: FnOnce(&TaskContext<'_>) -> T + Send + 'static,
{
    let engine = scheduler.engine();
    let Some(claim) = claim_after_shedding(&engine, slot) else {
        return Err(SlotInUse::new(f));
    };
    let (terms, mut staged) = (
        engine.terms(options),
        Staged::new(WithContext::new(body(f)), slot),
    );
    let (deadline, job) = (terms.deadline(), staged.source());
    let request = &mut Request::new(job, terms);
    (engine.submit(request)).unwrap_or_else(|reason| engine.refuse(request, reason));
    Ok(RawHandle::new(owner, claim, request.ticket(), deadline))
}

#[inline(always)]
pub(super) fn try_submit<S: StaticScheduler, O: Owner + ?Sized, T: Send, F>(
    scheduler: &S,
    owner: &'static O,
    options: TaskOptions,
    slot: &'static Slot<PlatformOf<S>, T>,
    f: F,
) -> Result<RawHandle<PlatformOf<S>, T, O>, TrySubmitError<F>>
where
    F: FnOnce() -> T + Send + 'static,
{
    let Some(claim) = slot.claim() else {
        return Err(TrySubmitError::SlotInUse(SlotInUse::new(f)));
    };
    let engine = scheduler.engine();
    engine.link_context();
    let (terms, mut staged) = (engine.terms(options), Staged::new(Plain::new(f), slot));
    let (deadline, job) = (terms.deadline(), staged.source());
    let admission = {
        let request = &mut Request::new(job, terms);
        engine.try_submit(request).map(|()| request.ticket())
    };
    match staged.hand_back(admission) {
        Ok(ticket) => Ok(RawHandle::new(owner, claim, ticket, deadline)),
        Err((reason, work)) => Err(TrySubmitError::Rejected(rejected(reason, work.f))),
    }
}

#[expect(
    clippy::async_yields_async,
    reason = "room and the result are two waits"
)]
pub(super) fn submit_when_ready<S: StaticScheduler, O: Owner + ?Sized, T: Send, F, H: Future>(
    scheduler: &'static S,
    owner: &'static O,
    options: TaskOptions,
    slot: &'static Slot<PlatformOf<S>, T>,
    f: F,
    wrap: fn(RawHandle<PlatformOf<S>, T, O>) -> H,
) -> Result<impl Future<Output = H> + Send, SlotInUse<F>>
where
    F: FnOnce() -> T + Send + 'static,
{
    let engine = scheduler.engine();
    let Some(claim) = claim_after_shedding(&engine, slot) else {
        return Err(SlotInUse::new(f));
    };
    let (terms, mut staged) = (engine.terms(options), Staged::new(Plain::new(f), slot));
    Ok(async move {
        let (deadline, job) = (terms.deadline(), staged.source());
        let request = &mut Request::new(job, terms);
        let admission = engine.await_room(request).await;
        admission.unwrap_or_else(|reason| engine.refuse(request, reason));
        wrap(RawHandle::new(owner, claim, request.ticket(), deadline))
    })
}

pub(super) fn post_after<F: FnOnce() + Send + 'static>(
    scheduler: &'static impl StaticScheduler,
    delay: Duration,
    f: F,
) -> Result<Timer, TimerError<F>> {
    add_timer(scheduler, Posted(f), delay, Duration::ZERO)
        .map_err(|(kind, Posted(f))| TimerError::new(kind, f))
}

pub(super) fn post_every<F: FnMut() + Send + 'static>(
    scheduler: &'static impl StaticScheduler,
    period: Duration,
    f: F,
) -> Result<Timer, TimerError<F>> {
    if period.is_zero() {
        return Err(TimerError::new(TimerErrorKind::ZeroPeriod, f));
    }
    add_timer(scheduler, Repeating(f), period, period)
        .map_err(|(kind, Repeating(f))| TimerError::new(kind, f))
}

#[inline]
fn add_timer<W: Work<Result = ()>>(
    scheduler: &'static impl StaticScheduler,
    work: W,
    delay: Duration,
    period: Duration,
) -> Result<Timer, (TimerErrorKind, W)> {
    let mut staged = Staged::new(work, &());
    let added = scheduler.add_timer(staged.source(), Nanos::new(delay), Nanos::new(period));
    staged.hand_back(added)
}
