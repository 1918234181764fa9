//! Counts instructions on QEMU's Cortex-M3. Each measuring image includes this folder as `measure`.

pub mod instruments;
pub mod item;

use core::hint::black_box;

use millpond_core::Priority::{self, High, Highest, Low, Lowest, Normal};
use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::println;

use self::instruments::{in_interrupt, instructions_since, longest_masked, timestamp};

/// Runs closures of up to 16 bytes for interrupt handlers, ahead of the code that measures.
pub trait Subject {
    const SLOTS: u32;

    fn start();

    /// Returns whether there was room.
    fn post<F: FnOnce() + Send + 'static>(priority: Priority, task: F) -> bool;

    /// Calls `f`, and runs the tasks that it posts only afterwards.
    fn while_busy(f: impl FnOnce());
}

/// Prints a row: the mean and worst post, interrupt to task, and the longest masked in all that.
pub fn report<S: Subject>(name: &str) {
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
fn rising(index: u32, slots: u32) -> Priority {
    match (slots - 1 - index) / 2 {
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

/// Fills every slot from an interrupt while the workers are busy, then lets them drain.
/// Gives the mean and the most instructions that a post took.
fn post_to_busy<S: Subject>(priority_of: fn(u32, u32) -> Priority) -> (u32, u32) {
    static RUN: AtomicU32 = AtomicU32::new(0);
    RUN.store(0, Relaxed);
    let (mut total, mut worst) = (0, 0);
    S::while_busy(|| {
        for index in 0..=S::SLOTS {
            let priority = priority_of(index.min(S::SLOTS - 1), S::SLOTS);
            let task = task(|| RUN.add(1, Relaxed));
            let (accepted, cost) = in_interrupt(move || {
                let start = timestamp();
                let accepted = S::post(priority, task);
                (accepted, instructions_since(start))
            });
            assert_eq!(accepted, index < S::SLOTS);
            if accepted {
                total += cost;
                worst = worst.max(cost);
            }
        }
    });
    assert_eq!(RUN.load(Relaxed), S::SLOTS);
    (total / S::SLOTS, worst)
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
