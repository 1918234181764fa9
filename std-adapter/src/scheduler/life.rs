//! Waiting for a pool to be idle, and stopping it. The core's `Lifecycle` has the phases.
//!
//! A stop shuts the gate, which producers read under their queue's lock, and then takes each of those
//! locks once. A racing submission is therefore either refused, or counted before draining begins. The
//! pool closes at the first moment when every thread is idle and nothing is queued.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use millpond_core::internal::{Idleness, shutdown_timeout};

use super::end::Reach;
use super::permits::Permits;
use super::{Home, Scheduler, Stat, context};
use crate::contain::{contain_panic, on_drop};
use crate::group::Node;
use crate::platform::Thread;
use crate::platform::checked::Call;
use crate::queue::Lanes;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::{Instant, RejectReason, ShutdownTimeout, WouldDeadlock};

/// Keeps a pool from being idle, and so from closing, until it is dropped.
pub(crate) struct Hold(Arc<Scheduler>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.permits.lock().lifecycle.let_close();
        self.0.review();
    }
}

impl Scheduler {
    pub(crate) fn is_stopped(&self) -> bool {
        self.gate.check(false) == Err(RejectReason::Stopped)
    }

    /// For an owner that is about to drop the handles, but must first wait for the pool to drain.
    pub(crate) fn cancel_attached(&self) {
        self.cancels_attached.store(true, Relaxed);
    }

    pub(crate) fn cancels_attached(&self) -> bool {
        self.cancels_attached.load(Relaxed)
    }

    /// `None` if the pool has closed.
    pub(crate) fn hold_open(self: &Arc<Self>) -> Option<Hold> {
        let is_open = self.permits.with(|permits| permits.lifecycle.hold_open());
        is_open.then(|| Hold(Arc::clone(self)))
    }

    /// Whether nothing is queued or running.
    fn is_quiet(&self, permits: &Permits) -> bool {
        let idle = permits.idle_threads() + permits.non_workers;
        permits.lifecycle.is_quiet(idle, || {
            let counts = self.total(permits);
            self.queued_tasks(&counts) + counts.gauge(Stat::WOKEN) == 0
                && self.due.occupied().is_empty()
        })
    }

    /// Something has ended. Closes a draining pool that is idle, and wakes whoever may be waiting for that.
    pub(super) fn review(self: &Arc<Self>) {
        let (closes, watchers) = self.permits.with(|permits| {
            let closes = permits.lifecycle.is_draining() && {
                // First: a wake counts its future as queued before it stops counting it as suspended.
                let has_futures =
                    permits.patient > 0 && self.total(permits).gauge(Stat::SUSPENDED) > 0;
                let must_stay = has_futures || self.timer.work.next() != Instant::NEVER;
                self.is_quiet(permits) && permits.lifecycle.settle(must_stay) == Idleness::Closing
            };
            if permits.lifecycle.has_ended() {
                permits.watchers.extend(permits.awaiting_end.drain(..));
            }
            self.is_watched.store(false, Relaxed);
            (closes, permits.watchers.len())
        });
        if closes {
            self.rouse_idle(|_| true);
        }
        // Counted first, since each may come straight back.
        let watchers = (0..watchers).map_while(|_| self.permits.lock().watchers.pop_front());
        watchers.for_each(|waker| contain_panic(|| waker.wake()));
    }

    /// Has `waker` woken at the next [`review`](Self::review), or only at the one when the last thread has
    /// gone if it `awaits_end`. The caller then looks again.
    fn add_watcher(&self, waker: &Waker, awaits_end: bool) {
        let mut waker = Some(waker.clone());
        self.permits.with(|permits| {
            let list = if awaits_end {
                &mut permits.awaiting_end
            } else {
                &mut permits.watchers
            };
            let waker = waker.take_if(|waker| !list.iter().any(|known| known.will_wake(waker)));
            list.extend(waker);
            self.is_watched.store(true, Relaxed);
        });
        fence(SeqCst);
    }

    /// Parks until `is_over` or the deadline, and returns its last answer. It is asked again whenever a
    /// worker goes idle or a thread leaves `group` or a group round it. With no group, it waits for the end.
    pub(super) fn wait_until(
        &self,
        group: Option<&Arc<Node>>,
        deadline: Instant,
        is_over: &mut dyn FnMut() -> bool,
    ) -> bool {
        let path = || group.into_iter().flat_map(|group| group.path());
        for node in path() {
            node.watchers.fetch_add(1, Relaxed);
            // Whoever changes this count next sees the watcher, or else has been seen.
            node.counts.add(Stat::ACTIVE, 0);
        }
        let _leave = on_drop(|| path().for_each(|node| _ = node.watchers.fetch_sub(1, Relaxed)));
        let thread = self.current_thread();
        loop {
            self.add_watcher(thread.waker(), group.is_none());
            if is_over() {
                return true;
            } else if !thread.park_until(deadline) {
                return false;
            }
        }
    }

