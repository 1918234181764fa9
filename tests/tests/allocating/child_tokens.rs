//! Sources that are cancelled with their parent, and awaiting a token.

use std::pin::pin;
use std::task::Waker;

use millpond::{CancelSource, IoContext, TaskError};
use millpond_core::StaticCancelSource;
use millpond_tests::{Ledger, Log, Stage, block_on, poll_with, watchdog, workers};

#[test]
fn cancellation_goes_down_and_never_up_or_across() {
    let parent = CancelSource::new();
    let (child, sibling) = (parent.child(), parent.child());
    let grandchild = child.child();
    let states = || [&parent, &child, &sibling, &grandchild].map(CancelSource::is_cancelled);
    child.cancel();
    assert_eq!(states(), [false, true, false, true]);
    parent.cancel();
    assert_eq!(states(), [true; 4]);
    assert!(parent.child().token().is_cancelled());
}

#[test]
fn a_child_lives_as_long_as_any_of_its_tokens() {
    let parent = CancelSource::new();
    let token = parent.child().child().token();
    assert!(!token.is_cancelled());
    parent.cancel();
    assert!(token.is_cancelled());
}

#[test]
fn children_and_abandoned_waits_leave_nothing_behind() {
    let ledger: &Ledger = Box::leak(Box::default());
    let parent = CancelSource::new();
    let token = parent.token();
    ledger.enrol();
    drop(Vec::from_iter((0..10_000).map(|_| parent.child().token())));
    for _ in 0..10_000 {
        assert!(poll_with(&mut pin!(token.cancelled()), Waker::noop()).is_pending());
    }
    assert!(ledger.live_bytes() <= 1024, "{ledger:?}");
}

#[test]
fn a_long_line_of_children_is_cancelled_and_dropped_on_a_small_stack() {
    for cancels in [true, false] {
        let root = CancelSource::new();
        let last = (0..100_000).fold(root.clone(), |source, _| source.child());
        if cancels {
            root.cancel();
        }
        assert_eq!(last.is_cancelled(), cancels);
    }
}

#[test]
fn a_child_that_is_born_during_the_cancel_is_cancelled() {
    let _watchdog = watchdog();
    for _ in 0..200 {
        let parent = CancelSource::new();
        let children = std::thread::scope(|scope| {
            scope.spawn(|| parent.cancel());
            [(); 50].map(|()| parent.child())
        });
        assert!(children.iter().all(CancelSource::is_cancelled));
    }
}

#[test]
fn a_parent_releases_whoever_joins_its_childs_task() {
    Stage::explore(
        20,
        || workers(1),
        |stage| {
            let parent = CancelSource::new();
            stage.occupy(100);
            let task = stage.submit_with(parent.child().token(), || ());
            stage.spawn(move |stage| (stage.sleep_until(5), parent.cancel()));
            assert_eq!((task.join(), stage.time()), (Err(TaskError::Cancelled), 5));
        },
    );
}

#[test]
fn an_await_ends_when_an_ancestor_is_cancelled() {
    Stage::explore(
        20,
        || workers(1),
        |stage| {
            let parent = CancelSource::new();
            let token = parent.child().token();
            stage.spawn(move |stage| (stage.sleep_until(5), parent.cancel()));
            (0..2).for_each(|_| block_on(&stage.mock, token.cancelled()));
            assert_eq!(stage.time(), 5);
        },
    );
}

#[test]
fn only_the_latest_waker_is_woken() {
    let (source, log) = (CancelSource::new(), Log::new());
    let token = source.token();
    let mut wait = pin!(token.cancelled());
    for name in [1, 2] {
        assert!(poll_with(&mut wait, &log.waker(move || name)).is_pending());
    }
    source.cancel();
    assert_eq!(log.take(), [2]);
}

#[test]
fn a_token_can_be_awaited_on_any_executor() {
    let _watchdog = watchdog();
    let wait = || {
        let source = CancelSource::new();
        let token = source.token();
        let cancel = async move { drop(std::thread::spawn(move || source.cancel())) };
        async move { futures::join!(token.cancelled(), cancel).0 }
    };
    let tokio = tokio::runtime::Runtime::new().unwrap();
    tokio.block_on(tokio.spawn(wait())).unwrap();
    smol::block_on(wait());
    futures::executor::block_on(wait());
    IoContext::new().block_on(wait());
}

#[test]
fn a_static_token_is_seen_at_the_next_poll() {
    static SOURCE: StaticCancelSource = StaticCancelSource::new();
    let token = SOURCE.token();
    let mut wait = pin!(token.cancelled());
    assert!(poll_with(&mut wait, Waker::noop()).is_pending());
    SOURCE.cancel();
    assert!(poll_with(&mut wait, Waker::noop()).is_ready());
}
