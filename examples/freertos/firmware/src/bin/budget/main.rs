//! Counts instructions on QEMU's Cortex-M3, for a pool and for a plain FreeRTOS queue.
//!
//! The measuring task is the least urgent, so it runs only while every worker is blocked.
#![no_std]
#![no_main]

mod instruments;
mod subjects;

use core::hint::black_box;

use firmware::rtos::{self, Task};
use millpond_core::Priority::{self, High, Highest, Low, Lowest, Normal};
use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::println;

use crate::instruments::{in_interrupt, instructions_since, longest_masked, timestamp};
use crate::subjects::{Pool16, Pool256, Queue, Subject};

static MAIN: Task<8192> = Task::new();

#[board::entry]
fn main() -> ! {
    MAIN.start(1, || {
        instruments::install();
        println!("instructions                post:mean  post:worst  interrupt-to-task  masked");
        report::<Pool16>("pool, 2 x 16 slots");
        report::<Pool256>("pool, 2 x 256 slots");
        report::<Queue<16>>("FreeRTOS queue, 16 slots");
        report::<Queue<256>>("FreeRTOS queue, 256 slots");
        println!(
            "\nmasked while `post` sheds from a full queue: {} at 16 slots, {} at 256",
            longest_masked(Pool16::shed),
            longest_masked(Pool256::shed)
        );
        semihosting::process::exit(0);
    });
    rtos::start_kernel()
}

fn report<S: Subject>(name: &str) {
    S::start();
    let (mean, worst) = post_to_busy::<S>(|_, _| Normal);
    let worst = worst.max(post_to_busy::<S>(rising).1);
    let latency = interrupt_to_task::<S>();
    let masked = longest_masked(|| {
        post_to_busy::<S>(rising);
        interrupt_to_task::<S>();
    });
    println!("{name:27} {mean:9} {worst:11} {latency:18} {masked:7}");
}

/// Uses every priority: the last few tasks overtake all the others.
fn rising(index: u32, places: u32) -> Priority {
    match (places - 1 - index) / 2 {
        0 => Highest,
        1 => High,
        2 => Normal,
        3 => Low,
        _ => Lowest,
    }
}

/// A task whose closure fills its 16 bytes.
fn task(first: impl Fn() + Send + 'static) -> impl FnOnce() + Send + 'static {
    let payload = black_box([1_u32; 4]);
    move || {
        first();
        black_box(payload);
    }
}

/// Fills every place from an interrupt while the workers are busy, then lets them drain.
/// Gives the mean and the most instructions that a post took.
fn post_to_busy<S: Subject>(priority_of: fn(u32, u32) -> Priority) -> (u32, u32) {
    static RUN: AtomicU32 = AtomicU32::new(0);
    RUN.store(0, Relaxed);
    let busy = subjects::occupy::<S>();
    let (mut total, mut worst) = (0, 0);
    for index in 0..=S::PLACES {
        let priority = priority_of(index.min(S::PLACES - 1), S::PLACES);
        let task = task(|| RUN.add(1, Relaxed));
        let (accepted, cost) = in_interrupt(move || {
            let start = timestamp();
            let accepted = S::post(priority, task);
            (accepted, instructions_since(start))
        });
        assert_eq!(accepted, index < S::PLACES);
        if accepted {
            total += cost;
            worst = worst.max(cost);
        }
    }
    busy.release();
    assert_eq!(RUN.load(Relaxed), S::PLACES);
    (total / S::PLACES, worst)
}

/// From the start of a handler that posts to sleeping workers, to the start of the task.
fn interrupt_to_task<S: Subject>() -> u32 {
    static START: AtomicU32 = AtomicU32::new(0);
    static LATENCY: AtomicU32 = AtomicU32::new(0);
    let task = task(|| LATENCY.store(instructions_since(START.load(Relaxed)), Relaxed));
    assert!(in_interrupt(move || {
        START.store(timestamp(), Relaxed);
        S::post(Normal, task)
    }));
    let latency = LATENCY.swap(0, Relaxed);
    assert_ne!(latency, 0, "the task did not run");
    latency
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    firmware::report_panic(panic)
}