    /// Blocks until nothing of `node` is queued or running.
    pub(crate) fn wait_idle(self: &Arc<Self>, node: &Arc<Node>) -> Result<(), WouldDeadlock> {
        let is_group = node.depth > 0;
        let is_ending = context::with(|cx| cx.is_ending.get());
        if self.is_on_own_thread() || is_ending || (is_group && self.has_turn_in(node)) {
            return Err(WouldDeadlock);
        }
        let has_timers = !is_group && self.timer.work.next() != Instant::NEVER;
        let now = self.now_if(has_timers);
        if has_timers && self.timer.work.next() <= now {
            self.rouse_timer(false);
        }
        let mut is_idle = || {
            if is_group {
                node.is_idle()
            } else {
                self.timer.work.next() > now
                    && self.permits.with(|permits| self.is_quiet(permits))
                    && self.ending.load(Acquire) == 0
            }
        };
        if !is_idle() {
            let wait = || self.wait_until(Some(node), Instant::NEVER, &mut is_idle);
            self.without_permit(None, wait);
        }
        Ok(())
    }

    pub(crate) fn stop(self: &Arc<Self>) {
        self.gate.shut(&mut self.permits.lock().lifecycle);
        let drains = self.policies.drain_on_shutdown;
        let now = self.now_if(drains && self.timer.work.has_been_used());
        let mut late = self.timer.work.close_after(now);
        let groups = self.root.descendants();
        for home in self.homes(&self.root, &groups) {
            drop(self.queue(home).intake());
            self.wake_producers(home);
        }
        drop(groups);
        let _ending = self.begin_ending(None);
        // Timed work that is woken early drops itself. Its `Drop` may wait for a task that is doomed.
        let mut drain = || {
            self.permits.lock().lifecycle.drain();
            self.rouse_timer(false);
            self.review();
            late.drain(..)
                .for_each(|work| contain_panic(|| work.wake()));
        };
        if drains {
            drain();
        } else {
            self.cancel_in(&self.root, Reach::Stop, drain);
        }
    }

    /// For a worker that is leaving. If the pool has closed, the first drops the futures that are left.
    pub(super) fn close_once(self: &Arc<Self>) {
        let is_closed = self.permits.lock().lifecycle.is_closed();
        if !is_closed || self.is_closed.swap(true, SeqCst) {
            return;
        }
        let groups = self.root.descendants();
        let homes = self.homes(&self.root, &groups);
        let _ending = self.begin_ending(None);
        let doomed = homes.iter().map(|&home| self.doom_futures(home));
        self.end_all(doomed.collect(), || {
            self.timer.alarms.close();
            self.timer.sleeps.close();
            self.rouse_timer(false);
        });
        // Tombstones and chores refer to the pool, which could then never be freed.
        for home in homes.into_iter().chain([Home::Due]) {
            drop(self.queue(home).take_all(Lanes::ALL));
            self.queue(home).trim(0);
            if let Some(group) = home.group() {
                self.change_tree_quietly(Instant::ZERO, |tree| tree.relist(group));
            }
        }
    }

    fn has_ended(&self) -> bool {
        self.permits.with(|permits| permits.lifecycle.has_ended())
    }

    /// Stops, and waits for the threads to have run their stop hooks, unless the caller is one of them.
    fn stop_and_wait(self: &Arc<Self>, deadline: Instant) -> bool {
        self.stop();
        let wait = || self.wait_until(None, deadline, &mut || self.has_ended());
        !self.is_on_own_thread() && (self.has_ended() || self.without_permit(None, wait))
    }

    pub(crate) fn shutdown(self: &Arc<Self>) {
        if self.stop_and_wait(Instant::NEVER) {
            let ended = self.permits.lock().ended.clone();
            ended.iter().for_each(Thread::join);
        }
    }

    /// Unlike the other ways to stop, it waits for suspended futures too.
    pub(crate) fn shutdown_timeout(
        self: &Arc<Self>,
        limit: Duration,
    ) -> Result<(), ShutdownTimeout> {
        self.permits.lock().patient += 1;
        let has_ended = self.stop_and_wait(self.now() + limit);
        let (metrics, suspended) = (self.metrics(), self.suspended());
        self.permits.lock().patient -= 1;
        self.review();
        let timeout = shutdown_timeout(metrics.pending + suspended, metrics.active);
        has_ended.then_some(()).ok_or(timeout)
    }

    pub(crate) async fn shutdown_async(self: &Arc<Self>) {
        self.stop();
        poll_fn(|waiter| {
            self.add_watcher(waiter.waker(), true);
            if self.has_ended() || self.is_on_own_thread() {
                return Poll::Ready(());
            }
            Call::none().suspends();
            Poll::Pending
        })
        .await;
    }
}
