//! An image that uses as much of a polled scheduler as its cargo features say. With none, it has only an
//! interrupt and a main loop. The differences in size are what the features cost.
#![no_std]
#![no_main]

use core::pin::pin;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::{Context, Waker};
use core::time::Duration;

use millpond_core::Priority::{High, Normal};
use millpond_core::polled::{ResultSlot, Scheduler};
use millpond_core::{Config, Priority, RejectionPolicy, TaskOptions, WorkItem};
use millpond_cortex_m::{Irq, PendSv, Port, SysTick};
use semihosting::process::exit;

const HAS_SCHEDULER: bool = cfg!(feature = "scheduler");
const HAS_CLOCK: bool = cfg!(any(
    feature = "deadline",
    feature = "timers",
    feature = "work-items"
));
const MILLISECOND: Duration = Duration::from_millis(1);
const CONFIG: Config = if cfg!(feature = "eviction") {
    Config::new().rejection_policy(RejectionPolicy::EvictLowest)
} else {
    Config::new()
};

type Pool = Scheduler<Port<PendSv, SysTick>, 16, 16, { 2 * cfg!(feature = "timers") as usize }>;
type Second = Scheduler<Port<Irq<{ board::SPARE_LINE }>, SysTick>, 4>;

static POOL: Pool = Pool::new(Port::new(), CONFIG);
static SECOND: Second = Second::new(Port::new(), Config::new());
static PERIODIC: WorkItem<Pool> = WorkItem::new(&POOL, Normal, || done(1 << 2));
static DEBOUNCE: WorkItem<Pool> = WorkItem::new(&POOL, Normal, || done(1 << 3));
static RESULT: ResultSlot<Port<PendSv, SysTick>, u32> = ResultSlot::new();

/// A bit for each piece of work that has run.
static DONE: AtomicU32 = AtomicU32::new(0);

fn done(bit: u32) {
    DONE.fetch_or(bit, Relaxed);
}

fn check(holds: bool) {
    if !holds {
        exit(1);
    }
}

fn post(priority: Priority, bit: u32) {
    if HAS_SCHEDULER {
        check(POOL.try_post(priority, move || done(bit)).is_ok());
    } else {
        done(bit);
    }
}

fn on_interrupt() {
    post(High, 1);
    if cfg!(feature = "work-items") {
        check(DEBOUNCE.reschedule(MILLISECOND).is_ok());
    }
}

#[board::entry]
fn main() -> ! {
    board::prepare();
    check(!HAS_SCHEDULER || POOL.start().is_ok());
    if HAS_CLOCK && let Some(core) = cortex_m::Peripherals::take() {
        <SysTick>::start(core.SYST, board::CORE_HERTZ);
    }
    board::set_alarm(1_000, on_interrupt);
    post(Normal, 1 << 1);
    let expected = use_features() | 0b11;
    while DONE.load(Relaxed) != expected {
        core::hint::spin_loop();
    }
    exit(0)
}

/// Returns the bits that their work will set.
fn use_features() -> u32 {
    let mut expected = 0;
    let soon = || TaskOptions::new().deadline_in(MILLISECOND);
    if cfg!(feature = "work-items") {
        check(PERIODIC.schedule_every(MILLISECOND).is_ok());
        expected |= 0b11 << 2;
    }
    if cfg!(feature = "deadline") {
        check(POOL.try_post(soon(), || done(1 << 4)).is_ok());
        expected |= 1 << 4;
    }
    if cfg!(feature = "second-scheduler") {
        board::set_spare_handler(|| SECOND.platform().wake_at(SECOND.poll()));
        check(SECOND.start().is_ok() && SECOND.try_post(soon(), || done(1 << 5)).is_ok());
        expected |= 1 << 5;
    }
    #[cfg(feature = "timers")]
    {
        check(POOL.post_every(MILLISECOND, || done(1 << 6)).is_ok());
        expected |= 1 << 6;
    }
    if cfg!(feature = "eviction") {
        check(POOL.post(|| done(1 << 7)).is_ok());
        expected |= 1 << 7;
    }
    // PendSV preempts the main loop, so each of these has run by the time that it is looked at.
    if cfg!(feature = "results") {
        let handle = POOL.try_submit(Normal, &RESULT, || 7);
        check(handle.is_ok_and(|mut task| matches!(task.try_join(), Some(Ok(7)))));
    }
    if cfg!(feature = "awaiting-room") {
        let room = pin!(POOL.post_when_ready(Normal, || done(1 << 8)));
        check(
            room.poll(&mut Context::from_waker(Waker::noop()))
                .is_ready(),
        );
        expected |= 1 << 8;
    }
    expected
}

#[cortex_m_rt::exception]
fn PendSV() {
    if HAS_SCHEDULER {
        POOL.platform().wake_at(POOL.poll());
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    if HAS_CLOCK {
        <SysTick>::tick();
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(1)
}
