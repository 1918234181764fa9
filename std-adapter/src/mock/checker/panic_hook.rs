//! Only the process's panic hook is told where a panic began.

use std::sync::Once;
use std::{panic, thread};

use crate::platform::simulation::Member;

/// The hook that was there before still gets every panic, except those of a quiet run.
pub(super) fn install() {
    static INSTALLED: Once = Once::new();
    if thread::panicking() {
        return; // `set_hook` would panic.
    }
    INSTALLED.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let is_quiet = Member::checking(|me| {
                let payload = info.payload();
                let formatted = payload.downcast_ref::<String>().map(String::as_str);
                let message = formatted.or(payload.downcast_ref().copied());
                let mut world = me.world();
                world.raise_panic(info.location().map(ToString::to_string), message);
                // A second panic during the first may abort, and then there is no report.
                world.rules.is_quiet && !world.threads[me.id].unwinding
            });
            if is_quiet != Some(true) {
                earlier(info);
            }
        }));
    });
}
