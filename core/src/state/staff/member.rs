//! The thread that has one worker id, and what such threads add up to.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Status {
    /// No thread has the id.
    #[default]
    Vacant,
    /// Started for a resize that may yet fail. It has run no hook.
    Hired,
    /// Hired for a resize that has failed.
    Dismissed,
    /// Working, searching or asleep, or on its way to that.
    OnDuty,
    /// Between tasks, with no leave to start one. It is no sleeper: work does not wake it.
    Resting,
    /// In its stop hook.
    Leaving,
}

/// Why a worker waits for a task, and does not run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// It is pinned to another queue.
    Pinned,
    /// The worker is short of stack, and has sent a spare on the errand.
    TooDeep,
    /// Another thread has it, or will take it. The worker keeps its place, unless a queue is awaited.
    StandingBy,
}

/// What keeps a worker that is inside a task from using its core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Absence {
    pub(crate) is_blocking: bool,
    pub(crate) wait: Option<Wait>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Member {
    pub(super) status: Status,
    pub(super) absence: Absence,
    /// It is to leave when it is next between tasks.
    pub(super) must_end: bool,
    /// It has yet to take its own queue back, or to hear that a visitor has it.
    pub(super) has_news: bool,
    /// It is to run one task for a joiner, in that one's place, before anything else.
    pub(super) has_errand: bool,
    /// It has been called for a queue that is awaited, and has yet to report.
    pub(super) is_summoned: bool,
    pub(super) is_visiting: bool,
    /// How many tasks that are pinned to its own queue it is helping with. It is exact during a visit.
    pub(super) own_queue_holds: usize,
}

impl Member {
    pub(super) fn is_present(&self) -> bool {
        matches!(self.status, Status::OnDuty | Status::Resting)
    }

    pub(super) fn must_report(&self) -> bool {
        self.is_present() && (self.must_end || self.has_news || self.has_errand || self.is_summoned)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    /// On duty, and neither blocking nor too deep.
    pub(super) available: usize,
    /// Those of the available that wait for a pinned task.
    pub(super) held_up: usize,
    /// Those of the available that wait for any other.
    pub(super) standing_by: usize,
    /// All that wait for a pinned task.
    pub(super) awaiting_pinned: usize,
    pub(super) too_deep: usize,
    pub(super) resting_regulars: usize,
    pub(super) resting_spares: usize,
    pub(super) spares: usize,
    pub(super) summoned: usize,
    pub(super) must_report: usize,
}

impl Tally {
    pub(super) const ZERO: Self = Self {
        available: 0,
        held_up: 0,
        standing_by: 0,
        awaiting_pinned: 0,
        too_deep: 0,
        resting_regulars: 0,
        resting_spares: 0,
        spares: 0,
        summoned: 0,
        must_report: 0,
    };

    /// Counts `member` in, if `sign` is 1, or out, if it is -1.
    #[inline(always)]
    pub(super) fn add(&mut self, member: &Member, is_regular: bool, sign: isize) {
        let count = |total: &mut usize, counts: bool| {
            *total = total.wrapping_add_signed(sign * isize::from(counts));
        };
        let Absence { is_blocking, wait } = member.absence;
        let (awaits_pinned, is_deep) = (wait == Some(Wait::Pinned), wait == Some(Wait::TooDeep));
        let is_available = member.status == Status::OnDuty && !is_blocking && !is_deep;
        let is_resting = member.status == Status::Resting;
        let is_spare = member.is_present() && !is_regular && !member.must_end;
        count(&mut self.available, is_available);
        count(&mut self.held_up, is_available && awaits_pinned);
        count(
            &mut self.standing_by,
            is_available && wait == Some(Wait::StandingBy),
        );
        count(&mut self.awaiting_pinned, awaits_pinned);
        count(&mut self.too_deep, is_deep);
        count(&mut self.resting_regulars, is_resting && is_regular);
        count(&mut self.resting_spares, is_resting && is_spare);
        count(&mut self.spares, is_spare);
        count(&mut self.summoned, member.is_summoned);
        count(&mut self.must_report, member.must_report());
    }
}
