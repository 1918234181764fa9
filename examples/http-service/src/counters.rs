//! What the service counts beside the pool's own metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

pub(crate) struct Counters {
    pub(crate) compressed_bytes: Counter,
    pub(crate) uploads_refused: Counter,
    pub(crate) self_test_passed: Counter,
    pub(crate) self_test_failed: Counter,
    pub(crate) registry: Registry,
}

impl Counters {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::default();
        let mut counter = |name, help| {
            let counter = Counter::default();
            registry.register(name, help, counter.clone());
            counter
        };
        Self {
            compressed_bytes: counter("compressed_bytes", "Bytes of bodies compressed"),
            uploads_refused: counter("uploads_refused", "Bodies refused for lack of memory"),
            self_test_passed: counter("self_test_passed", "Self-tests that passed"),
            self_test_failed: counter("self_test_failed", "Self-tests that failed"),
            registry,
        }
    }
}
