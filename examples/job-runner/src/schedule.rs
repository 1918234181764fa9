//! When each step runs. It touches no file and no real clock, so it is tested on the mock.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use futures::TryFutureExt;
use futures::channel::oneshot::{self, Receiver, Sender};
use futures::future::{select, try_join_all};
use millpond::{CancelToken, Platform, Spawner, TaskContext, TaskError, TaskSet, ThreadPool};

use crate::{Action, Plan, Step};

/// Where the work is done, and who is told of it.
pub trait Site: Send + Sync + 'static {
    /// Tries a step once, on a worker.
    ///
    /// # Errors
    ///
    /// Any error is worth a retry.
    fn attempt(&self, step: &Step, task: &TaskContext) -> Result<()>;

    /// An attempt has failed, and the next comes after `backoff`.
    fn will_retry(&self, step: &Step, error: &Error, backoff: Duration);

    /// Called once for each step, by the caller of [`run`].
    fn ended(&self, step: &Step, outcome: &Outcome);
}

/// How a step ended.
#[derive(Debug)]
pub enum Outcome {
    /// An attempt succeeded.
    Done,
    /// Its last attempt failed, or one panicked.
    Failed(Error),
    /// It needs the step of this name, which was not done.
    Skipped(String),
    /// The run was cancelled first.
    Cancelled,
}

/// Blocks until every step has ended, and returns how many were done. Once `token` is cancelled no
/// attempt starts, and this waits only for those that are running.
pub fn run<P: Platform>(
    plan: &Plan,
    pool: &ThreadPool<P>,
    token: &CancelToken,
    site: &Arc<impl Site>,
) -> usize {
    let disk = pool.group().max_running(plan.max_copies).build();
    let disk = disk.expect("only a weight can be refused");
    // The attempts have the token, and the futures do not. It would drop a future whose attempt was
    // still running, and nobody would learn how that ended.
    let (disk, cpu) = (disk.with(token.clone()), pool.with(token.clone()));
    let start = |(step, links): (&Step, Links)| {
        let job = Job {
            step: step.clone(),
            attempts: if step.action == Action::Copy {
                &disk
            } else {
                &cpu
            }
            .clone(),
            token: token.clone(),
            site: Arc::clone(site) as _,
        };
        pool.spawn_future(Arc::new(job).run(links))
    };
    let mut steps: TaskSet<_, P> = plan.steps.iter().zip(link(plan)).map(start).collect();

    let mut done = 0;
    while let Some((index, outcome)) = steps.wait_next() {
        let outcome = outcome.unwrap_or_else(|error| Outcome::Failed(error.into()));
        done += usize::from(matches!(outcome, Outcome::Done));
        site.ended(&plan.steps[index], &outcome);
    }
    done
}

/// A step's ends of one channel for each dependency. One that is not done drops its senders.
#[derive(Default)]
struct Links {
    needs: Vec<(String, Receiver<()>)>,
    dependents: Vec<Sender<()>>,
}

fn link(plan: &Plan) -> Vec<Links> {
    let mut links = Vec::from_iter(plan.steps.iter().map(|_| Links::default()));
    for (step, needs) in plan.needs.iter().enumerate() {
        for &need in needs {
            let (sender, receiver) = oneshot::channel();
            links[need].dependents.push(sender);
            links[step]
                .needs
                .push((plan.steps[need].name.clone(), receiver));
        }
    }
    links
}

struct Job<P: Platform> {
    step: Step,
    attempts: Spawner<P>,
    token: CancelToken,
    site: Arc<dyn Site>,
}

impl<P: Platform> Job<P> {
    async fn run(self: Arc<Self>, Links { needs, dependents }: Links) -> Outcome {
        let is_done = |(name, done): (String, Receiver<()>)| done.map_err(|_| name);
        let outcome = match try_join_all(needs.into_iter().map(is_done)).await {
            Ok(_) => self.attempt_until_done().await,
            Err(_) if self.token.is_cancelled() => Outcome::Cancelled,
            Err(need) => Outcome::Skipped(need),
        };
        if let Outcome::Done = outcome {
            dependents.into_iter().for_each(|it| _ = it.send(()));
        }
        outcome
    }

    async fn attempt_until_done(self: &Arc<Self>) -> Outcome {
        let mut backoffs = self.step.backoffs();
        loop {
            let job = Arc::clone(self);
            let attempt = (self.attempts).handle(move |task| job.site.attempt(&job.step, task));
            let error = match attempt.await {
                Ok(Ok(())) => return Outcome::Done,
                Ok(Err(_)) if self.token.is_cancelled() => return Outcome::Cancelled,
                Ok(Err(error)) => error,
                Err(TaskError::Cancelled) => return Outcome::Cancelled,
                Err(error) => return Outcome::Failed(error.into()),
            };
            let Some(backoff) = backoffs.next() else {
                return Outcome::Failed(error);
            };
            self.site.will_retry(&self.step, &error, backoff);
            select(self.attempts.sleep(backoff), pin!(self.token.cancelled())).await;
        }
    }
}
