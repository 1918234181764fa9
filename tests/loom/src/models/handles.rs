//! A task ends once, whoever races for it, and its handle learns how.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use loom::cell::UnsafeCell;
use millpond::TaskError;

use super::Tally;
use crate::platform::Signal;
use crate::pool::Model;

#[test]
fn a_task_is_cancelled_or_run_but_never_both() {
    Model::new(1, 2).check(|pool| {
        let runs = Tally::default();
        let handle = pool.submit(runs.adder());
        if handle.cancel() {
            assert_eq!((handle.join(), runs.get()), (Err(TaskError::Cancelled), 0));
        } else {
            assert_eq!((handle.join(), runs.get()), (Ok(()), 1));
        }
    });
}

#[test]
fn a_task_is_helped_or_stolen_but_never_both() {
    Model::new(2, 1).check(|pool| {
        let (runs, done) = (Tally::default(), Signal::default());
        let (inner, finish, same_pool) = (runs.adder(), done.finisher(), pool.clone());
        pool.post(move || {
            same_pool.submit(inner).join().unwrap();
            finish();
        });
        done.wait();
        assert_eq!(runs.get(), 1);
    });
}

/// Loom fails the model if two accesses to the cell are unordered.
#[test]
fn a_task_is_ordered_after_its_submission_and_before_its_join() {
    Model::new(1, 3).check(|pool| {
        let cell = UnsafeCell::new(());
        cell.with_mut(|_| ());
        let handle = pool.submit(move || {
            cell.with_mut(|_| ());
            cell
        });
        handle.join().unwrap().with_mut(|_| ());
    });
}

#[test]
fn completion_wakes_the_latest_waker() {
    Model::new(1, 2).check(|pool| {
        let mut handle = pool.submit(|| 7);
        let mut outcome = handle.poll(&mut Context::from_waker(Waker::noop()));
        let woken = Signal::default();
        let waker = Waker::from(Arc::new(woken.clone()));
        let mut context = Context::from_waker(&waker);
        if outcome.is_pending() {
            outcome = handle.poll(&mut context);
        }
        if outcome.is_pending() {
            woken.wait();
            outcome = handle.poll(&mut context);
        }
        assert_eq!(outcome, Poll::Ready(Ok(7)));
    });
}

#[test]
fn a_handle_dropped_as_its_task_ends_leaves_no_value_or_waker_behind() {
    Model::new(1, 4).check(|pool| {
        let (value, wake) = (Arc::new(()), Arc::new(Signal::default()));
        let result = value.clone();
        let mut handle = pool.submit(|| result);
        drop(handle.poll(&mut Context::from_waker(&Waker::from(wake.clone()))));
        drop(handle);
        loom::skip_branch();
        pool.wait_idle();
        assert_eq!(
            (Arc::strong_count(&value), Arc::strong_count(&wake)),
            (1, 1)
        );
    });
}
