//! Parallel loops, beside the libraries that are made for them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use paralight::threads::{CpuPinningPolicy, RangeStrategy, ThreadCount, ThreadPoolBuilder};

use crate::contenders::{Contender, Millpond, Pool, Rayon};
use crate::load::Effort;
use crate::loopers::{Body, Looper};
use crate::race::{Entrant, Workload};
use crate::standings::Row;

#[derive(Clone, Copy)]
enum Call {
    For,
    ForOnWorker,
    Map,
    Reduce,
}

pub fn all(workers: usize) -> Vec<Workload> {
    let cheap = |item: &u64| (item ^ (item >> 7)).wrapping_mul(0x9e37_79b9) >> 32;
    let [quick, slow] = [2, 100].map(Effort::micros);
    let uneven = move |item: &u64| {
        if item.is_multiple_of(16) { slow } else { quick }.spend();
        cheap(item)
    };
    let mut all = Vec::new();
    for call in [Call::For, Call::Map, Call::Reduce] {
        let (name, items) = ("cheap", "a million cheap items");
        all.push(workload(workers, call, name, items, 1_000_000, cheap));
        let (name, items) = ("uneven", "1,000 uneven items");
        all.push(workload(workers, call, name, items, 1000, uneven));
    }
    for (suffix, from, call) in [
        ("", "a worker", Call::ForOnWorker),
        ("-outside", "outside", Call::For),
    ] {
        for thousands in [1, 10] {
            let (name, len) = (format!("{thousands}k{suffix}"), thousands * 1000);
            let items = format!("{thousands},000 cheap items, from {from}");
            all.push(workload(workers, call, &name, &items, len, cheap));
        }
    }
    all
}

/// `name` and `items` complete the row's name and its title.
fn workload(
    workers: usize,
    call: Call,
    name: &str,
    items: &str,
    len: usize,
    f: impl Body,
) -> Workload {
    static TOPOLOGY: LazyLock<forkunion::Topology> =
        LazyLock::new(|| forkunion::Topology::new().unwrap());
    let millpond = move || Arc::new(Millpond::start(workers).0);
    let rayon = move || Arc::new(Rayon::start(workers).0);
    let paralight = move |range_strategy| {
        let builder = ThreadPoolBuilder {
            num_threads: ThreadCount::try_from(workers).unwrap(),
            range_strategy,
            cpu_pinning: CpuPinningPolicy::No,
        };
        move || builder.build()
    };
    // In micropool and forkunion, the caller is one of the workers.
    let micropool = move || {
        micropool::ThreadPoolBuilder::default()
            .num_threads(workers - 1)
            .build()
    };
    let forkunion = move || forkunion::spawn(&TOPOLOGY, workers);
    let verb = match call {
        Call::For | Call::ForOnWorker => "for",
        Call::Map => "map",
        Call::Reduce => "reduce",
    };
    let row = Row::new(format!("`parallel_{verb}`, {items}"), "µs");
    Workload::new(format!("{verb}-{name}"), [row], move || {
        let input = Input::new(call, len, f);
        vec![
            input.enter(Contender::Millpond, millpond),
            input.enter(Contender::Rayon, rayon),
            input.enter(Contender::Paralight, paralight(RangeStrategy::Fixed)),
            input.enter(Contender::Paralight, paralight(RangeStrategy::WorkStealing)),
            input.enter(Contender::Micropool, micropool),
            input.enter(Contender::Forkunion, forkunion),
        ]
    })
}

struct Input<F> {
    call: Call,
    f: F,
    items: Vec<u64>,
    /// Where `parallel_for` puts its results.
    slots: Vec<AtomicU64>,
    serial_sum: u64,
}

impl<F: Body> Input<F> {
    fn new(call: Call, len: usize, f: F) -> Arc<Self> {
        let mut random = fastrand::Rng::with_seed(len as u64);
        let items: Vec<u64> = (0..len).map(|_| random.u64(..)).collect();
        Arc::new(Self {
            call,
            f,
            slots: items.iter().map(|_| AtomicU64::new(0)).collect(),
            serial_sum: items.iter().map(f).sum(),
            items,
        })
    }

    /// Each turn has a new pool, since forkunion's threads spin for as long as they live.
    fn enter<L: Looper>(
        self: &Arc<Self>,
        contender: Contender,
        start: impl Fn() -> L + 'static,
    ) -> Entrant {
        let input = self.clone();
        Entrant::on_new_pools(contender, start, move |looper| match input.call {
            Call::ForOnWorker => looper.on_worker(|looper| input.time(looper)),
            _ => input.time(looper),
        })
    }

    /// The microseconds that one loop takes. What it made is checked with the clock stopped.
    fn time(&self, looper: &mut impl Looper) -> f64 {
        let (f, items, slots) = (self.f, &self.items[..], &self.slots[..]);
        let (mut loops, mut values, mut sum) = (0, Vec::new(), 0);
        let start = Instant::now();
        // Short loops run back to back, as a program would run them.
        while loops == 0 || start.elapsed().as_micros() < 200 {
            match self.call {
                Call::For | Call::ForOnWorker => {
                    looper.each(items.len(), move |index| {
                        slots[index].store(f(&items[index]), Relaxed);
                    });
                }
                Call::Map => values = looper.map(items, f),
                Call::Reduce => sum = looper.sum(items, f),
            }
            loops += 1;
        }
        let micros = start.elapsed().as_secs_f64() * 1e6 / f64::from(loops);
        let take = |slot: &AtomicU64| {
            let value = slot.load(Relaxed);
            slot.store(0, Relaxed);
            value
        };
        let made = match self.call {
            Call::For | Call::ForOnWorker => slots.iter().map(take).sum(),
            Call::Map => values.iter().sum(),
            Call::Reduce => sum,
        };
        assert_eq!(made, self.serial_sum);
        micros
    }
}
