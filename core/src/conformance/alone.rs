//! The checks that need one thread. The rest rely on these to bound their own waits.

use core::time::Duration;

use super::Finding;
use crate::{Instant, Lock, Platform};

/// The timeout of a park that an unpark should end.
pub(super) const LONG_TIMEOUT: Duration = Duration::from_secs(10);
/// A park that lasts this long was ended by its timeout, even if the platform rounded that down.
pub(super) const TOO_LONG: Duration = Duration::from_secs(5);
pub(super) const MOMENT: Duration = Duration::from_millis(1);
/// Spurious wakes are allowed, so no one park proves anything.
const TRIES: usize = 16;

pub(super) fn clock<P: Platform>(platform: &P) -> Finding {
    let me = platform.current();
    let mut latest = Instant::ZERO;
    for _ in 0..TRIES {
        for _ in 0..32 {
            let now = platform.now();
            if now < latest {
                return Err("the clock went backwards");
            }
            latest = now;
        }
        platform.park(&me, Some(MOMENT));
    }
    Ok(())
}

pub(super) fn timed_park<P: Platform>(platform: &P) -> Finding {
    const TIMEOUT: Duration = Duration::from_millis(20);
    let me = platform.current();
    for _ in 0..TRIES {
        P::unpark(&me);
        platform.park(&me, Some(TIMEOUT));
        match time_a_park(platform, &me, TIMEOUT) {
            slept if slept >= TOO_LONG => return Err("a 20 ms park took over 5 s by the clock"),
            slept if slept >= TIMEOUT / 2 => return Ok(()),
            _ => {}
        }
    }
    Err("park never sleeps, it leaves the token set, or the clock is slow or stopped")
}

pub(super) fn early_unpark<P: Platform>(platform: &P) -> Finding {
    let me = platform.current();
    let lock = P::Lock::UNLOCKED;
    for _ in 0..TRIES {
        P::unpark(&me);
        // Taking a lock must leave the token alone.
        lock.with(|| ());
        if time_a_park(platform, &platform.current(), LONG_TIMEOUT) >= TOO_LONG {
            return Err("an unpark that came before the park was forgotten");
        }
    }
    Ok(())
}

/// Gives less urgent threads a turn. A stale token may end one park, so it tries again.
pub(super) fn nap<P: Platform>(platform: &P, me: &P::Thread) {
    let _slept = (0..TRIES).any(|_| time_a_park(platform, me, MOMENT) >= MOMENT);
}

pub(super) fn time_a_park<P: Platform>(platform: &P, me: &P::Thread, limit: Duration) -> Duration {
    let start = platform.now();
    platform.park(me, Some(limit));
    platform.now() - start
}
