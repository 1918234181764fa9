//! The test image: the shared cases under each way of polling, and then those that are its own.
#![no_std]
#![no_main]

#[macro_use]
#[path = "../../../../firmware/cases/harness.rs"]
mod harness;
mod awaiting;
#[path = "../../../../firmware/cases/mod.rs"]
mod cases;
mod driver;
mod executor;
mod polling;
mod port;

use millpond_polled::{clock, pend_sv};
use semihosting::println;

use crate::port::Poller;

const CORE_HERTZ: u32 = 25_000_000;

#[board::entry]
fn main() -> ! {
    let mut core = cortex_m::Peripherals::take().unwrap();
    pend_sv::prepare(&mut core.SCB);
    clock::start(core.SYST, CORE_HERTZ);
    board::prepare();
    executor::start();

    for poller in [Poller::MainLoop, Poller::PendSv, Poller::AsyncTask] {
        println!("polled by {poller:?}");
        poller.take_over();
        cases::run_all();
        run! {
            polling::block_refuses_instead,
            polling::a_poll_from_an_interrupt_never_overlaps_a_task,
        }
    }
    run! {
        awaiting::embassy_tasks_await_room_and_results,
    }
    harness::finish()
}

#[cortex_m_rt::exception]
fn SysTick() {
    clock::tick();
}

#[cortex_m_rt::exception]
fn PendSV() {
    pend_sv::handle(|| driver::unless_held(driver::Pool::poll));
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    harness::fail(panic)
}
