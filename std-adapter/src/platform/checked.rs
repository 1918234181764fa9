//! What the pools tell a run of `mock::check`. Outside one, each of these only reads a flag.
//!
//! A pool calls nothing under its locks, so those need no switch point: threads switch where the
//! user calls a pool, where a task begins and ends, and where a thread sleeps.

use std::cell::Cell;
use std::panic::Location;
use std::sync::Arc;

use millpond_core::Panic;

use super::run_global::RunGlobal;
use super::simulation::{Action, ActorId, Effect, Fault, Member, Point, Role, Run, Site};

/// False in a process that has never called `check`.
#[inline]
pub(crate) fn is_possible() -> bool {
    Member::may_be_checking()
}

/// Whether the caller is a thread of a run of `check`.
pub(crate) fn is_in_run() -> bool {
    Member::checking(|_| ()).is_some()
}

/// `None` outside a run.
#[inline]
pub(crate) fn with_global<R>(change: impl FnOnce(&mut RunGlobal) -> R) -> Option<R> {
    Member::checking(|me| change(&mut crate::sync::lock(&me.run.global)))
}

thread_local! {
    /// How many of a pool's locks this thread holds, in a run of `mock::explore`.
    static LOCKS_HELD: Cell<u32> = const { Cell::new(0) };
}

/// Lets `mock::explore` switch threads before a pool changes shared state, unless a lock is held.
#[inline]
pub(crate) fn switch_point() {
    drop(Locking::begin());
}

/// A switch point, and then none until it is dropped. So a pool's locks are never contended in a run.
pub(crate) struct Locking(bool);

impl Locking {
    #[inline]
    pub(crate) fn begin() -> Self {
        #[cold]
        extern "C" fn begin() -> bool {
            let begin = |me: &Member| {
                if !me.run.is_check && LOCKS_HELD.get() == 0 {
                    me.step(Action::Share);
                }
                LOCKS_HELD.set(LOCKS_HELD.get() + 1);
            };
            Member::with(begin).is_some()
        }
        Self(Member::may_be_exploring() && begin())
    }
}

impl Drop for Locking {
    #[inline]
    fn drop(&mut self) {
        if self.0 {
            LOCKS_HELD.set(LOCKS_HELD.get() - 1);
        }
    }
}

/// A call from the user's code into a pool. A report can say that its caller waits there.
pub(crate) struct Call {
    /// False outside a run, and for a call that this crate makes.
    is_entered: bool,
}

impl Call {
    /// A switch point. The method that calls this must track its own caller.
    #[inline]
    #[track_caller]
    pub(crate) fn enter(name: &'static str) -> Self {
        Self::on_handle(name, || None)
    }

    /// As `enter`, for the handle of the task that was given this `key`.
    #[inline]
    #[track_caller]
    pub(crate) fn on_handle(name: &'static str, key: impl FnOnce() -> Option<usize>) -> Self {
        let is_entered = is_possible() && enter(name, Some(Location::caller()), key());
        Self { is_entered }
    }

    /// As `enter`, for a destructor or an `async fn`, which cannot know their caller.
    #[inline]
    pub(crate) fn from_nowhere(name: &'static str) -> Self {
        let is_entered = is_possible() && enter(name, None, None);
        Self { is_entered }
    }

    /// For a future that was made by a call which has since returned.
    pub(crate) fn none() -> Self {
        Self { is_entered: false }
    }

    /// The call was a poll, and has left its future suspended.
    #[inline]
    pub(crate) fn suspends(&self) {
        Member::checking(|me| me.world().suspend(self.is_entered));
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if self.is_entered {
            leave();
        }
    }
}

/// `extern "C"` tells the compiler that it cannot unwind. Otherwise each caller keeps its options in
/// memory for their destructor, and a `post` costs a third more.
#[cold]
#[allow(improper_ctypes_definitions)]
extern "C" fn enter(name: &'static str, site: Option<Site>, key: Option<usize>) -> bool {
    let point = Point { name, site };
    let enter = |me: &Member| {
        point.switch(Effect::Call);
        me.world().enter_call(point, key);
    };
    !site.is_some_and(is_in_this_crate) && Member::checking(enter).is_some()
}

#[cold]
extern "C" fn leave() {
    Member::with(|me| me.world().actor_mut().calls.pop());
}

