//! Pools on a clock that moves only when a test moves it.

use std::path::Path;
use std::{env, fs};

use millpond::{Builder, Spawner, TaskOptions, ThreadPool};
use millpond_tests::{Gate, Probe, millis};

/// Text that means something in one format or another.
pub const AWKWARD: [&str; 7] = [
    "a\"} 9 #",
    "two\nlines\r\n# EOF\n",
    "ends in \\",
    "\\n",
    "{\"ph\":\"X\"},",
    "naïve\t水\u{2028}🦀",
    "",
];

/// One worker, with timings.
pub fn timed() -> Builder {
    ThreadPool::builder().thread_count(1).collect_timings(true)
}

pub fn start(builder: Builder) -> (ThreadPool<Probe>, Probe) {
    let clock = Probe::new();
    (builder.build_on(clock.clone()).unwrap(), clock)
}

pub fn label(text: &'static str) -> TaskOptions {
    TaskOptions::new().label(text)
}

pub fn taking(clock: &Probe, ms: u64) -> impl FnOnce() + Send + use<> {
    let clock = clock.clone();
    move || clock.advance(millis(ms))
}

/// Starts a task that lasts until the gate opens.
pub fn hold(spawner: &Spawner<Probe>, options: TaskOptions) -> Gate {
    let gate = Gate::new();
    spawner.post_with(options, gate.waiter()).unwrap();
    gate.wait_for(1);
    gate
}

/// Leaves `text` in the folder `MILLPOND_SAMPLES`, if that is set, for another program to parse.
pub fn keep_sample(name: &str, text: &str) {
    if let Some(folder) = env::var_os("MILLPOND_SAMPLES") {
        fs::write(Path::new(&folder).join(name), text).unwrap();
    }
}
