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

use millpond_cortex_m::SysTick;
use semihosting::println;

use crate::port::Poller;

#[board::entry]
fn main() -> ! {
    let core = cortex_m::Peripherals::take().unwrap();
    board::lower_pend_sv();
    <SysTick>::start(core.SYST, board::CORE_HERTZ);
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
    <SysTick>::tick();
}

#[cortex_m_rt::exception]
fn PendSV() {
    driver::unless_held(driver::Pool::poll);
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    harness::fail(panic)
}
