//! Timing one row.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::{Duration, Instant};

const TIME_FOR_A_ROW: Duration = Duration::from_millis(200);
const LEAST_SAMPLES: usize = 3;

pub struct Race {
    pub contender: String,
    pub filters: Vec<String>,
}

impl Race {
    pub fn has(&self, row: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|it| row.contains(it))
    }

    pub fn time<T: Hash>(&self, row: &str, mut work: impl FnMut() -> T) {
        if !self.has(row) {
            return;
        }
        let (output, mut samples, began) = (work(), Vec::new(), Instant::now());
        while samples.len() < LEAST_SAMPLES || began.elapsed() < TIME_FOR_A_ROW {
            let start = Instant::now();
            let output = black_box(work());
            samples.push(start.elapsed());
            drop(output);
        }
        self.report(row, samples, output);
    }

    pub fn report(&self, row: &str, mut samples: Vec<Duration>, output: impl Hash) {
        samples.sort_unstable();
        let median = samples[samples.len() / 2].as_secs_f64() * 1e6;
        let mut digest = DefaultHasher::new();
        output.hash(&mut digest);
        println!(
            "{}\t{row}\t{median}\t#{:x}",
            self.contender,
            digest.finish()
        );
    }
}

/// The same scattered number for the same `n`.
pub fn scatter(n: u64) -> u64 {
    let n = n.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (n ^ n >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 16
}
