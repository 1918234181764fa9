//! Lending a turn along a chain of joins.
//!
//! A task that joins one of its own capped group lends its turn directly. If it joins a task elsewhere,
//! which another worker runs, and that one joins a task of the group, neither can tell. So the joins
//! that have parked are listed, and whichever completes such a chain has the tasks along it lend.

use std::cmp::Reverse;
use std::sync::Arc;

use slab::Slab;

use super::{Home, Scheduler, context};
use crate::Instant;
use crate::contain::on_drop;
use crate::group::Node;
use crate::task::{Job, Task};

/// One of the pool's tasks, parked until `awaited` is done.
pub(super) struct Join {
    /// The addresses of the tasks on its stack, and the groups of those that are under a cap.
    stack: Vec<usize>,
    groups: Vec<Arc<Node>>,
    awaited: Task,
    awaited_group: Option<Arc<Node>>,
    /// Before it was listed, it lent its turns in this group and in all round it.
    lent_directly: Option<Arc<Node>>,
    /// The groups in which it has lent a turn since, for a chain.
    lent: Vec<Arc<Node>>,
}

/// A task at the end of a chain, which a turn lent along that chain may let go on.
struct Borrower {
    task: Task,
    group: Arc<Node>,
    /// Whether each serial lane that it is in has its turn held by a task of the chain.
    chain_holds_lanes: bool,
}

impl Join {
    fn waits_for(&self, other: &Self) -> bool {
        other.stack.contains(&self.awaited.address())
    }

    fn has_turn_in(&self, node: &Arc<Node>) -> bool {
        self.groups.iter().any(|own| own.is_within(node))
    }

    fn has_lent(&self, node: &Arc<Node>) -> bool {
        self.lent_directly.iter().any(|lent| lent.is_within(node))
            || self.lent.iter().any(|lent| Arc::ptr_eq(lent, node))
    }
}

/// The keys of `start`, and of the joins that `leads_to` reaches from it.
fn reach(joins: &Slab<Join>, start: usize, leads_to: impl Fn(&Join, &Join) -> bool) -> Vec<usize> {
    let (mut keys, mut visited) = (vec![start], 0);
    while let Some(&from) = keys.get(visited) {
        for (key, join) in joins {
            if leads_to(&joins[from], join) && !keys.contains(&key) {
                keys.push(key);
            }
        }
        visited += 1;
    }
    keys
}

impl Scheduler {
    /// Lists the caller's join until the result is dropped, which takes back any turn that was lent for it.
    ///
    /// `group` is that of `task`, and `lend_to` what the caller gave to `without_permit`.
    /// A task that waits for its stolen forks names itself as `task`, since that is on their stacks too.
    pub(crate) fn list_join<'a>(
        self: &'a Arc<Self>,
        task: &Task,
        group: Option<&Arc<Node>>,
        lend_to: Option<&Arc<Node>>,
    ) -> Option<impl Sized + use<'a>> {
        let join = context::with(|cx| {
            let origins = || cx.frames_of(self).map(|frame| frame.origin);
            let tasks = origins().filter_map(|origin| origin.task);
            let groups = origins().filter_map(|origin| origin.group);
            (self.tree.is_in_use() && origins().next().is_some()).then(|| Join {
                stack: tasks.map(Task::address).collect(),
                groups: groups.filter(|group| group.is_capped()).cloned().collect(),
                awaited: task.clone(),
                awaited_group: group.filter(|group| group.is_capped()).cloned(),
                lent_directly: lend_to.and_then(|group| self.shared_cap(group)).cloned(),
                lent: Vec::new(),
            })
        })?;
        let (key, borrowers) = self.joins.with(|joins| {
            let key = joins.insert(join);
            if joins.iter().all(|(_, join)| join.groups.is_empty()) {
                return (key, Vec::new());
            }
            let lasts = reach(joins, key, Join::waits_for).into_iter();
            let borrowers = lasts.filter_map(|last| self.lend_for(joins, last));
            (key, borrowers.collect())
        });
        for borrower in borrowers {
            let (task, home) = (borrower.task, Home::Group(&borrower.group));
            // Its joiner has queued it as an outsider to the lane, which may not borrow the lane's turn.
            if borrower.chain_holds_lanes && task.state().takes_slot() {
                self.queue_begun_in(home, task.route(), Job::Task(task));
            }
            self.announce(None);
            self.review();
        }
        Some(on_drop(move || {
            let mut join = self.joins.with(|joins| joins.remove(key));
            // The innermost first, since the borrower of an inner turn needs the outer ones to finish.
            join.lent.sort_by_key(|node| Reverse(node.depth));
            join.lent.iter().for_each(|node| self.reclaim(node, 1));
        }))
    }

    /// Has the joins that lead to the one at `last` lend their turns, under each cap of the task that it waits
    /// for. `None` if the chain adds nothing to what `last` has lent already.
    fn lend_for(&self, joins: &mut Slab<Join>, last: usize) -> Option<Borrower> {
        let task = &joins[last].awaited;
        let is_waiting = task.route().is_future || task.state().is_queued();
        // A task that runs in a borrowed turn needs it again after a wait of its own.
        let needs_turns = |group: &Arc<Node>| is_waiting || group.has_borrowers();
        let group = joins[last].awaited_group.clone().filter(needs_turns)?;
        let chain = reach(joins, last, |join, other| other.waits_for(join));
        let (mut is_served, mut chain_holds_lanes) = (false, true);
        for node in group.path().filter(|node| node.cap() != 0) {
            let mut holders = chain.clone();
            holders.retain(|&key| joins[key].has_turn_in(node));
            chain_holds_lanes &= node.cap() != 1 || !holders.is_empty();
            for key in holders {
                is_served |= key != last;
                if !joins[key].has_lent(node) {
                    self.change_tree_quietly(Instant::ZERO, |tree| tree.add_lent(node, 1, 1));
                    joins[key].lent.push(Arc::clone(node));
                    is_served = true;
                }
            }
        }
        is_served.then(|| Borrower {
            task: joins[last].awaited.clone(),
            group,
            chain_holds_lanes,
        })
    }
}
