//! Interrupts and threads of different priorities, submitting at once.

use core::cell::Cell;

use critical_section::Mutex;
use firmware::board;
use firmware::rtos::{self, Task};
use millpond_core::Priority::{self, High, Low, Normal};
use millpond_core::{Config, Platform, ResultSlot};
use millpond_freertos::{FreeRtos, Thread};
use portable_atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use semihosting::print;

use crate::fixture::*;

static LOW_THREAD: Task<1280> = Task::new();
static HIGH_THREAD: Task<1280> = Task::new();

/// Spreads consecutive numbers over all 32 bits.
fn scramble(number: u32) -> u32 {
    let mixed = number.wrapping_mul(0x9e37_79b9);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// Accounts for the tasks of one submitter.
struct Ledger {
    offered: AtomicU32,
    handed_back: AtomicU32,
    called: AtomicU32,
    /// A task's own number is added when it is offered, and taken away when it is called.
    balance: AtomicU32,
}

impl Ledger {
    const fn new() -> Self {
        Self {
            offered: AtomicU32::new(0),
            handed_back: AtomicU32::new(0),
            called: AtomicU32::new(0),
            balance: AtomicU32::new(0),
        }
    }

    /// Offers the pool a task, and calls it here if it comes back.
    fn offer(&'static self) {
        let number = scramble(self.offered.fetch_add(1, SeqCst) + 1);
        self.balance.add(number, SeqCst);
        let task = move || {
            self.balance.sub(number, SeqCst);
            self.called.add(1, SeqCst);
        };
        let priority: Priority = [Low, Normal, Normal, High][number as usize >> 30];
        if let Err(refused) = pool().try_post(priority, task) {
            self.handed_back.add(1, SeqCst);
            refused.into_inner()();
        }
    }

    /// Checks that each task was called once, and gives how many the pool ran and handed back.
    fn audit(&self) -> (u64, u64) {
        let (offered, handed_back) = (self.offered.load(SeqCst), self.handed_back.load(SeqCst));
        assert_eq!(self.called.load(SeqCst), offered);
        assert_eq!(self.balance.load(SeqCst), 0);
        ((offered - handed_back).into(), handed_back.into())
    }
}

pub fn every_task_from_an_interrupt_is_run_or_handed_back() {
    const INTERRUPTS: u32 = 20_000;
    static FROM_INTERRUPTS: Ledger = Ledger::new();
    static FROM_LOW: Ledger = Ledger::new();
    static FROM_HIGH: Ledger = Ledger::new();

    fn storm_goes_on() -> bool {
        FROM_INTERRUPTS.offered.load(SeqCst) < INTERRUPTS
    }

    fn on_timer() {
        FROM_INTERRUPTS.offer();
        if storm_goes_on() {
            // Spells that overload the pool alternate with spells that let it sleep.
            let count = FROM_INTERRUPTS.offered.load(SeqCst);
            let longest_gap = if count % 256 < 48 { 8_000 } else { 256_000 };
            board::set_alarm(100 + scramble(count) % longest_gap, on_timer);
        }
    }

    with_pool(Config::new(), 2, CAPACITY, |pool| {
        board::set_alarm(1_000, on_timer);
        let low = LOW_THREAD.start(LOW_PRIORITY, || {
            while storm_goes_on() {
                FROM_LOW.offer();
            }
        });
        let high = HIGH_THREAD.start(HIGH_PRIORITY, || {
            while storm_goes_on() {
                (0..4).for_each(|_| FROM_HIGH.offer());
                rtos::sleep(1);
            }
        });
        low.join();
        high.join();
        pool.wait_idle().unwrap();

        let audits = [&FROM_INTERRUPTS, &FROM_LOW, &FROM_HIGH].map(Ledger::audit);
        let [(run, handed_back), (from_low, _), (from_high, _)] = audits;
        let from_threads = from_low + from_high;
        print!("{run} run, {handed_back} handed back, {from_threads} run for threads ... ");
        assert!(run >= 10_000 && handed_back > 0 && from_low > 1_000 && from_high > 1_000);
        let metrics = pool.metrics();
        assert_eq!(metrics.completed, run + from_threads);
        assert_eq!(metrics.rejected, audits.iter().map(|audit| audit.1).sum());
    });
}

/// An interrupt wakes the urgent thread a little later in the other's submission each round, so it
/// lands on each instruction in turn.
pub fn an_urgent_thread_submits_while_another_is_preempted() {
    const ROUNDS: u32 = 2_000;
    const NANOS_PER_INSTRUCTION: u32 = 32;
    static FROM_LOW: Ledger = Ledger::new();
    static SLOT: ResultSlot<FreeRtos, u32> = ResultSlot::new();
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
                let handle = crate::fixture::pool().submit(&SLOT, move || round);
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