/// One public method may be written with another, and only the outer call is the user's.
fn is_in_this_crate(site: Site) -> bool {
    let sources = &file!()[..file!().len() - "platform/checked.rs".len()];
    site.file().starts_with(sources)
}

/// A task or a future, as its run knows it. The last clone is dropped with the task's closure.
#[derive(Clone)]
pub(crate) struct Task(Arc<TaskInRun>);

struct TaskInRun {
    run: Arc<Run>,
    actor: ActorId,
}

impl Task {
    /// `None` outside a run.
    pub(crate) fn new() -> Option<Self> {
        Forker::here().new_task()
    }

    /// Lets [`Call::on_handle`] find this task by `key`.
    pub(crate) fn bind(&self, key: usize) {
        let TaskInRun { run, actor } = &*self.0;
        run.world().actors.by_address.insert(key, *actor);
    }

    /// Gives reports its label and the name of its group.
    pub(crate) fn name(&self, label: Option<&str>, group: Option<&str>) {
        let actor = &mut self.0.run.world().actors[self.0.actor];
        actor.label = label.map(str::to_owned);
        actor.group = group.map(str::to_owned);
    }

    /// Calls `f`, which must not unwind, as this task.
    pub(crate) fn run<R>(&self, f: impl FnOnce() -> R) -> R {
        let TaskInRun { run, actor } = &*self.0;
        if !run.has_caller() {
            return f();
        }
        run.world().enter_task(*actor);
        Point::without_site("begin").switch(Effect::Begin);
        let value = f();
        Point::without_site("return").switch(Effect::Finish);
        run.world().leave_task();
        value
    }
}

impl Drop for TaskInRun {
    fn drop(&mut self) {
        self.run.world().actors[self.actor].is_gone = true;
    }
}

/// Makes a switch point of `is_cancelled` or `checkpoint`, so that a task which polls it lets the
/// canceller run.
#[inline]
pub(crate) fn polls(name: &'static str) {
    Member::checking(|_| Point::without_site(name).switch(Effect::Yield));
}

/// The running task is about to park, because more urgent work is waiting.
pub(crate) fn gave_way() {
    polls("give_way");
}

/// The task or thread that has forked work, by a `join` or a loop, and the line that did so.
pub(crate) struct Forker(Option<(ActorId, Option<Site>)>);

impl Forker {
    #[inline]
    pub(crate) fn here() -> Self {
        Self(Member::checking(|me| me.world().parent()))
    }

    /// Calls `f`, which must not unwind, as a child task of whoever forked it.
    pub(crate) fn run_fork<R>(&self, f: impl FnOnce() -> R) -> R {
        let Some(task) = self.new_task() else {
            return f();
        };
        task.0.run.world().actors.name_fork(task.0.actor);
        task.run(f)
    }

    fn new_task(&self) -> Option<Task> {
        let (parent, origin) = self.0?;
        let run = Member::checking(|me| Arc::clone(&me.run))?;
        let actor = run.world().add_child(Role::Task, parent, origin);
        Some(Task(Arc::new(TaskInRun { run, actor })))
    }
}

/// The run, if any, in which a pool was built.
pub(crate) struct Home(Option<u32>);

impl Home {
    pub(crate) fn here() -> Self {
        Self(Member::checking(|me| me.run.serial))
    }

    /// Fails the caller's run, unless that schedules the pool's threads.
    #[inline]
    pub(crate) fn expect_caller(&self) {
        Member::checking(|me| {
            if self.0 != Some(me.run.serial) {
                me.fail(Fault::ForeignPool);
            }
        });
    }
}

/// A panic has ended a task, a hook or a destructor.
#[inline]
pub(crate) fn panic_caught(panic: &Panic) {
    Member::checking(|me| me.world().catch_panic(panic.message()));
}

/// The panic that this thread has just caught has been stored in a handle.
pub(crate) fn panic_stored() {
    Member::checking(|me| me.world().store_panic());
}

pub(crate) fn panic_read(panic: &Panic) {
    Member::checking(|me| me.world().read_panic(panic.message()));
}

/// No handle will deliver this panic. That may fail the caller's run, and then this never returns.
pub(crate) fn panic_lost(panic: &Panic) {
    Member::checking(|me| {
        me.world().lose_panic(panic.message());
        if !me.world().rules.allow_task_panics {
            me.fail(Fault::UnreadPanic);
        }
    });
}
