//! What a stop, a clear, a cancel and a wait for idleness promise.

use super::{Control, Moment, Referee, State, ensure};
use crate::program::{Call, Id, Kind, Op, Setting};

impl Referee {
    pub fn begin_control(&mut self, op: &Op) -> Moment {
        if let Op::Set(setting, value) = *op {
            self.set_limit(setting, value);
        }
        let (op, from) = (op.clone(), self.now);
        self.controls.push(Control { op, from, to: None });
        from
    }

    pub fn end_control(&mut self, me: Id, op: &Op, from: Moment, succeeded: bool) {
        self.note(me, format_args!("{op:?} gives {succeeded}"));
        let control = self.controls.iter_mut().find(|it| it.from == from);
        control.unwrap().to = Some(self.now);
        let earlier = self.tasks().filter(|(_, task, it)| {
            !task.call.is_timed() && it.returned.is_some_and(|at| at < from)
        });
        let mut doomed = Vec::new();
        for (id, task, record) in earlier {
            let is_left = match *op {
                // A task that runs on a client is that client's to wait for.
                _ if record.state == State::Running && record.worker.is_none() => false,
                Op::WaitIdle(place) => {
                    let is_over = task.call == Call::Future && record.left.is_some();
                    self.is_within(id, place) && record.drops == 0 && !is_over
                }
                Op::Shutdown | Op::ShutdownTimeout(_) => succeeded && record.drops == 0,
                _ => false,
            };
            ensure!(self, !is_left, "{op:?} returned before task {id} had ended");
            doomed.extend(self.clears(op, id).then_some(id));
        }
        let periodic = self
            .tasks()
            .filter(|(_, task, _)| matches!(task.call, Call::Every(_)));
        doomed.extend(
            periodic
                .map(|(id, ..)| id)
                .filter(|&id| self.clears(op, id)),
        );
        for id in doomed {
            self.records[id].is_doomed = true;
        }
        match *op {
            Op::ShutdownTimeout(limit) => {
                let waited = self.now.time - from.time;
                let is_on_time = waited == limit || succeeded && waited < limit;
                ensure!(self, is_on_time, "{op:?} gave {succeeded} after {waited:?}");
            }
            // The count is now anybody's guess, so assume the lowest.
            Op::Set(Setting::Threads, _) if !succeeded => self.set_limit(Setting::Threads, 1),
            _ => {}
        }
    }

    pub fn end_cancel(&mut self, id: Id, succeeded: bool) {
        self.note(id, format_args!("a cancel gives {succeeded}"));
        let (call, record) = (self.program.tasks[id].call, &self.records[id]);
        let is_gone = record.drops == 1 && record.runs == 0;
        ensure!(
            self,
            !succeeded || is_gone || call.is_timed(),
            "task {id} outlived a cancel"
        );
        self.records[id].is_doomed = true;
    }

    fn stops(&self) -> impl Iterator<Item = &Control> {
        self.controls.iter().filter(|it| it.op.stops())
    }

    /// Whether `op` takes the task out of its queue.
    pub(super) fn clears(&self, op: &Op, id: Id) -> bool {
        match *op {
            Op::Clear => true,
            Op::CancelAll(place) => self.is_within(id, place),
            _ => op.stops() && !self.program.setup.drain,
        }
    }

    pub(super) fn may_be_cancelled(&self, id: Id) -> bool {
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        let is_hit = self.controls.iter().any(|it| {
            let overlaps = it.op.stops() || it.to.is_none_or(|to| to > record.called);
            it.op == Op::Cancel(id) || overlaps && self.clears(&it.op, id)
        });
        // A handle that a task gets during a drain cancels its work when it is dropped.
        let is_nested = self.program.tasks[record.parent].call != Call::Client;
        let is_loose = task.call.is_timed() || task.call == Call::Future;
        let ends_with_pool = is_loose || is_nested && task.call.gives_handle();
        is_hit || self.is_token_cancelled(id) || ends_with_pool && self.is_stopping()
    }

    /// Whether a pool that drains must take the task.
    pub(super) fn is_follow_up(&self, id: Id) -> bool {
        let (setup, call) = (&self.program.setup, self.program.tasks[id].call);
        let is_on_worker = self.records[self.records[id].parent].worker.is_some();
        // A loop that an outsider began too late was never accepted, though a worker may yet help it.
        let is_unaccepted = self.ancestors(id).any(|part| {
            let record = &self.records[part];
            self.program.tasks[part].call == Call::Part
                && self.records[record.parent].worker.is_none()
                && self.stops().any(|it| it.from.time <= record.called.time)
        });
        let is_accepted = is_on_worker && !is_unaccepted;
        setup.drain && setup.kind != Kind::Static && is_accepted && call.gives_handle()
    }

    /// The task has started from a queue, so no stop should have kept it out.
    pub(super) fn check_admission(&self, id: Id) {
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        let is_nested = self.program.tasks[record.parent].call != Call::Client;
        let is_posted = matches!(task.call, Call::Post | Call::TryPost) || task.call.is_timed();
        let is_hosted = self.program.setup.kind != Kind::Static;
        let is_exempt = task.allow_after_stop || is_hosted && is_nested && !is_posted;
        let is_late = self.stops().any(|stop| {
            stop.to.is_some_and(|to| to < record.called)
                || stop.from.time < record.called.time.max(record.due)
        });
        let is_allowed = is_exempt && self.program.setup.drain || task.call == Call::Scoped;
        ensure!(
            self,
            !is_late || is_allowed,
            "task {id} was admitted after a stop"
        );
    }
}
