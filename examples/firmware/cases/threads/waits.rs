//! The calls that block.

use millpond_core::Config;
use millpond_core::RejectionPolicy::Block;

use crate::cases::fixture::*;
use crate::cases::rejection::{fill, refuse_an_interrupt, with_policy};

pub fn block_waits_for_room_except_in_an_interrupt() {
    with_policy(Block, |pool| {
        fill();
        let wait = millis(5);
        let before = pool.now();
        board::set_alarm(2 * wait.subsec_nanos(), open_gate);
        pool.post(logs(1)).unwrap();
        assert!(pool.now() - before > wait);
        assert_eq!(drain(), [0, 1]);
    });
    with_policy(Block, refuse_an_interrupt);
}

pub fn a_shutdown_timeout_says_what_is_left() {
    with_pool(Config::new(), 1, 1, |pool| {
        occupy(0);
        pool.post(logs(0)).unwrap();
        let left = pool.shutdown_timeout(millis(3)).unwrap_err();
        assert_eq!((left.pending, left.active), (1, 1));
        assert_eq!(drain(), [0]);
    });
}
