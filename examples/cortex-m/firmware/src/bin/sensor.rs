//! The sensor node on QEMU's Cortex-M3, with a script for its sensor and button, and far too many logs.
#![no_std]
#![no_main]

#[path = "../app.rs"]
mod app;

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use millpond_core::{Config, Instant, Priority};
use millpond_cortex_m::{Irq, PendSv, Port, SysTick};
use semihosting::println;

use crate::app::{App, Background, Board, Event, Urgent};

struct Mps2;

impl Board for Mps2 {
    type Urgent = Port<Irq<{ board::SPARE_LINE }>, SysTick>;
    type Background = Port<PendSv, SysTick>;

    fn app() -> &'static App<Self> {
        &APP
    }

    fn emit(event: Event) {
        script::record(event);
    }
}

static URGENT: Urgent<Mps2> = Urgent::<Mps2>::new(Port::new(), Config::new());
static BACKGROUND: Background<Mps2> = Background::<Mps2>::new(Port::new(), Config::new());
static APP: App<Mps2> = App::new(&URGENT, &BACKGROUND);

#[board::entry]
fn main() -> ! {
    let core = cortex_m::Peripherals::take().expect("nothing else takes them");
    // From the most urgent: SysTick, the sensor, the urgent scheduler, the background one.
    board::prepare();
    board::lower_pend_sv();
    board::set_spare_handler(|| URGENT.platform().wake_at(URGENT.poll()));
    <SysTick>::start(core.SYST, board::CORE_HERTZ);
    APP.start();

    script::start();
    while BACKGROUND.now() < Instant::ZERO + script::LENGTH {
        cortex_m::asm::wfi();
    }
    script::check();
    semihosting::process::exit(0)
}

#[cortex_m_rt::exception]
fn PendSV() {
    BACKGROUND.platform().wake_at(BACKGROUND.poll());
}

#[cortex_m_rt::exception]
fn SysTick() {
    <SysTick>::tick();
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    println!("{panic}");
    semihosting::process::exit(1)
}

/// Stands in for the peripherals, and checks what the node did.
mod script {
    use super::*;

    pub const LENGTH: Duration = Duration::from_millis(240);
    const SAMPLES: u32 = 200;
    const SAMPLE_PERIOD_NANOS: u32 = 1_000_000;
    /// Each sample logs a line, and a line takes longer than a sample.
    const LINE_NANOS: u32 = 1_700_000;

    static TAKEN: AtomicU32 = AtomicU32::new(0);
    static TAKEN_AT: AtomicU32 = AtomicU32::new(0);
    static WORST_LATENCY: AtomicU32 = AtomicU32::new(0);
    /// Alarms, silences, reports and presses.
    static COUNTS: [AtomicU32; 4] = [const { AtomicU32::new(0) }; 4];

    pub fn start() {
        board::set_alarm(SAMPLE_PERIOD_NANOS, on_timer);
    }

    fn on_timer() {
        TAKEN_AT.store(board::stopwatch(), Relaxed);
        let number = TAKEN.fetch_add(1, Relaxed) + 1;
        APP.on_sample(if number.is_multiple_of(70) {
            3_300
        } else {
            1_200
        });
        APP.log();
        if matches!(number, 30..35 | 120..128) {
            APP.on_edge();
        }
        if number < SAMPLES {
            start();
        }
    }

    pub fn record(event: Event) {
        let start = board::stopwatch();
        let index = match event {
            Event::Filtered => {
                WORST_LATENCY.fetch_max(start.wrapping_sub(TAKEN_AT.load(Relaxed)), Relaxed);
                return;
            }
            Event::Log => return while board::stopwatch().wrapping_sub(start) < LINE_NANOS {},
            Event::Alarm => 0,
            Event::Silence => 1,
            Event::Report { .. } => 2,
            Event::Button => 3,
        };
        COUNTS[index].fetch_add(1, Relaxed);
        println!("{:3} ms: {event:?}", URGENT.now().as_nanos() / 1_000_000);
    }

    pub fn check() {
        let (urgent, dropped) = (URGENT.metrics(), BACKGROUND.refusals(Priority::Lowest));
        let micros = WORST_LATENCY.load(Relaxed).div_ceil(1_000);
        println!("{SAMPLES} samples, at worst {micros} us late; {dropped} log lines dropped");
        assert_eq!((urgent.rejected, urgent.expired), (0, 0));
        assert_eq!(
            COUNTS.each_ref().map(|count| count.load(Relaxed)),
            [2, 1, 4, 2]
        );
        assert_eq!(APP.report.missed_periods(), 0);
        assert!(dropped > 0 && micros <= 50);
    }
}
