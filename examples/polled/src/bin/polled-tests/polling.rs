//! What differs from a pool with threads.

use millpond_core::RejectionPolicy::Block;
use millpond_core::{Config, Priority, RejectReason};
use portable_atomic::{AtomicBool, Ordering::SeqCst};

use crate::cases::fixture::*;
use crate::cases::rejection::{fill, with_policy};

pub fn block_refuses_instead() {
    with_policy(Block, |pool| {
        fill();
        assert_eq!(
            pool.post(logs(1)).unwrap_err().reason(),
            RejectReason::QueueFull
        );
        assert_eq!(drain(), [0]);
    });
}

pub fn a_poll_from_an_interrupt_never_overlaps_a_task() {
    static HAS_POLLED: AtomicBool = AtomicBool::new(false);
    fn interrupted() {
        board::set_alarm(1_000, || {
            pool().try_post(Priority::Highest, logs(1)).unwrap();
            assert_eq!(pool().poll(), None);
            HAS_POLLED.store(true, SeqCst);
        });
        while !HAS_POLLED.swap(false, SeqCst) {
            core::hint::spin_loop();
        }
        log(0);
    }
    with_pool(Config::new(), 1, 2, |pool| {
        pool.post(interrupted).unwrap();
        assert_eq!(drain(), [0, 1]);
    });
}
