//! Results that borrow.

use std::mem;
use std::panic::resume_unwind;
use std::sync::mpsc;

use millpond::mock::MockPlatform;
use millpond::{Scope, ScopedHandle, TaskError};
use millpond_tests::{DropCounter, DropToken, Log, Stage, workers};

fn on(count: usize, scenario: impl Fn(&Stage) + Send + Sync + 'static) {
    Stage::explore(30, move || workers(count), scenario);
}

fn fail() {
    resume_unwind(Box::new("no"))
}

fn failure() -> TaskError {
    TaskError::Panicked("no".into())
}

#[test]
fn a_handle_gives_a_borrowed_result_as_soon_as_its_own_task_ends() {
    on(2, |stage| {
        let text = String::from("mill pond");
        let joined = stage.scope(|scope| {
            scope.spawn(stage.lasting(50));
            let word = scope.submit(|| {
                stage.lasting(10)();
                &text[..4]
            });
            let early = word.is_finished();
            (early, word.join(), stage.time())
        });
        assert_eq!(joined, Ok((false, Ok("mill"), 10)));
    });
}

#[test]
fn joining_helps_on_one_thread_in_any_order_and_from_a_sibling() {
    on(1, |stage| {
        let sum = stage.scope(|scope| {
            let outer = scope.submit(|| {
                let [one, two] = [1, 2].map(|n| scope.submit(move || n));
                let later = scope.submit(|| one.join().unwrap());
                later.join().unwrap() + two.join().unwrap()
            });
            outer.join()
        });
        assert_eq!(sum, Ok(Ok(3)));
    });
}

#[test]
fn a_failure_goes_to_its_handle_if_that_is_read_and_else_to_the_scope() {
    on(2, |stage| {
        let read = stage.scope(|scope| scope.submit(fail).join());
        assert_eq!(read, Ok(Err(failure())));
        assert_eq!(
            stage.scope(|scope| drop(scope.submit(fail))),
            Err(failure())
        );
        let forgotten = stage.scope(|scope| mem::forget(scope.submit(fail)));
        assert_eq!(forgotten, Err(failure()));
    });
}

#[test]
fn a_cleared_task_resolves_its_handle() {
    on(1, |stage| {
        stage.occupy(10);
        let joined = stage.scope(|scope| {
            let handle = scope.submit(|| ());
            stage.clear();
            (handle.is_finished(), handle.join(), stage.time())
        });
        assert_eq!(joined, Ok((true, Err(TaskError::Cancelled), 1)));
    });
}

#[test]
fn an_unread_result_is_dropped_before_the_scope_returns() {
    on(2, |stage| {
        let drops = DropCounter::new();
        let unread = stage.scope(|scope| {
            drop(scope.submit(|| drops.token()));
            let _late = scope.submit(|| (stage.lasting(10)(), drops.token()));
            let _early = scope.submit(|| drops.token());
            stage.sleep_until(5);
        });
        assert_eq!((unread, drops.count()), (Ok(()), 3));
    });
}

#[test]
fn a_join_that_races_with_the_scopes_end_gets_the_result_or_is_cancelled() {
    /// Hands its handle to a new task when the scope discards it.
    struct JoinsLate<'scope, 'env> {
        scope: &'scope Scope<'scope, 'env, MockPlatform>,
        handle: mpsc::Receiver<ScopedHandle<'scope, DropToken, MockPlatform>>,
        joined: Log<Result<(), TaskError>>,
    }

    impl Drop for JoinsLate<'_, '_> {
        fn drop(&mut self) {
            let (handle, joined) = (self.handle.try_recv().unwrap(), self.joined.clone());
            self.scope
                .spawn(move || joined.push(handle.join().map(drop)));
        }
    }

    let joined = Log::new();
    let log = joined.clone();
    on(2, move |stage| {
        let drops = DropCounter::new();
        let ended = stage.scope(|scope| {
            let ((sender, handle), joined) = (mpsc::channel(), log.clone());
            mem::forget(scope.submit(move || JoinsLate {
                scope,
                handle,
                joined,
            }));
            sender.send(scope.submit(|| drops.token())).unwrap();
        });
        assert_eq!((ended, drops.count()), (Ok(()), 1));
    });
    let outcomes = joined.take();
    assert!(outcomes.contains(&Ok(())) && outcomes.contains(&Err(TaskError::Cancelled)));
}
