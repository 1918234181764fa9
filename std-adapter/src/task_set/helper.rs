//! Which of a set's tasks a worker that waits for them runs next.

use std::collections::{BTreeSet, VecDeque};

use millpond_core::internal::{Help, Owner, Shared};
use rustc_hash::FxHashSet;

use crate::{Instant, Platform, TaskHandle};

pub(super) struct Helper<P: Platform> {
    /// The one that last helped.
    thread: Option<P::Thread>,
    /// It has never heard of this index, or of any later one.
    first_new: usize,
    /// Some may have left the set.
    untried: VecDeque<usize>,
    /// Those that it could not run when it tried.
    passed_over: FxHashSet<usize>,
    /// Those of them that may need another thread to stand in for it.
    in_the_way_of: BTreeSet<usize>,
    /// A future that it may poll, and whose pool's time it must therefore keep.
    future: Option<Shared<dyn Owner<P>>>,
}

impl<P: Platform> Helper<P> {
    pub(super) fn new(first_new: usize) -> Self {
        Self {
            thread: None,
            first_new,
            untried: VecDeque::new(),
            passed_over: FxHashSet::default(),
            in_the_way_of: BTreeSet::new(),
            future: None,
        }
    }

    /// Runs one task, or one poll, of those before `end`. Returns whether it could.
    pub(super) fn help<'a, T: 'a>(
        &mut self,
        me: &P::Thread,
        end: usize,
        handle_of: impl Fn(usize) -> Option<&'a TaskHandle<T, P>>,
    ) -> bool {
        if self.thread.as_ref() != Some(me) {
            (self.thread, self.future) = (Some(me.clone()), None);
            self.untried.extend(self.passed_over.drain());
        }
        self.untried.extend(self.first_new..end);
        self.first_new = end;
        while let Some(index) = self.untried.pop_front() {
            let Some(TaskHandle(handle)) = handle_of(index) else {
                continue;
            };
            match handle.help() {
                Help::Given => {
                    // A future may need more polls, and a serial group runs the tasks ahead first.
                    self.untried
                        .extend((!handle.is_finished()).then_some(index));
                    return true;
                }
                Help::Later if self.future.is_none() => {
                    self.future = Some(handle.owner()).filter(|it| it.lasting_deadline().is_some());
                }
                Help::Later | Help::Impossible => {}
            }
            self.passed_over.insert(index);
            self.in_the_way_of.insert(index);
        }
        false
    }

    /// Calls `park`, and makes way meanwhile if a task that it has passed over needs that.
    pub(super) fn wait<'a, T: 'a>(
        &mut self,
        owner: &dyn Owner<P>,
        handle_of: impl Fn(usize) -> Option<&'a TaskHandle<T, P>>,
        mut park: impl FnMut(),
    ) {
        while let Some(&index) = self.in_the_way_of.first() {
            if handle_of(index).is_some_and(|TaskHandle(handle)| handle.make_way(&mut park)) {
                return;
            }
            self.in_the_way_of.pop_first();
        }
        owner.stand_by(&mut park);
    }

    /// Something has changed for this member.
    pub(super) fn retry(&mut self, index: usize) {
        if self.passed_over.remove(&index) {
            self.untried.push_back(index);
        }
    }

    pub(super) fn forget(&mut self, index: usize) {
        self.passed_over.remove(&index);
        self.in_the_way_of.remove(&index);
    }

    /// See [`Owner::keep_time`].
    pub(super) fn keep_time(&self, me: &P::Thread) -> Instant {
        let future = self.future.as_ref();
        let future = future.filter(|_| self.thread.as_ref() == Some(me));
        future.map_or(Instant::NEVER, |future| future.keep_time())
    }
}
