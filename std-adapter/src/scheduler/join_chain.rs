//! Lending a turn along a chain of joins.
//!
//! A task that joins one of its own capped group lends its turn directly. If it joins a task elsewhere,
//! which another worker runs, and that one joins a task of the group, neither can tell. So the joins
//! that have parked are listed, and whichever completes such a chain has the first task lend.

use std::sync::Arc;

use slab::Slab;

use super::{Home, Scheduler, context};
use crate::Instant;
use crate::contain::on_drop;
use crate::group::Node;
use crate::task::{Job, Task};

/// One of the pool's tasks, parked until `awaited` is done.
pub(super) struct Join {
    /// The addresses of the tasks on its stack, and the groups whose turns it could still lend.
    stack: Vec<usize>,
    groups: Vec<Arc<Node>>,
    awaited: Task,
    awaited_group: Option<Arc<Node>>,
    /// The turns that it has lent: a group, and how many levels from there outwards the loan covers.
    lent: Vec<(Arc<Node>, usize)>,
}

impl Join {
    fn waits_for(&self, other: &Self) -> bool {
        other.stack.contains(&self.awaited.address())
    }

    /// The innermost capped group round `group` in which this holds a turn.
    fn cap_shared_with<'a>(&self, group: &'a Arc<Node>) -> Option<&'a Arc<Node>> {
        let is_held = |node: &Arc<Node>| self.groups.iter().any(|own| own.is_within(node));
        group.path().find(|node| node.cap() != 0 && is_held(node))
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
    /// Lists the caller's join until the result is dropped, which takes back any turn that was lent for
    /// it. One that `has_lent` directly has no more to lend.
    pub(super) fn list_join<'a>(
        self: &'a Arc<Self>,
        task: &Task,
        group: Option<&Arc<Node>>,
        has_lent: bool,
    ) -> Option<impl Sized + use<'a>> {
        let join = context::with(|cx| {
            let origins = || cx.frames_of(self).map(|frame| frame.origin);
            let tasks = origins().filter_map(|origin| origin.task);
            let groups = origins().filter_map(|origin| origin.group);
            let capped = groups.filter(|group| !has_lent && group.is_capped());
            (self.tree.is_in_use() && origins().next().is_some()).then(|| Join {
                stack: tasks.map(Task::address).collect(),
                groups: capped.cloned().collect(),
                awaited: task.clone(),
                awaited_group: group.filter(|_| !has_lent).cloned(),
                lent: Vec::new(),
            })
        })?;
        let (key, served) = self.joins.with(|joins| {
            let key = joins.insert(join);
            (key, self.lend_through(joins, key))
        });
        for (task, group) in served {
            let (home, route) = (Home::Group(&group), task.route());
            if task.state().takes_slot() {
                self.queue_begun_in(home, route, Job::Task(task));
            }
            self.announce(None);
            self.review();
        }
        Some(on_drop(move || {
            let join = self.joins.with(|joins| joins.remove(key));
            for (node, levels) in join.lent.iter().rev() {
                self.reclaim(node, *levels);
            }
        }))
    }

    /// Lends for the chains that pass through the join at `key`. Returns the tasks that may now start.
    fn lend_through(&self, joins: &mut Slab<Join>, key: usize) -> Vec<(Task, Arc<Node>)> {
        let mut served = Vec::new();
        if joins.iter().all(|(_, join)| join.groups.is_empty()) {
            return served;
        }
        let firsts = reach(joins, key, |join, other| other.waits_for(join));
        for last in reach(joins, key, Join::waits_for) {
            let Some(group) = joins[last].awaited_group.clone() else {
                continue;
            };
            let mut others = firsts.iter().filter(|&&first| first != last);
            let shared_cap = |first: usize| joins[first].cap_shared_with(&group).cloned();
            let lender = others.find_map(|&first| Some((first, shared_cap(first)?)));
            if let Some((first, node)) = lender {
                // A group round it may have been lent already, for a sibling.
                let lent = joins[first].lent.iter();
                let apart = lent.map(|(lent, _)| node.levels_apart_from(lent));
                let levels = apart.min().unwrap_or(node.depth.into());
                if levels > 0 {
                    self.change_tree_quietly(Instant::ZERO, |tree| tree.add_lent(&node, levels, 1));
                    joins[first].lent.push((node, levels));
                }
                served.push((joins[last].awaited.clone(), group));
            }
        }
        served
    }
}
