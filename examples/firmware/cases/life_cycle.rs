//! Stopping.

use millpond_core::{Config, RejectReason};

use super::fixture::*;

fn stop_with_three_queued(pool: &'static Pool) {
    occupy(0);
    for mark in 0..3 {
        pool.post(logs(mark)).unwrap();
    }
    assert_eq!(pool.pending(), 3);
    pool.stop();
    let refused = pool.post(logs(3)).unwrap_err();
    assert_eq!(refused.reason(), RejectReason::Stopped);
    open_gate();
    shutdown(pool);
}

pub fn a_stop_drains_accepted_work() {
    with_pool(Config::new(), 1, 3, |pool| {
        stop_with_three_queued(pool);
        assert_eq!(take_log(), [0, 1, 2]);
    });
}

pub fn a_stop_without_draining_cancels_it() {
    with_pool(Config::new().drain_on_shutdown(false), 1, 3, |pool| {
        stop_with_three_queued(pool);
        assert_eq!(take_log(), []);
        assert_eq!(pool.metrics().cancelled, 3);
    });
}
