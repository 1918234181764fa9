//! The background job: a periodic check that what is compressed comes back the same.

use std::io::Read;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use millpond::{TaskOptions, ThreadPool};
use prometheus_client::metrics::counter::Counter;

use crate::counters::Counters;
use crate::gzip::gzip;

/// Runs it every `period` until the pool stops.
pub(crate) fn schedule(pool: &ThreadPool, period: Duration, to: &Counters) -> anyhow::Result<()> {
    let (passed, failed) = (to.self_test_passed.clone(), to.self_test_failed.clone());
    // A low priority would starve under a flood. A low weight only slows it down.
    let group = pool.group().weight(1).build()?;
    let labelled = group.with(TaskOptions::new().label("self-test"));
    labelled.post_every(period, move || {
        let sample = b"water over the weir\n".repeat(1000);
        let member = gzip(&sample, Compression::best(), &Counter::default()).unwrap_or_default();
        let mut copy = Vec::new();
        match GzDecoder::new(&member[..]).read_to_end(&mut copy) {
            Ok(_) if copy == sample => passed.inc(),
            _ => failed.inc(),
        };
    })?;
    Ok(())
}
