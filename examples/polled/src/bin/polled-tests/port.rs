//! One trigger for the shared cases, which hands over to each of the three in turn.

use core::cell::Cell;

use critical_section::Mutex;
use millpond_core::Instant;
use millpond_cortex_m::{Clock, PendSv, Port, SysTick, Trigger};
use millpond_polled::async_task::AsyncTask;
use millpond_polled::main_loop::{self, MainLoop};

use crate::cases::fixture::millis;
use crate::driver::{Pool, unless_held};
use crate::executor;

#[derive(Clone, Copy, Debug)]
pub enum Poller {
    MainLoop,
    PendSv,
    AsyncTask,
}

static POLLER: Mutex<Cell<Poller>> = Mutex::new(Cell::new(Poller::MainLoop));

impl Poller {
    pub fn take_over(self) {
        critical_section::with(|section| POLLER.borrow(section).set(self));
    }

    fn current() -> Self {
        critical_section::with(|section| POLLER.borrow(section).get())
    }
}

impl Trigger for Poller {
    fn pend() {
        match Self::current() {
            Self::MainLoop => MainLoop::pend(),
            Self::PendSv => PendSv::pend(),
            Self::AsyncTask => AsyncTask::pend(),
        }
    }
}

pub type Platform = Port<Poller, SysTick>;
#[expect(
    clippy::declare_interior_mutable_const,
    reason = "each pool takes a copy"
)]
pub const PLATFORM: Platform = Port::new();

pub fn now() -> Instant {
    <SysTick>::now()
}

/// Nothing polls unasked, so a request that is lost fails its case.
pub fn sleep(milliseconds: u32) {
    let until = now() + millis(milliseconds.into());
    while now() < until {
        match Poller::current() {
            Poller::MainLoop => main_loop::poll_or_sleep(|| unless_held(Pool::poll)),
            Poller::PendSv => cortex_m::asm::wfi(),
            Poller::AsyncTask => executor::run_or_sleep(),
        }
    }
}

pub const STORM_INTERRUPTS: u32 = 5_000;

/// There is one thread, so it is the submitter that sleeps, and lets tasks run.
pub fn run_beside(_: fn(), high: fn()) {
    high();
}
