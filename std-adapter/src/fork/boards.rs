//! The boards that a thread keeps between uses, and what forks inherit through them.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Wake;

use millpond_core::internal::QueueId;
use millpond_core::{CancelToken, Priority};

use super::board::{Board, Role};
use super::site::Site;
use crate::backlog::Footing;
use crate::current;
use crate::observe::Span;
use crate::sync::local;
use crate::this_worker::PoolId;

/// A joiner that helps needs one board for each level of nesting.
const MOST_KEPT: usize = 32;

local! {
    /// The most recently used last.
    static KEPT: RefCell<Vec<(Lineage, Arc<Board>)>> = RefCell::new(Vec::new());
}

/// Where a task's invitations wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Lineage {
    pool: PoolId,
    group: Option<QueueId>,
    priority: Option<Priority>,
}

impl Lineage {
    pub(super) fn footing(self) -> Footing {
        Footing {
            priority: self.priority.unwrap_or_default(),
            group: self.group,
            pinned_to: None,
        }
    }
}

/// What a fork has from its task, wherever it runs.
#[derive(Clone)]
pub(crate) struct Heritage {
    pub(super) lineage: Lineage,
    token: Option<CancelToken>,
    span: Option<Span>,
}

impl Heritage {
    /// It has the caller's span too.
    pub(crate) fn new(
        pool: PoolId,
        group: Option<QueueId>,
        priority: Option<Priority>,
        token: Option<&CancelToken>,
    ) -> Self {
        Self {
            lineage: Lineage {
                pool,
                group,
                priority,
            },
            token: token.cloned(),
            span: Span::may_exist().then(Span::current).flatten(),
        }
    }

    pub(super) fn bare(lineage: Lineage) -> Self {
        Self {
            lineage,
            token: None,
            span: None,
        }
    }

    pub(super) fn is_bare(&self) -> bool {
        self.token.is_none() && self.span.is_none()
    }

    /// Calls `run` as the task would. The caller is already in its pool and group.
    pub(super) fn enter(self, run: &mut dyn FnMut(Self)) {
        let _span = self.span.clone().map(Span::enter);
        let token = self.token.clone();
        current::with_options(self.lineage.priority, token.as_ref(), || run(self));
    }
}

/// Calls `run`, in which work can be offered to the pool of `site`.
pub(crate) fn forking(
    heritage: Heritage,
    role: Role,
    site: impl FnOnce() -> Box<dyn Site>,
    run: &mut dyn FnMut(),
) {
    check_out(heritage.lineage, site).own(heritage, role, run);
}

/// A board for the calling thread, which is kept for next time when this is dropped.
pub(super) struct CheckedOut(Option<(Lineage, Arc<Board>)>);

pub(super) fn check_out(lineage: Lineage, site: impl FnOnce() -> Box<dyn Site>) -> CheckedOut {
    let kept = KEPT.try_with(|kept| {
        let mut kept = kept.borrow_mut();
        // With no invitation out, a board can serve any task of its pool.
        let is_free =
            |(its, board): &(Lineage, _)| its.pool == lineage.pool && Arc::strong_count(board) == 1;
        let same = kept.iter().rposition(|(its, _)| *its == lineage);
        let index = same.or_else(|| kept.iter().position(is_free))?;
        Some(kept.remove(index))
    });
    let new = || (lineage, Arc::new(Board::new(site(), lineage)));
    let (last, board) = kept.ok().flatten().unwrap_or_else(new);
    if last != lineage && last.group.is_some() {
        // A group that goes drops its invitations. Somebody must look in place of the guest that never
        // came, or the board would never send for another.
        board.wake_by_ref();
    }
    CheckedOut(Some((lineage, board)))
}

impl Deref for CheckedOut {
    type Target = Arc<Board>;

    fn deref(&self) -> &Arc<Board> {
        &self.0.as_ref().expect("it is taken only by `drop`").1
    }
}

impl Drop for CheckedOut {
    fn drop(&mut self) {
        let _oldest = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            kept.extend(self.0.take());
            (kept.len() > MOST_KEPT).then(|| kept.remove(0))
        });
    }
}
