//! The image's tasks, and what the shared cases need of them.

use millpond_core::{Config, Scheduler};
use millpond_rt::{Rt, Seat, Settings, serve};
pub use rt::task::sleep;

// Lower numbers are more urgent.
const URGENT_PRIORITY: u32 = 1;
pub const MAIN_PRIORITY: u32 = 2;
const WORKER_PRIORITY: u32 = 3;
const BACKGROUND_PRIORITY: u32 = 4;

static SEATS: [Seat; 4] = [const { Seat::new() }; 4];
rt::task!(serve(&SEATS[0]), 4096, WORKER_PRIORITY);
rt::task!(serve(&SEATS[1]), 4096, WORKER_PRIORITY);
rt::task!(serve(&SEATS[2]), 4096, URGENT_PRIORITY);
rt::task!(serve(&SEATS[3]), 4096, BACKGROUND_PRIORITY);

pub struct Workers;

impl Settings for Workers {
    const SEATS: &[Seat] = SEATS.split_at(2).0;
}

pub struct Urgent;

impl Settings for Urgent {
    const SEATS: &[Seat] = core::slice::from_ref(&SEATS[2]);
}

struct Background;

impl Settings for Background {
    const SEATS: &[Seat] = core::slice::from_ref(&SEATS[3]);
}

pub type Platform = Rt<Workers>;
pub const PLATFORM: Platform = Rt::PLATFORM;

pub const STORM_INTERRUPTS: u32 = 10_000;

pub fn run_beside(low: fn(), high: fn()) {
    static LOW: Scheduler<Rt<Background>, 1, 1> = Scheduler::new(Rt::PLATFORM, Config::new());
    LOW.start().unwrap();
    LOW.post(low).unwrap();
    high();
    LOW.shutdown();
}
