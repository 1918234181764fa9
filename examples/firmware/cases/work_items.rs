//! Work items, driven by interrupts.

use core::cell::Cell;
use core::pin::pin;

use critical_section::Mutex;
use millpond_core::Priority::Normal;
use millpond_core::{Config, Instant};
use portable_atomic::{AtomicU32, Ordering::SeqCst};

use super::fixture::*;

static EDGES: AtomicU32 = AtomicU32::new(0);

pub fn interrupts_debounce_an_item() {
    static LAST_EDGE: Mutex<Cell<Instant>> = Mutex::new(Cell::new(Instant::ZERO));
    fn on_edge() {
        let now = pool().now();
        critical_section::with(|section| LAST_EDGE.borrow(section).set(now));
        item().reschedule(millis(200)).unwrap();
        if EDGES.fetch_add(1, SeqCst) < 4 {
            board::set_alarm(2_000_000, on_edge);
        }
    }
    with_pool(Config::new(), 2, 1, |pool| {
        EDGES.store(0, SeqCst);
        let item = new_item(Normal, || log(EDGES.load(SeqCst) as u8));
        on_edge();
        block_on(pin!(item.finished()));
        let last_edge = critical_section::with(|section| LAST_EDGE.borrow(section).get());
        assert!(pool.now() - last_edge >= millis(200));
        assert_eq!((drain(), item.is_idle()), ([5].into(), true));
    });
}

pub fn an_interrupt_during_a_run_brings_one_more() {
    fn interrupted() {
        log(EDGES.load(SeqCst) as u8);
        if EDGES.load(SeqCst) == 0 {
            board::set_alarm(1_000, || {
                assert_eq!([(); 2].map(|()| item().submit()), [Ok(true), Ok(false)]);
                EDGES.store(1, SeqCst);
            });
            while EDGES.load(SeqCst) == 0 {}
            log(2);
        }
    }
    with_pool(Config::new(), 2, 1, |_| {
        EDGES.store(0, SeqCst);
        let item = new_item(Normal, interrupted);
        item.submit().unwrap();
        wait_for(|| item.is_idle());
        assert_eq!(take_log(), [0, 2, 1]);
    });
}
