//! The background job: a periodic check that what is compressed comes back the same.

use std::io::{self, Read};
use std::time::Duration;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use millpond::{TaskOptions, ThreadPool};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

pub(crate) struct SelfTest {
    passed: Counter,
    failed: Counter,
}

impl SelfTest {
    pub(crate) fn counted_in(registry: &mut Registry) -> Self {
        let [passed, failed] = ["passed", "failed"].map(|outcome| {
            let (counter, help) = (Counter::default(), format!("Self-tests that {outcome}"));
            registry.register(format!("self_test_{outcome}"), help, counter.clone());
            counter
        });
        Self { passed, failed }
    }

    /// Runs it every `period` until the pool stops.
    pub(crate) fn schedule(self, pool: &ThreadPool, period: Duration) -> io::Result<()> {
        // A low priority would starve under a flood. A low weight only slows it down.
        // It has no name, which a tenant could share in the metrics.
        let group = pool.group().weight(1).build();
        let group = group.expect("the weight is in range");
        let labelled = group.with(TaskOptions::new().label("self-test"));
        let timer = labelled.post_every(period, move || self.run());
        timer.map(drop).map_err(io::Error::other)
    }

    fn run(&self) {
        let sample = b"water over the weir\n".repeat(1000);
        let outcome = match round_trip(&sample) {
            Ok(copy) if copy == sample => &self.passed,
            _ => &self.failed,
        };
        outcome.inc();
    }
}

fn round_trip(sample: &[u8]) -> io::Result<Vec<u8>> {
    let mut copy = Vec::new();
    GzDecoder::new(GzEncoder::new(sample, Compression::best())).read_to_end(&mut copy)?;
    Ok(copy)
}
