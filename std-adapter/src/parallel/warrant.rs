//! What stops work that is not in a queue, as it would have been stopped in one.

use millpond_core::internal::{Defaults, Generation};

use crate::{CancelToken, Instant, Platform, Spawner, TaskError, TaskOptions};

pub(crate) struct Warrant<'a, P: Platform> {
    spawner: &'a Spawner<P>,
    deadline: Instant,
    issued: Epoch,
}

#[derive(PartialEq)]
struct Epoch {
    clearings: usize,
    of_group: Option<Generation>,
}

impl<'a, P: Platform> Warrant<'a, P> {
    /// A `deadline_in` counts from now.
    pub(crate) fn new(spawner: &'a Spawner<P>) -> Self {
        let deadline = |Defaults(options): &_| spawner.engine.deadline_of(options);
        Self {
            spawner,
            deadline: spawner.defaults().map_or(Instant::NEVER, deadline),
            issued: Self::epoch(spawner),
        }
    }

    fn epoch(spawner: &Spawner<P>) -> Epoch {
        Epoch {
            clearings: spawner.engine.backlog().clearings(),
            of_group: spawner.lease().map(|lease| lease.group.generation()),
        }
    }

    #[inline]
    pub(crate) fn is_token_cancelled(&self) -> bool {
        self.spawner.token().is_some_and(CancelToken::is_cancelled)
    }

    /// Whether more of the work may start.
    #[inline]
    pub(crate) fn check(&self) -> Result<(), TaskError> {
        let spawner = self.spawner;
        if self.is_token_cancelled() || Self::epoch(spawner) != self.issued {
            Err(TaskError::Cancelled)
        } else if self.deadline != Instant::NEVER && spawner.now() >= self.deadline {
            Err(TaskError::Expired)
        } else {
            Ok(())
        }
    }

    /// For a task that carries some of the work.
    pub(crate) fn options(&self) -> TaskOptions {
        match self.deadline {
            Instant::NEVER => TaskOptions::new(),
            deadline => TaskOptions::new().deadline_at(deadline),
        }
    }
}
