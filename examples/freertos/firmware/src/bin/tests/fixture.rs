//! A fresh pool for each case, and ways to hold its workers and record what they did.

use core::cell::RefCell;
use core::mem::MaybeUninit;

use critical_section::Mutex;
use firmware::rtos;
use millpond_core::{Config, Scheduler, TaskOptions, WorkerId};
use millpond_freertos::{FreeRtos, Stacks};
use portable_atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

pub const LOW_PRIORITY: u32 = 1;
pub const WORKER_PRIORITY: u32 = 2;
/// Above the workers, so nothing that a case posts runs until the case waits.
pub const MAIN_PRIORITY: u32 = 3;
pub const HIGH_PRIORITY: u32 = 4;

pub const CAPACITY: usize = 6;
pub type Pool = Scheduler<FreeRtos, 2, CAPACITY, 16, 2>;

pub static STACKS: Stacks<2, 1792> = Stacks::new();
pub const PLATFORM: FreeRtos = rtos::platform(&STACKS, WORKER_PRIORITY);

/// One place for every case's pool in turn: the micro:bit has no RAM for one each.
static mut POOL: MaybeUninit<Pool> = MaybeUninit::uninit();
static POOL_IN_USE: AtomicBool = AtomicBool::new(false);

/// The pool of the case that is running, for its tasks, threads and interrupt handlers.
#[allow(unsafe_code)]
pub fn pool() -> &'static Pool {
    assert!(POOL_IN_USE.load(SeqCst), "no case has a pool");
    // SAFETY: `new_pool` has written it, and no case keeps the reference after it ends.
    unsafe { &*(&raw const POOL).cast() }
}

/// Runs `case` on a pool of its own.
pub fn with_pool(config: Config, workers: usize, bound: usize, case: fn(&'static Pool)) {
    let pool = new_pool(PLATFORM, config);
    pool.start_with(workers, bound).unwrap();
    case(pool);
    discard_pool();
}

#[allow(unsafe_code)]
#[inline(never)] // Keeps the temporary pool off the stack while the case runs.
pub fn new_pool(platform: FreeRtos, config: Config) -> &'static Pool {
    assert!(!POOL_IN_USE.swap(true, SeqCst), "cases do not nest");
    // SAFETY: the last pool has shut down, which joined its workers, and its case has ended.
    unsafe { (&raw mut POOL).write(MaybeUninit::new(Pool::new(platform, config))) };
    GATE_IS_OPEN.store(false, SeqCst);
    take_log();
    pool()
}

/// Shuts the pool down, and checks that its counters add up.
#[inline(never)]
pub fn discard_pool() {
    open_gate();
    pool().shutdown();
    let m = pool().metrics();
    let not_run = m.cancelled + m.expired + m.evicted + m.discarded + m.rejected;
    assert_eq!(m.submitted, m.completed + not_run);
    assert_eq!((m.pending, m.active), (0, 0));
    POOL_IN_USE.store(false, SeqCst);
}

/// Sleeps until `done`. Fails after ten seconds of emulated time.
#[track_caller]
pub fn wait_for(done: impl Fn() -> bool) {
    for _ in 0..10_000 {
        if done() {
            return;
        }
        rtos::sleep(1);
    }
    panic!("waited in vain");
}

static GATE_IS_OPEN: AtomicBool = AtomicBool::new(false);
static AT_GATE: AtomicU32 = AtomicU32::new(0);

pub fn open_gate() {
    GATE_IS_OPEN.store(true, SeqCst);
}

/// Keeps the worker at `index` in a task until the gate opens.
pub fn occupy(index: usize) {
    let before = AT_GATE.load(SeqCst);
    let hold = || {
        AT_GATE.add(1, SeqCst);
        wait_for(|| GATE_IS_OPEN.load(SeqCst));
    };
    pool().post_with(pinned_to(index), hold).unwrap();
    wait_for(|| AT_GATE.load(SeqCst) > before);
}

pub fn pinned_to(index: usize) -> TaskOptions {
    TaskOptions::new().affinity(WorkerId::from_index(index))
}

type Log = heapless::Vec<u8, 16>;
static LOG: Mutex<RefCell<Log>> = Mutex::new(RefCell::new(Log::new()));

pub fn log(mark: u8) {
    critical_section::with(|section| LOG.borrow_ref_mut(section).push(mark)).unwrap();
}

/// A task that logs `mark`.
pub fn logs(mark: u8) -> impl FnOnce() + Send {
    move || log(mark)
}

pub fn take_log() -> Log {
    critical_section::with(|section| LOG.take(section))
}

/// Opens the gate, lets every task finish, and gives what they logged.
pub fn drain() -> Log {
    open_gate();
    pool().wait_idle().unwrap();
    take_log()
}
