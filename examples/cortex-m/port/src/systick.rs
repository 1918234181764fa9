//! A clock that counts SysTick's interrupts, with any number of alarms.

use core::cell::Cell;
use core::time::Duration;

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;
use critical_section::{CriticalSection, Mutex};
use millpond_core::Instant;

use crate::Clock;

type Shared<T> = Mutex<Cell<T>>;
type Link = Shared<Option<&'static SysTickAlarm>>;

static NANOS: Shared<u64> = Mutex::new(Cell::new(0));
/// Every alarm that has ever been set.
static ALARMS: Link = Mutex::new(Cell::new(None));

/// A clock that ticks `HERTZ` times a second, which must be the same throughout the firmware.
///
/// It wakes the core at every tick. Firmware that must sleep for long needs a clock on a low-power timer.
#[derive(Clone, Copy, Debug)]
pub struct SysTick<const HERTZ: u32 = 1_000>;

impl<const HERTZ: u32> SysTick<HERTZ> {
    const TICK_NANOS: u32 = {
        assert!(
            1_000_000_000_u32.is_multiple_of(HERTZ),
            "a tick must be a whole number of nanoseconds"
        );
        1_000_000_000 / HERTZ
    };

    /// Starts the clock, on a core that runs at `core_hertz`.
    ///
    /// # Panics
    ///
    /// Unless a tick is a whole number of the core's cycles, from 2 to 2^24.
    #[inline]
    pub fn start(mut timer: SYST, core_hertz: u32) {
        let cycles = core_hertz / HERTZ;
        assert!(
            core_hertz.is_multiple_of(HERTZ) && (2..=1 << 24).contains(&cycles),
            "SysTick cannot tick at this rate"
        );
        timer.set_clock_source(SystClkSource::Core);
        timer.set_reload(cycles - 1);
        timer.clear_current();
        timer.enable_interrupt();
        timer.enable_counter();
    }

    /// The body of SysTick's handler. Give that a priority above every trigger, or a long task stops
    /// the clock.
    pub fn tick() {
        let mut next = critical_section::with(|section| {
            (NANOS.borrow(section)).update(|nanos| nanos + u64::from(Self::TICK_NANOS));
            ALARMS.borrow(section).get()
        });
        while let Some(alarm) = next {
            next = alarm.ring_if_due();
        }
    }
}

/// One scheduler's alarm on a [`SysTick`] clock.
pub struct SysTickAlarm {
    due: Shared<Instant>,
    /// `None` until it is first set, and so joins the list.
    ring: Shared<Option<fn()>>,
    next: Link,
}

impl SysTickAlarm {
    /// Returns the next in the list.
    fn ring_if_due(&self) -> Option<&'static Self> {
        let (ring, next) = critical_section::with(|section| {
            let due = self.due.borrow(section);
            let ring = (due.get() <= now(section)).then(|| {
                due.set(Instant::NEVER);
                self.ring.borrow(section).get()
            });
            (ring.flatten(), self.next.borrow(section).get())
        });
        if let Some(ring) = ring {
            ring();
        }
        next
    }
}

fn now(section: CriticalSection<'_>) -> Instant {
    Instant::from_nanos(NANOS.borrow(section).get())
}

impl<const HERTZ: u32> Clock for SysTick<HERTZ> {
    type Alarm = SysTickAlarm;

    const ALARM: SysTickAlarm = SysTickAlarm {
        due: Mutex::new(Cell::new(Instant::ZERO)),
        ring: Mutex::new(Cell::new(None)),
        next: Mutex::new(Cell::new(None)),
    };
    const RESOLUTION: Duration = Duration::new(0, Self::TICK_NANOS);

    #[inline]
    fn now() -> Instant {
        critical_section::with(now)
    }

    fn set_alarm(alarm: &'static SysTickAlarm, due: Instant, ring: fn()) {
        critical_section::with(|section| {
            alarm.due.borrow(section).set(due);
            if alarm.ring.borrow(section).replace(Some(ring)).is_none() {
                let first = ALARMS.borrow(section).replace(Some(alarm));
                alarm.next.borrow(section).set(first);
            }
        });
        alarm.ring_if_due();
    }
}
