//! What the shared cases need of FreeRTOS.

pub use firmware::rtos::sleep;
use firmware::rtos::{self, Task};
use millpond_freertos::{FreeRtos, Stacks};

pub const LOW_PRIORITY: u32 = 1;
pub const WORKER_PRIORITY: u32 = 2;
/// Above the workers, so nothing that a case posts runs until the case waits.
pub const MAIN_PRIORITY: u32 = 3;
pub const HIGH_PRIORITY: u32 = 4;

pub type Platform = FreeRtos;
pub static STACKS: Stacks<2, 1792> = Stacks::new();
pub const PLATFORM: Platform = rtos::platform(&STACKS, WORKER_PRIORITY);

pub const STORM_INTERRUPTS: u32 = 20_000;

pub static LOW_THREAD: Task<1280> = Task::new();
pub static HIGH_THREAD: Task<1280> = Task::new();

pub fn run_beside(low: fn(), high: fn()) {
    let low = LOW_THREAD.start(LOW_PRIORITY, low);
    HIGH_THREAD.start(HIGH_PRIORITY, high).join();
    low.join();
}
