//! Threads of different priorities, submitting at once.

use core::cell::Cell;

use critical_section::Mutex;
use millpond_core::{Config, Platform};
use millpond_freertos::{FreeRtos, Thread};
use portable_atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use semihosting::print;

use crate::cases::fixture::*;
use crate::cases::interrupts::Ledger;
use crate::port::{HIGH_PRIORITY, HIGH_THREAD, LOW_PRIORITY, LOW_THREAD, PLATFORM};

/// An interrupt wakes the urgent thread a little later in the other's submission each round, so it
/// lands on each instruction in turn.
pub fn an_urgent_thread_submits_while_another_is_preempted() {
    const ROUNDS: u32 = 2_000;
    const NANOS_PER_INSTRUCTION: u32 = 32;
    static FROM_LOW: Ledger = Ledger::new();
    static SLOT: ResultSlot<u32> = ResultSlot::new();
    static URGENT: Mutex<Cell<Option<Thread>>> = Mutex::new(Cell::new(None));
    static LOW_IS_SUBMITTING: AtomicBool = AtomicBool::new(false);
    static PREEMPTED: AtomicU32 = AtomicU32::new(0);
    static ROUNDS_BEGUN: AtomicU32 = AtomicU32::new(0);
    static ROUNDS_DONE: AtomicU32 = AtomicU32::new(0);

    fn wake_urgent_thread() {
        ROUNDS_BEGUN.add(1, SeqCst);
        let urgent = critical_section::with(|section| URGENT.borrow(section).get());
        FreeRtos::unpark(&urgent.unwrap());
    }

    with_pool(Config::new(), 2, CAPACITY, |pool| {
        let high = HIGH_THREAD.start(HIGH_PRIORITY, || {
            let me = PLATFORM.current();
            critical_section::with(|section| URGENT.borrow(section).set(Some(me)));
            for round in 0..ROUNDS {
                while ROUNDS_BEGUN.load(SeqCst) == round {
                    PLATFORM.park(&me, None);
                }
                PREEMPTED.add(LOW_IS_SUBMITTING.load(SeqCst).into(), SeqCst);
                let handle = crate::cases::fixture::pool().submit(&SLOT, move || round);
                assert_eq!(handle.unwrap().join(), Ok(round));
                ROUNDS_DONE.add(1, SeqCst);
            }
        });
        let low = LOW_THREAD.start(LOW_PRIORITY, || {
            for round in 1..=ROUNDS {
                board::set_alarm(round * NANOS_PER_INSTRUCTION, wake_urgent_thread);
                LOW_IS_SUBMITTING.store(true, SeqCst);
                FROM_LOW.offer();
                LOW_IS_SUBMITTING.store(false, SeqCst);
                // The least urgent thread can spin without holding anyone up.
                while ROUNDS_DONE.load(SeqCst) < round {}
            }
        });
        wait_for(|| ROUNDS_DONE.load(SeqCst) == ROUNDS);
        high.join();
        low.join();
        pool.wait_idle().unwrap();

        let preempted = PREEMPTED.load(SeqCst);
        print!("preempted {preempted} times ... ");
        assert!(preempted >= 200);
        assert_eq!(FROM_LOW.audit(), (ROUNDS.into(), 0));
    });
}
