//! A fresh pool for each case, and ways to hold its workers and record what they did.

use core::cell::RefCell;
use core::mem::MaybeUninit;
use core::pin::Pin;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use core::time::Duration;

use critical_section::Mutex;
use millpond_core::{Config, Priority, WorkItem};
use portable_atomic::{AtomicBool, Ordering::SeqCst};

pub use crate::driver::*;
pub use crate::port::sleep;
use crate::port::{PLATFORM, Platform};

pub const CAPACITY: usize = 6;

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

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
    start(pool, workers, bound);
    case(pool);
    discard_pool();
}

#[allow(unsafe_code)]
#[inline(never)] // Keeps the temporary pool off the stack while the case runs.
pub fn new_pool(platform: Platform, config: Config) -> &'static Pool {
    assert!(!POOL_IN_USE.swap(true, SeqCst), "cases do not nest");
    // SAFETY: the last pool has shut down, which joined its workers, and its case has ended.
    unsafe { (&raw mut POOL).write(MaybeUninit::new(Pool::new(platform, config))) };
    GATE_IS_OPEN.store(false, SeqCst);
    take_log();
    pool()
}

static mut ITEM: MaybeUninit<WorkItem<Pool>> = MaybeUninit::uninit();

/// Makes the one work item of the case that is running.
#[allow(unsafe_code)]
pub fn new_item(priority: Priority, run: fn()) -> &'static WorkItem<Pool> {
    // SAFETY: the last item's pool has shut down, which left the item idle, and its case has ended.
    unsafe { (&raw mut ITEM).write(MaybeUninit::new(WorkItem::new(pool(), priority, run))) };
    item()
}

#[allow(unsafe_code)]
pub fn item() -> &'static WorkItem<Pool> {
    // SAFETY: only a case that has called `new_item` asks, and none keeps the reference after it ends.
    unsafe { &*(&raw const ITEM).cast() }
}

/// Shuts the pool down, and checks that its counters add up.
#[inline(never)]
pub fn discard_pool() {
    open_gate();
    shutdown(pool());
    let m = pool().metrics();
    let not_run = m.cancelled + m.expired + m.evicted + m.discarded + m.rejected;
    assert_eq!(m.submitted, m.completed + not_run);
    assert_eq!((m.pending, m.active), (0, 0));
    POOL_IN_USE.store(false, SeqCst);
}

/// Sleeps until `done`. Fails after a minute of the board's time.
#[track_caller]
pub fn wait_for(done: impl Fn() -> bool) {
    for _ in 0..60_000 {
        if done() {
            return;
        }
        sleep(1);
    }
    panic!("waited in vain");
}

static IS_WOKEN: AtomicBool = AtomicBool::new(false);

/// Polls `future`, with a waker that [`was_woken`] reports on.
#[allow(unsafe_code)]
pub fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    static NOTES_WAKES: RawWakerVTable = RawWakerVTable::new(
        |data| RawWaker::new(data, &NOTES_WAKES),
        |_| IS_WOKEN.store(true, SeqCst),
        |_| IS_WOKEN.store(true, SeqCst),
        |_| {},
    );
    // SAFETY: the functions ignore the pointer, and may run on any thread.
    let waker = unsafe { Waker::new(core::ptr::null(), &NOTES_WAKES) };
    IS_WOKEN.store(false, SeqCst);
    future.poll(&mut Context::from_waker(&waker))
}

pub fn was_woken() -> bool {
    IS_WOKEN.load(SeqCst)
}

/// Polls again only when it is woken.
pub fn block_on<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    loop {
        match poll(future.as_mut()) {
            Poll::Ready(output) => return output,
            Poll::Pending => wait_for(was_woken),
        }
    }
}

static GATE_IS_OPEN: AtomicBool = AtomicBool::new(false);

pub fn open_gate() {
    GATE_IS_OPEN.store(true, SeqCst);
}

pub fn gate_is_open() -> bool {
    GATE_IS_OPEN.load(SeqCst)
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
    wait_idle(pool());
    take_log()
}
