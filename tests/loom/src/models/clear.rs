//! Whoever waits for a cleared task does not also wait for the `Drop` of another's closure.

use millpond::TaskError;

use super::start_held;
use crate::platform::Signal;
use crate::pool::{Handle, Model, Pool};

struct WaitsInDrop(Signal);

impl Drop for WaitsInDrop {
    fn drop(&mut self) {
        self.0.wait();
    }
}

/// The task is queued between two closures whose `Drop` blocks until `wait` has returned.
fn race_a_clear(wait: fn(Handle<()>) -> Result<(), TaskError>) {
    let prepare = |pool: &Pool| {
        let post_blocker = || {
            let unblock = Signal::default();
            let blocker = WaitsInDrop(unblock.clone());
            pool.post(move || drop(blocker));
            unblock
        };
        let release = start_held(pool);
        let (before, handle, after) = (post_blocker(), pool.submit(|| ()), post_blocker());
        (handle, [before, after, release])
    };
    Model::new(1, 4).check_after(prepare, move |pool, (handle, signals)| {
        let clearer = pool.beside(Pool::clear);
        assert_eq!(wait(handle), Err(TaskError::Cancelled));
        loom::skip_branch();
        let [before, after, release] = signals;
        before.set();
        after.set();
        assert_eq!(clearer.join().unwrap(), 3);
        release.set();
    });
}

#[test]
fn a_joiner_does_not_wait_for_another_cleared_closure() {
    race_a_clear(Handle::join);
}

#[test]
fn an_awaiter_does_not_wait_for_another_cleared_closure() {
    race_a_clear(Handle::block_on);
}
