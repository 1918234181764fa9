//! Jobs that borrow.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::job::Order;
use super::list::{List, Owner, Payload};
use crate::contain::contain_panic;
use crate::platform::checked::Call;
use crate::scheduler::{PoolId, numbers};
use crate::sync::local;
use crate::task::Inline;
use crate::{Priority, Spawner};

/// Where a scope's requests wait: its pool, the serial of its group, and its priority.
type QueueKey = (PoolId, u64, Priority);

const MAX_KEPT: usize = 8;

local! {
    /// The lists of this thread's recent scopes. A list's request stays queued after its scope if no
    /// worker is free. Reusing the list reuses that request, or a task that opened many scopes would
    /// fill its queue with them.
    static KEPT: RefCell<Vec<(QueueKey, Arc<List>)>> = RefCell::new(Vec::new());
}

/// Spawns jobs that may borrow for `'scope`. [`Pool::scope`](super::Pool::scope) waits for them.
pub struct Scope<'scope> {
    list: Arc<List>,
    owner: Arc<Owner>,
    /// Invariant, or a job could be given a shorter borrow.
    borrows: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

/// A scope, for one of its jobs.
struct Ref<'scope>(*const Scope<'scope>);

// SAFETY: it stands for a shared reference to a scope, which is `Sync`.
unsafe impl Send for Ref<'_> {}

impl<'scope> Scope<'scope> {
    pub(super) fn run<T>(spawner: &Spawner, body: impl FnOnce(&Self) -> T) -> T {
        let scope = Self::open(spawner);
        let value = catch_unwind(AssertUnwindSafe(|| body(&scope)))
            .map_err(|payload| scope.list.fail(payload));
        // Each job has ended once this returns. It calls user code only inside `catch_unwind`.
        match (scope.finish(), value) {
            (None, Ok(value)) => value,
            (payload, value) => {
                contain_panic(|| drop(value));
                resume_unwind(payload.expect("the first panic is kept"))
            }
        }
    }

    fn open(spawner: &Spawner) -> Self {
        spawner.pool.home.expect_caller();
        let kept = KEPT.try_with(|kept| {
            let (mut kept, own) = (kept.borrow_mut(), queue_key(spawner));
            let index = kept.iter().rposition(|(key, _)| *key == own)?;
            Some(kept.remove(index).1)
        });
        let list = kept.ok().flatten().unwrap_or_default();
        Self {
            owner: list.open(spawner),
            list,
            borrows: PhantomData,
        }
    }

    fn finish(&self) -> Option<Payload> {
        let spawner = &self.owner.spawner;
        let panic = numbers::numbered(|| self.list.finish(&self.owner));
        _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            kept.push((queue_key(spawner), Arc::clone(&self.list)));
            (kept.len() > MAX_KEPT).then(|| kept.remove(0))
        });
        panic
    }

    /// Has a worker, or the scope's owner, call `job`.
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn(&self, order: Order, job: impl FnOnce(&Self) + Send + 'scope) {
        let _call = Call::enter("spawn");
        self.list.push(&self.owner, order, self.erase(job));
    }

    /// As [`Pool::spawn_broadcast`](super::Pool::spawn_broadcast), in this scope.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn_broadcast(&self, job: impl Fn(&Self, usize, usize) + Send + Sync + 'scope) {
        let _call = Call::enter("spawn_broadcast");
        let (job, count) = (Arc::new(job), self.owner.spawner.pool.built);
        // The last copy to end drops `job`, inside the scope.
        let copies = std::iter::repeat_n(job, count).enumerate();
        let jobs = copies.map(|(index, job)| self.erase(move |scope| job(scope, index, count)));
        self.list.broadcast(&self.owner, jobs);
    }

    /// The result must go to this scope's list.
    #[inline]
    fn erase(&self, job: impl FnOnce(&Self) + Send + 'scope) -> Inline {
        let scope = Ref(self);
        let job = move || {
            let scope = scope;
            // SAFETY: `run` keeps the scope in place until every job in its list has ended.
            job(unsafe { &*scope.0 });
        };
        // SAFETY: `'scope` outlasts `run`, so the same holds for what the job borrows.
        unsafe { Inline::borrowing(job) }
    }
}

fn queue_key(spawner: &Spawner) -> QueueKey {
    let origin = spawner.origin();
    (spawner.pool.id, origin.node().serial, origin.rank)
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("spawner", &self.owner.spawner)
            .finish_non_exhaustive()
    }
}
