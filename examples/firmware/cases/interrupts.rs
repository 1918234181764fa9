//! An interrupt and two other submitters, all at once.

use millpond_core::Config;
use millpond_core::Priority::{self, High, Low, Normal};
use portable_atomic::{AtomicU32, Ordering::SeqCst};
use semihosting::print;

use super::fixture::*;
use crate::port;

/// Spreads consecutive numbers over all 32 bits.
fn scramble(number: u32) -> u32 {
    let mixed = number.wrapping_mul(0x9e37_79b9);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// Accounts for the tasks of one submitter.
pub struct Ledger {
    offered: AtomicU32,
    handed_back: AtomicU32,
    called: AtomicU32,
    /// A task's own number is added when it is offered, and taken away when it is called.
    balance: AtomicU32,
}

impl Ledger {
    pub const fn new() -> Self {
        Self {
            offered: AtomicU32::new(0),
            handed_back: AtomicU32::new(0),
            called: AtomicU32::new(0),
            balance: AtomicU32::new(0),
        }
    }

    /// Offers the pool a task, and calls it here if it comes back.
    pub fn offer(&'static self) {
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
    /// The ledger is then as new.
    pub fn audit(&self) -> (u64, u64) {
        let (offered, handed_back) = (
            self.offered.swap(0, SeqCst),
            self.handed_back.swap(0, SeqCst),
        );
        assert_eq!(self.called.swap(0, SeqCst), offered);
        assert_eq!(self.balance.load(SeqCst), 0);
        ((offered - handed_back).into(), handed_back.into())
    }
}

pub fn every_task_is_run_or_handed_back() {
    /// More than the pool has slots for, while its workers are held.
    const OPENING_BURST: u32 = 32;
    static FROM_INTERRUPTS: Ledger = Ledger::new();
    static FROM_LOW: Ledger = Ledger::new();
    static FROM_HIGH: Ledger = Ledger::new();

    fn storm_goes_on() -> bool {
        FROM_INTERRUPTS.offered.load(SeqCst) < port::STORM_INTERRUPTS
    }

    fn on_timer() {
        FROM_INTERRUPTS.offer();
        if FROM_INTERRUPTS.offered.load(SeqCst) == OPENING_BURST {
            open_gate();
        }
        if storm_goes_on() {
            // Spells that overload the pool alternate with spells that let it sleep.
            let count = FROM_INTERRUPTS.offered.load(SeqCst);
            let longest_gap = if count % 256 < 48 { 8_000 } else { 256_000 };
            board::set_alarm(100 + scramble(count) % longest_gap, on_timer);
        }
    }

    with_pool(Config::new(), 2, CAPACITY, |pool| {
        (0..2).for_each(occupy);
        let holding = pool.metrics().submitted;
        board::set_alarm(1_000, on_timer);
        let steadily = || {
            while storm_goes_on() {
                FROM_LOW.offer();
            }
        };
        let in_bursts = || {
            while storm_goes_on() {
                (0..4).for_each(|_| FROM_HIGH.offer());
                sleep(1);
            }
        };
        port::run_beside(steadily, in_bursts);
        wait_idle(pool);

        let audits = [&FROM_INTERRUPTS, &FROM_LOW, &FROM_HIGH].map(Ledger::audit);
        let [(run, handed_back), (from_low, _), (from_high, _)] = audits;
        let from_threads = from_low + from_high;
        print!("{run} run, {handed_back} handed back, {from_threads} run for others ... ");
        assert!(run > 0 && handed_back > 0 && from_threads > 0);
        let metrics = pool.metrics();
        assert_eq!(metrics.completed, holding + run + from_threads);
        assert_eq!(metrics.rejected, audits.iter().map(|audit| audit.1).sum());
    });
}
