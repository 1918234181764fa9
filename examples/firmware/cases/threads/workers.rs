//! Several workers, and telling them apart.

use core::cell::Cell;

use critical_section::Mutex;
use millpond_core::Priority::Highest;
use millpond_core::{Config, RejectReason};

use crate::cases::fixture::*;
use crate::port::{PLATFORM, Platform};

pub fn the_bound_is_exact_for_each_worker() {
    fn fills_at(bound: usize) {
        occupy(0);
        occupy(1);
        for _ in 0..2 * bound {
            pool().post(logs(0)).unwrap();
        }
        let refused = pool().post_with(Highest, logs(0)).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::QueueFull);
        assert_eq!(pool().pending(), 2 * bound);
        assert_eq!(drain().len(), 2 * bound);
    }
    with_pool(Config::new(), 2, 1, |_| fills_at(1));
    with_pool(Config::new(), 2, CAPACITY, |_| fills_at(CAPACITY));
}

pub fn a_pinned_task_runs_on_its_worker_or_not_at_all() {
    fn log_worker() {
        log(pool().current_worker().unwrap().index() as u8);
    }
    with_pool(Config::new(), 2, 2, |pool| {
        occupy(1);
        pool.post_with(pinned_to(1), log_worker).unwrap();
        pool.post_with(pinned_to(1), log_worker).unwrap();
        let refused = pool.post_with(pinned_to(1), log_worker).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::QueueFull);

        // The free worker takes an unpinned task, and leaves the pinned ones.
        pool.post(log_worker).unwrap();
        wait_for(|| pool.metrics().completed == 1);
        assert_eq!(pool.pending(), 2);
        assert_eq!(drain(), [0, 1, 1]);
    });
}

pub fn a_reused_stack_is_a_new_thread() {
    static FIRST: Mutex<Cell<Option<<Platform as millpond_core::Platform>::Thread>>> =
        Mutex::new(Cell::new(None));
    for _ in 0..2 {
        with_pool(Config::new(), 1, 1, |pool| {
            let compare = || {
                let me = Some(millpond_core::Platform::current(&PLATFORM));
                let last = critical_section::with(|section| FIRST.borrow(section).replace(me));
                log(u8::from(last == me));
            };
            pool.post(compare).unwrap();
            assert_eq!(drain(), [0]);
        });
    }
}
