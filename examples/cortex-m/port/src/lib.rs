//! Runs [polled schedulers](millpond_core::polled) in the interrupt handlers of any Cortex-M.
//!
//! A [`Port`] joins a [`Trigger`], which is the interrupt that runs the tasks, to a [`Clock`]. Each
//! scheduler has its own port. One on a more urgent interrupt preempts the tasks of another.
//!
//! ```ignore
//! use millpond_core::{Config, polled::Scheduler};
//! use millpond_cortex_m::{PendSv, Port, SysTick};
//!
//! static POOL: Scheduler<Port<PendSv, SysTick>, 16> = Scheduler::new(Port::new(), Config::new());
//!
//! #[cortex_m_rt::exception]
//! fn PendSV() {
//!     POOL.platform().wake_at(POOL.poll());
//! }
//!
//! #[cortex_m_rt::exception]
//! fn SysTick() {
//!     <SysTick>::tick();
//! }
//! ```
//!
//! The application supplies an implementation of `critical-section`. It also enables each trigger's
//! interrupt, at a priority below the handlers that post.
#![no_std]

#[cfg(feature = "embassy-time")]
mod embassy;
mod systick;
mod trigger;

use core::marker::PhantomData;
use core::time::Duration;

use millpond_core::{CriticalSectionLock, Instant, polled};

#[cfg(feature = "embassy-time")]
pub use crate::embassy::EmbassyTime;
pub use crate::systick::{SysTick, SysTickAlarm};
pub use crate::trigger::{Irq, PendSv, Trigger};

/// A source of time, with an alarm for each scheduler.
pub trait Clock: 'static {
    /// What it keeps for each alarm.
    type Alarm: Send + Sync;

    /// An alarm that is not set.
    const ALARM: Self::Alarm;

    /// The step in which it moves.
    const RESOLUTION: Duration;

    /// The time. It never goes backwards, and any handler may ask.
    fn now() -> Instant;

    /// Calls `ring` once the time is `due`: at once, if it is already. That replaces the last setting
    /// of `alarm`, though it is harmless if that rings too.
    fn set_alarm(alarm: &'static Self::Alarm, due: Instant, ring: fn());
}

/// The platform of one scheduler, which `T` runs and `C` times.
pub struct Port<T, C: Clock> {
    alarm: C::Alarm,
    trigger: PhantomData<fn() -> T>,
}

impl<T: Trigger, C: Clock> Port<T, C> {
    /// A port whose alarm is not set.
    pub const fn new() -> Self {
        Self {
            alarm: C::ALARM,
            trigger: PhantomData,
        }
    }

    /// Pends the trigger at the time that a poll has returned.
    #[inline]
    pub fn wake_at(&'static self, due: Option<Instant>) {
        C::set_alarm(&self.alarm, due.unwrap_or(Instant::NEVER), T::pend);
    }
}

impl<T: Trigger, C: Clock> Default for Port<T, C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Trigger, C: Clock> polled::Platform for Port<T, C> {
    type Lock = CriticalSectionLock;

    #[inline]
    fn now(&self) -> Instant {
        C::now()
    }

    #[inline]
    fn resolution(&self) -> Duration {
        C::RESOLUTION
    }

    #[inline]
    fn request_poll(&self) {
        T::pend();
    }
}
