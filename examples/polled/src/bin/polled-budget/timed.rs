//! What an interrupt pays for a deadline, and for a debounce.

use core::hint::black_box;
use core::time::Duration;

use millpond_core::polled::Scheduler;
use millpond_core::{Config, Priority, TaskOptions, WorkItem};
use millpond_cortex_m::{PendSv, Port, SysTick};
use semihosting::println;

use crate::measure::instruments::{in_interrupt, instructions_since, set_handler, timestamp};
use crate::subjects::{PEND_SV, without_pend_sv};

type Pool = Scheduler<Port<PendSv, SysTick>, 16>;

static POOL: Pool = Pool::new(Port::new(), Config::new());
static DEBOUNCE: WorkItem<Pool> = WorkItem::new(&POOL, Priority::Normal, || {});
static PERIODIC: WorkItem<Pool> = WorkItem::new(&POOL, Priority::Normal, || {});

/// The most that `call` takes, in so many `tries`.
fn worst(tries: u32, call: impl Fn() -> bool) -> u32 {
    let once = |_| {
        <SysTick>::tick();
        in_interrupt(|| {
            let start = timestamp();
            assert!(call());
            instructions_since(start)
        })
    };
    (0..tries).map(once).fold(0, u32::max)
}

pub fn report() {
    extern "C" fn poll() {
        POOL.platform().wake_at(POOL.poll());
    }
    set_handler(PEND_SV, poll);
    POOL.start().unwrap();

    without_pend_sv(|| {
        let payload = black_box([1_u32; 4]);
        let post = || {
            let options = TaskOptions::from(Priority::High).deadline_in(Duration::from_millis(9));
            (POOL.try_post(options, move || _ = black_box(payload))).is_ok()
        };
        // The first deadline that a scheduler ever sees also sets up the code for them.
        assert!(post());
        println!("timed: a post with a deadline {}", worst(4, post));
    });
    assert_eq!(POOL.metrics().completed, 5);

    // It is due later, so each edge has to step past it.
    PERIODIC.schedule_every(Duration::from_secs(1)).unwrap();
    let edge = || DEBOUNCE.reschedule(Duration::from_millis(20)).is_ok();
    let first = worst(1, edge);
    println!("timed: a debounce's first edge {first}");
    println!("timed: a debounce's later edges {}", worst(4, edge));
}
