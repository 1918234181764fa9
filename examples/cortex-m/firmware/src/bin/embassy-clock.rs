//! A test image: two schedulers keep their own times on one embassy-time driver.
#![no_std]
#![no_main]

use core::cell::RefCell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::Waker;
use core::time::Duration;

use critical_section::Mutex;
use embassy_time_driver::{Driver, TICK_HZ};
use embassy_time_queue_utils::Queue;
use millpond_core::polled::Scheduler;
use millpond_core::{Config, Priority, WorkItem};
use millpond_cortex_m::{EmbassyTime, Irq, PendSv, Port};
use semihosting::println;

type First = Scheduler<Port<PendSv, EmbassyTime>, 1>;
type Second = Scheduler<Port<Irq<{ board::SPARE_LINE }>, EmbassyTime>, 1>;

static FIRST: First = First::new(Port::new(), Config::new());
static SECOND: Second = Second::new(Port::new(), Config::new());
static ONCE: WorkItem<First> = WorkItem::new(&FIRST, Priority::Normal, || stamp(0));
static OFTEN: WorkItem<Second> = WorkItem::new(&SECOND, Priority::Normal, || stamp(1));
/// When each last ran, on the stopwatch.
static STAMPS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

fn stamp(index: usize) {
    STAMPS[index].store(board::stopwatch(), Relaxed);
}

#[board::entry]
fn main() -> ! {
    board::prepare();
    board::lower_pend_sv();
    board::set_spare_handler(|| SECOND.platform().wake_at(SECOND.poll()));
    FIRST.start().and(SECOND.start()).unwrap();
    let start = board::stopwatch();
    ONCE.schedule(Duration::from_millis(10)).unwrap();
    OFTEN.schedule_every(Duration::from_millis(3)).unwrap();
    while !ONCE.is_idle() {
        cortex_m::asm::wfi();
    }
    let micros = (STAMPS.each_ref()).map(|stamp| stamp.load(Relaxed).wrapping_sub(start) / 1_000);
    println!("due at [10000, 9000] us, and ran at {micros:?}");
    assert!((10_000..10_200).contains(&micros[0]) && (9_000..9_200).contains(&micros[1]));
    assert_eq!(SECOND.metrics().completed, 3);
    semihosting::process::exit(0)
}

#[cortex_m_rt::exception]
fn PendSV() {
    FIRST.platform().wake_at(FIRST.poll());
}

/// What a chip's HAL would supply. It lasts until the stopwatch wraps, after four seconds.
struct Timer(Mutex<RefCell<Queue>>);

embassy_time_driver::time_driver_impl!(static TIMER: Timer = Timer(Mutex::new(RefCell::new(Queue::new()))));

impl Driver for Timer {
    fn now(&self) -> u64 {
        u64::from(board::stopwatch()) * TICK_HZ / 1_000_000_000
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| self.0.borrow_ref_mut(section).schedule_wake(at, waker));
        wake_and_rearm();
    }
}

fn wake_and_rearm() {
    critical_section::with(|section| {
        let next = TIMER.0.borrow_ref_mut(section).next_expiration(TIMER.now());
        if next != u64::MAX {
            let due = (next * 1_000_000_000).div_ceil(TICK_HZ) as u32;
            board::set_alarm(
                due.saturating_sub(board::stopwatch()).max(1),
                wake_and_rearm,
            );
        }
    });
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    println!("{panic}");
    semihosting::process::exit(1)
}
