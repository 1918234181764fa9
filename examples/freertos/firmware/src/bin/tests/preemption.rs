//! Threads of different priorities, submitting at once.

use core::cell::Cell;

use critical_section::Mutex;
use firmware::rtos;
use millpond_core::Priority::{self, Highest, Lowest};
use millpond_core::{Config, Platform};
use millpond_freertos::{FreeRtos, Thread};
use portable_atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use semihosting::print;

use crate::cases::fixture::*;
use crate::cases::interrupts::Ledger;
use crate::port::{
    HIGH_PRIORITY, HIGH_THREAD, LOW_PRIORITY, LOW_THREAD, PLATFORM, STACKS, WORKER_PRIORITY,
};

const NANOS_PER_INSTRUCTION: u32 = 32;

/// The thread that an interrupt wakes.
static URGENT: Mutex<Cell<Option<Thread>>> = Mutex::new(Cell::new(None));
/// When this round's interrupt is due, on the stopwatch.
static DUE: AtomicU32 = AtomicU32::new(0);
static ROUNDS_BEGUN: AtomicU32 = AtomicU32::new(0);
static ROUNDS_DONE: AtomicU32 = AtomicU32::new(0);

fn wake_urgent_thread() {
    ROUNDS_BEGUN.add(1, SeqCst);
    let urgent = critical_section::with(|section| URGENT.borrow(section).get());
    FreeRtos::unpark(&urgent.unwrap());
}

/// The urgent thread's life: it calls `step` each time that it is woken.
fn when_woken(rounds: u32, step: fn(u32)) {
    let me = PLATFORM.current();
    critical_section::with(|section| URGENT.borrow(section).set(Some(me)));
    for round in 0..rounds {
        while ROUNDS_BEGUN.load(SeqCst) == round {
            PLATFORM.park(&me, None);
        }
        step(round);
        ROUNDS_DONE.add(1, SeqCst);
    }
}

/// The least urgent thread's life. The `interrupt` comes a little later in `step` each round, so it lands
/// on each instruction in turn.
fn while_interrupted(rounds: u32, interrupt: fn(), step: fn()) {
    for round in 1..=rounds {
        let delay = round * NANOS_PER_INSTRUCTION;
        critical_section::with(|_| {
            board::set_alarm(delay, interrupt);
            DUE.store(board::stopwatch().wrapping_add(delay), SeqCst);
        });
        step();
        // The least urgent thread can spin without holding anyone up.
        while ROUNDS_DONE.load(SeqCst) < round {}
    }
}

fn run_rounds(urgent_priority: u32, urgent: fn(), low: fn()) {
    ROUNDS_BEGUN.store(0, SeqCst);
    ROUNDS_DONE.store(0, SeqCst);
    let urgent = HIGH_THREAD.start(urgent_priority, urgent);
    LOW_THREAD.start(LOW_PRIORITY, low).join();
    urgent.join();
    pool().wait_idle().unwrap();
}

pub fn an_urgent_thread_submits_while_another_is_preempted() {
    const ROUNDS: u32 = 2_000;
    static FROM_LOW: Ledger = Ledger::new();
    static SLOT: ResultSlot<u32> = ResultSlot::new();
    static LOW_IS_SUBMITTING: AtomicBool = AtomicBool::new(false);
    static PREEMPTED: AtomicU32 = AtomicU32::new(0);

    fn join_a_task(round: u32) {
        PREEMPTED.add(LOW_IS_SUBMITTING.load(SeqCst).into(), SeqCst);
        let handle = pool().submit(&SLOT, move || round);
        assert_eq!(handle.unwrap().join(), Ok(round));
    }

    fn offer_a_task() {
        LOW_IS_SUBMITTING.store(true, SeqCst);
        FROM_LOW.offer();
        LOW_IS_SUBMITTING.store(false, SeqCst);
    }

    with_pool(Config::new(), 2, CAPACITY, |_| {
        run_rounds(
            HIGH_PRIORITY,
            || when_woken(ROUNDS, join_a_task),
            || while_interrupted(ROUNDS, wake_urgent_thread, offer_a_task),
        );
        let preempted = PREEMPTED.load(SeqCst);
        print!("preempted {preempted} times ... ");
        assert!(preempted >= 200);
        assert_eq!(FROM_LOW.audit(), (ROUNDS.into(), 0));
    });
}

/// A logger posts, and is preempted by a sensor's interrupt. That also wakes an unrelated job, which is
/// more urgent than the logger and less than the workers. The sensor's work must be done before the job starts.
pub fn an_interrupts_task_never_waits_for_a_preempted_thread() {
    const ROUNDS: u32 = 1_200;
    /// Which of the ways to ask for work is being tried.
    static WAY: AtomicU32 = AtomicU32::new(0);
    static SAMPLES_SEEN: AtomicU32 = AtomicU32::new(0);
    static WORST_LATENCY: AtomicU32 = AtomicU32::new(0);

    fn ask(priority: Priority, task: fn()) {
        match WAY.load(SeqCst) {
            0 => pool().try_post(priority, task).unwrap(),
            1 => pool()
                .try_post(pinned_to(0).priority(priority), task)
                .unwrap(),
            _ => _ = item().submit().unwrap(),
        }
    }

    fn process_samples() {
        let begun = ROUNDS_BEGUN.load(SeqCst);
        if SAMPLES_SEEN.swap(begun, SeqCst) != begun && WAY.load(SeqCst) == 0 {
            let latency = board::stopwatch().wrapping_sub(DUE.load(SeqCst));
            WORST_LATENCY.fetch_max(latency, SeqCst);
        }
    }

    fn on_sample() {
        ask(Highest, process_samples);
        wake_urgent_thread();
    }

    fn log_a_line() {
        ask(Lowest, || {});
    }

    fn unrelated_job(round: u32) {
        assert_eq!(SAMPLES_SEEN.load(SeqCst), round + 1, "the sensor waited");
    }

    let pool = new_pool(rtos::platform(&STACKS, HIGH_PRIORITY), Config::new());
    pool.start().unwrap();
    new_item(Highest, process_samples);
    for way in 0..3 {
        WAY.store(way, SeqCst);
        run_rounds(
            WORKER_PRIORITY,
            || when_woken(ROUNDS, unrelated_job),
            || while_interrupted(ROUNDS, on_sample, log_a_line),
        );
    }
    discard_pool();
    if board::HAS_STOPWATCH {
        let micros = WORST_LATENCY.load(SeqCst).div_ceil(1_000);
        print!("at worst {micros} us ... ");
        assert!(micros <= 100);
    }
}
