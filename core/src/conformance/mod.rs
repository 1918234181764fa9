//! Checks that a [`Platform`] keeps its contract. Run it on every new port, on the target itself.
//!
//! ```
//! use millpond_core::Platform;
//! use millpond_core::conformance::Suite;
//!
//! // Declare it as `static SUITE: Suite<MyPort> = Suite::new(MyPort);`
//! fn conforms<P: Platform>(suite: &'static Suite<P>) -> bool {
//!     suite.run(|check, outcome| println!("{check}: {outcome}"))
//! }
//! ```
//!
//! The suite needs no allocator, spawns one thread, and never panics. It works on one core under
//! strict priorities, whichever of the two threads is the more urgent.
//!
//! # Limits
//!
//! - A pass is evidence, not proof. The suite does not call from an interrupt handler, wait for a
//!   tick counter to wrap, or test memory ordering.
//! - Each of its waits has a timeout and a bound on retries, so a lost wake, a thread that never
//!   starts and a stopped clock are reported. It cannot survive a call that never returns, such as
//!   a `park` that ignores its timeout. The fault is then in the first [`Check`] not reported.
//! - The clock must tick at least every 10 ms, and a woken thread must run within 5 s.

mod alone;
mod outcome;
mod pair;

use core::fmt;

use portable_atomic::{AtomicBool, Ordering::Relaxed};

use self::outcome::Finding;
pub use self::outcome::{Check, Outcome};
use self::pair::{Pair, Side};
use crate::Platform;

/// A platform under test, and the state that the checks share. Put it in a `static`.
pub struct Suite<P: Platform> {
    pair: Pair<P>,
    used: AtomicBool,
}

impl<P: Platform> Suite<P> {
    /// A suite that can be run once.
    pub const fn new(platform: P) -> Self {
        Self {
            pair: Pair::new(platform),
            used: AtomicBool::new(false),
        }
    }

    /// Makes every [`Check`] in order, passes each outcome to `report` as soon as it is known, and
    /// returns whether all passed.
    ///
    /// Call it from a thread, with the kernel running. It blocks for under a second on a sound
    /// platform, and for 10 s more at each wake that is lost. A second call fails every check.
    #[must_use = "it says whether the platform passed"]
    pub fn run(&'static self, mut report: impl FnMut(Check, Outcome)) -> bool {
        let used = self.used.swap(true, Relaxed);
        let mut passed = true;
        let mut record = |check, finding: Option<Finding>| {
            let outcome = match finding {
                _ if used => Outcome::Failed("this suite has been run before"),
                Some(Ok(())) => Outcome::Passed,
                Some(Err(fault)) => Outcome::Failed(fault),
                None => Outcome::Skipped,
            };
            report(check, outcome);
            passed &= outcome == Outcome::Passed;
            outcome == Outcome::Passed
        };

        let platform = &self.pair.platform;
        let steady = record(Check::Clock, (!used).then(|| alone::clock(platform)));
        let finding = steady.then(|| alone::timed_park(platform));
        let timed = record(Check::TimedPark, finding);
        let finding = timed.then(|| alone::early_unpark(platform));
        let keeps_token = record(Check::EarlyUnpark, finding);

        let mut side = None;
        let finding = keeps_token.then(|| self.pair.spawn().map(|ours| side = Some(ours)));
        record(Check::Spawn, finding);
        record(Check::Identity, side.as_ref().map(Side::identity));
        for (check, part) in pair::script() {
            record(check, side.as_ref().filter(|side| side.in_step()).map(part));
        }
        record(Check::LateUnpark, side.and_then(Side::late_unpark));
        passed
    }
}

impl<P: Platform> fmt::Debug for Suite<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite").finish_non_exhaustive()
    }
}
