//! What is measured: a polled scheduler, and embassy's executor. PendSV runs the tasks of both.
#![allow(unsafe_code)]

use core::mem::MaybeUninit;
use core::ptr;

use cortex_m::peripheral::SCB;
use cortex_m::register::basepri;
use embassy_executor::raw::Executor;
use millpond_core::polled::Scheduler;
use millpond_core::{Config, Priority};
use millpond_cortex_m::{PendSv, Port, SysTick};

use crate::measure::Subject;
use crate::measure::instruments::set_handler;
use crate::measure::item::Item;

pub const PEND_SV: usize = 14;
/// More urgent than PendSV, and less than every interrupt.
const ABOVE_PEND_SV: u8 = 0xc0;

pub fn without_pend_sv(f: impl FnOnce()) {
    // SAFETY: no critical section uses this register.
    unsafe { basepri::write(ABOVE_PEND_SV) };
    f();
    // SAFETY: as above.
    unsafe { basepri::write(0) };
    cortex_m::asm::isb();
}

macro_rules! polled {
    ($name:ident, $pool:ident, $slots:literal) => {
        pub struct $name;

        static $pool: Scheduler<Port<PendSv, SysTick>, $slots> =
            Scheduler::new(Port::new(), Config::new());

        impl Subject for $name {
            const SLOTS: u32 = $slots;

            fn start() {
                extern "C" fn poll() {
                    $pool.platform().wake_at($pool.poll());
                }
                set_handler(PEND_SV, poll);
                $pool.start().unwrap();
            }

            fn post<F: FnOnce() + Send + 'static>(priority: Priority, task: F) -> bool {
                $pool.try_post(priority, task).is_ok()
            }

            fn while_busy(f: impl FnOnce()) {
                without_pend_sv(f);
            }
        }
    };
}

polled!(Polled16, POOL_16, 16);
polled!(Polled256, POOL_256, 256);

static mut EXECUTOR: MaybeUninit<Executor> = MaybeUninit::uninit();

#[unsafe(export_name = "__pender")]
fn pend(_: *mut ()) {
    SCB::set_pendsv();
}

fn start_executor() {
    extern "C" fn poll() {
        // SAFETY: an exception does not preempt itself.
        unsafe { executor().poll() };
    }
    // SAFETY: an earlier executor has no task left, and nothing borrows it.
    unsafe { (&raw mut EXECUTOR).write(MaybeUninit::new(Executor::new(ptr::null_mut()))) };
    set_handler(PEND_SV, poll);
}

fn executor() -> &'static Executor {
    // SAFETY: `start_executor` has written it. As in embassy's own `InterruptExecutor`, one handler
    // polls it, and others only spawn tasks that are `Send`.
    unsafe { &*(&raw const EXECUTOR).cast() }
}

/// A task for each closure. They have no priorities, and a spawn searches for a free one.
macro_rules! embassy {
    ($name:ident, $task:ident, $slots:literal) => {
        pub struct $name;

        #[embassy_executor::task(pool_size = $slots)]
        async fn $task(item: Item) {
            // SAFETY: the task owns the item, and ends here.
            unsafe { item.run() };
        }

        impl Subject for $name {
            const SLOTS: u32 = $slots;

            fn start() {
                start_executor();
            }

            fn post<F: FnOnce() + Send + 'static>(_: Priority, task: F) -> bool {
                let spawner = executor().spawner().make_send();
                $task(Item::new(task))
                    .map(|task| spawner.spawn(task))
                    .is_ok()
            }

            fn while_busy(f: impl FnOnce()) {
                without_pend_sv(f);
            }
        }
    };
}

embassy!(Embassy16, one_of_16, 16);
embassy!(Embassy256, one_of_256, 256);
