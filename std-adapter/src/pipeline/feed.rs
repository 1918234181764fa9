//! The caller's part: drawing items, and sinking results.

use std::num::NonZeroUsize;

use super::error::PipelineError;
use super::mappers::Mappers;
use crate::contain::catch_panic;
use crate::{Platform, Scope, TaskError};

/// Why the caller stopped feeding the pipeline.
enum Outcome<E> {
    Finished,
    Stopped,
    SinkFailed(E),
}

pub(super) fn run<I: Send, T: Send, S: Send, E, P: Platform>(
    mappers: &Mappers<'_, I, T, S, P>,
    input: impl IntoIterator<Item = I>,
    window: Option<NonZeroUsize>,
    sink: impl FnMut(T) -> Result<(), E>,
) -> Result<(), PipelineError<E>> {
    let (pool, mut outcome) = (&mappers.spawner.pool, Outcome::Stopped);
    let ended = mappers.spawner.scope(|scope| {
        let feed = || feed(mappers, scope, input.into_iter(), window, sink);
        match catch_panic(feed) {
            Ok(how) => outcome = how,
            Err(panic) => mappers.fail(TaskError::Panicked(panic)),
        }
        if !matches!(outcome, Outcome::Finished) {
            mappers.stop();
            scope.withdraw();
        } else if !mappers.spawner.may_help() && !mappers.close() {
            // The mappers that are still queued have nothing to do, and may never get a worker.
            scope.withdraw();
        }
    });
    match (outcome, mappers.limits.take_failure()) {
        (Outcome::SinkFailed(error), failure) => {
            if let Some(TaskError::Panicked(unseen)) = failure {
                pool.report(unseen);
            }
            Err(PipelineError::Sink(error))
        }
        // A mapper that was dropped after the last result had nothing left to do.
        (Outcome::Finished, _) => Ok(()),
        (Outcome::Stopped, Some(failure)) => Err(PipelineError::Task(failure)),
        (Outcome::Stopped, None) => ended.map_err(PipelineError::Task),
    }
}

fn feed<'s, I: Send, T: Send, S: Send, E, P: Platform>(
    mappers: &'s Mappers<'_, I, T, S, P>,
    scope: &'s Scope<'s, '_, P>,
    mut input: impl Iterator<Item = I>,
    window: Option<NonZeroUsize>,
    mut sink: impl FnMut(T) -> Result<(), E>,
) -> Outcome<E> {
    let (mut has_input, mut in_flight) = (true, 0);
    let must_stop = || {
        if let Err(error) = mappers.limits.check() {
            mappers.fail(error);
        }
        mappers.is_stopped()
    };
    while has_input || in_flight > 0 {
        let window = window.map_or_else(|| mappers.default_window(), NonZeroUsize::get);
        if must_stop() {
            return Outcome::Stopped;
        } else if mappers.has_results() {
            for result in mappers.take_results() {
                if must_stop() {
                    return Outcome::Stopped;
                } else if let Err(error) = sink(result) {
                    return Outcome::SinkFailed(error);
                }
                in_flight -= 1;
            }
        } else if mappers.has_ended() {
            return Outcome::Stopped;
        } else if has_input && in_flight < window && !mappers.is_ending() {
            if let Some(item) = input.next() {
                in_flight += 1;
                mappers.supply(scope, Some(item));
            } else {
                has_input = false;
            }
        } else {
            mappers.supply(scope, None);
            mappers.stand_back();
            scope.wait_until(&|| mappers.needs_caller());
        }
    }
    Outcome::Finished
}
