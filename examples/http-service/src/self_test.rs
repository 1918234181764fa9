//! The background job: a periodic check that what is compressed comes back the same.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use millpond::ThreadPool;

#[derive(Default)]
pub(crate) struct SelfTest {
    pub(crate) passed: AtomicU64,
    pub(crate) failed: AtomicU64,
}

impl SelfTest {
    /// Runs it every `period` until the pool stops.
    pub(crate) fn schedule(self: Arc<Self>, pool: &ThreadPool, period: Duration) -> io::Result<()> {
        // A low priority would starve under a flood. A low weight only slows it down.
        let group = pool.group().name("self-test").weight(1).build();
        let group = group.expect("the weight is in range");
        let timer = group.post_every(period, move || self.run());
        timer.map(drop).map_err(io::Error::other)
    }

    fn run(&self) {
        let sample = b"water over the weir\n".repeat(1000);
        let outcome = match round_trip(&sample) {
            Ok(copy) if copy == sample => &self.passed,
            _ => &self.failed,
        };
        outcome.fetch_add(1, Relaxed);
    }
}

fn round_trip(sample: &[u8]) -> io::Result<Vec<u8>> {
    let mut copy = Vec::new();
    GzDecoder::new(GzEncoder::new(sample, Compression::best())).read_to_end(&mut copy)?;
    Ok(copy)
}
