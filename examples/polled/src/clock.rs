//! A clock and one alarm, on SysTick. Firmware that must sleep for long uses a hardware timer instead.

use core::cell::Cell;

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;
use critical_section::Mutex;
use millpond_core::Instant;

const TICKS_PER_SECOND: u32 = 1_000;
const NANOS_PER_TICK: u64 = 1_000_000;

type Alarm = Option<(Instant, fn())>;

static TICKS: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));
static ALARM: Mutex<Cell<Alarm>> = Mutex::new(Cell::new(None));

/// Starts the clock, on a core that runs at `hertz`. SysTick's handler must call [`tick`].
pub fn start(mut timer: SYST, hertz: u32) {
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(hertz / TICKS_PER_SECOND - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
}

/// Advances the clock by a millisecond.
pub fn tick() {
    critical_section::with(|section| TICKS.borrow(section).update(|ticks| ticks + 1));
    ring_if_due();
}

/// Reads the clock.
pub fn now() -> Instant {
    Instant::from_nanos(
        critical_section::with(|section| TICKS.borrow(section).get()) * NANOS_PER_TICK,
    )
}

/// Replaces the alarm with one that calls `ring` at `due`: at once, if that has passed.
pub fn set_alarm(due: Option<Instant>, ring: fn()) {
    critical_section::with(|section| ALARM.borrow(section).set(due.map(|due| (due, ring))));
    ring_if_due();
}

fn ring_if_due() {
    let due = critical_section::with(|section| {
        let alarm = ALARM.borrow(section);
        alarm
            .get()
            .filter(|&(due, _)| due <= now())
            .and_then(|_| alarm.take())
    });
    if let Some((_, ring)) = due {
        ring();
    }
}
