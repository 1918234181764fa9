//! Stopping and shutting down.

use core::time::Duration;

use millpond_core::{Config, RejectReason};

use crate::fixture::*;

pub fn shutdown_drains_accepted_work() {
    with_pool(Config::new(), 1, 3, |pool| {
        for mark in 0..3 {
            pool.post(logs(mark)).unwrap();
        }
        assert_eq!(pool.pending(), 3);
        pool.shutdown();
        assert_eq!(take_log(), [0, 1, 2]);
        let refused = pool.post(logs(3)).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::Stopped);
    });
}

pub fn shutdown_without_draining_cancels_it() {
    with_pool(Config::new().drain_on_shutdown(false), 1, 3, |pool| {
        for mark in 0..3 {
            pool.post(logs(mark)).unwrap();
        }
        pool.shutdown();
        assert_eq!(take_log(), []);
        assert_eq!(pool.metrics().cancelled, 3);
    });
}

pub fn a_shutdown_timeout_says_what_is_left() {
    with_pool(Config::new(), 1, 1, |pool| {
        occupy(0);
        pool.post(logs(0)).unwrap();
        let left = pool.shutdown_timeout(Duration::from_millis(3)).unwrap_err();
        assert_eq!((left.pending, left.active), (1, 1));
        assert_eq!(drain(), [0]);
    });
}
