//! A scheduler inside an RTIC application. One hardware task polls it, and any other may post to it.
#![no_std]
#![no_main]
#![allow(unsafe_code, missing_docs, reason = "RTIC generates both")]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use millpond_core::polled::Scheduler;
use millpond_core::{Config, Priority, WorkItem};
use millpond_cortex_m::{PendSv, Port, SysTick};
use semihosting::println;

type Pool = Scheduler<Port<PendSv, SysTick>, 8>;

static POOL: Pool = Pool::new(Port::new(), Config::new());
static REPORT: WorkItem<Pool> = WorkItem::new(&POOL, Priority::Low, report);
static TOTAL: AtomicU32 = AtomicU32::new(0);

fn report() {
    let total = TOTAL.load(Relaxed);
    println!("the first samples add up to {total}");
    // The delay is a tick longer than was asked, since it began somewhere within one.
    semihosting::process::exit(i32::from(total != (1..=11).sum()));
}

#[rtic::app(device = crate::pac, peripherals = false)]
mod app {
    use super::*;

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(context: init::Context) -> (Shared, Local) {
        <millpond_cortex_m::SysTick>::start(context.core.SYST, board::CORE_HERTZ);
        POOL.start().expect("it starts once");
        (REPORT.schedule(Duration::from_millis(10))).expect("the scheduler is running");
        (Shared {}, Local {})
    }

    /// The pool's tasks run at this priority. With `Irq` as the trigger, bind that interrupt instead.
    #[task(binds = PendSV, priority = 1)]
    fn poll(_: poll::Context) {
        POOL.platform().wake_at(POOL.poll());
    }

    #[task(binds = SysTick, priority = 2, local = [sample: u32 = 0])]
    fn tick(context: tick::Context) {
        <millpond_cortex_m::SysTick>::tick();
        *context.local.sample += 1;
        let sample = *context.local.sample;
        // The slow half of the handler. A sample that finds the queue full is counted, and lost.
        _ = POOL.try_post(Priority::High, move || _ = TOTAL.fetch_add(sample, Relaxed));
    }
}

/// Stands in for the chip's peripheral access crate.
mod pac {
    pub const NVIC_PRIO_BITS: u8 = 3;
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    println!("{panic}");
    semihosting::process::exit(1)
}
