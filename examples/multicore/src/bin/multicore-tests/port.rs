//! What the shared cases need of the harts.

use millpond_core::{Config, Platform as _, Scheduler};
use millpond_multicore::Harts;

use crate::cases::fixture::millis;

pub type Platform = Harts;
pub const PLATFORM: Platform = Harts;

/// Few, since a host with fewer cores than harts preempts the holders of spin locks.
pub const STORM_INTERRUPTS: u32 = 1_000;

/// It may take the hart's wake token, which is safe in a case: no pool is waiting on that hart.
pub fn sleep(milliseconds: u32) {
    let until = Harts.now() + millis(milliseconds.into());
    while Harts.now() < until {
        Harts.park(&Harts.current(), Some(until - Harts.now()));
    }
}

/// The pool has two harts. That leaves this one, which takes the interrupts too, and one more.
pub fn run_beside(low: fn(), high: fn()) {
    static SPARE: Scheduler<Harts, 1, 1> = Scheduler::new(Harts, Config::new());
    SPARE.start().unwrap();
    SPARE.post(high).unwrap();
    low();
    SPARE.shutdown();
}
