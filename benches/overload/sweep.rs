//! Answers in time against offered load.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use millpond::{QueuePolicy, ThreadPool};

use crate::arrivals::{self, millis};
use crate::contenders::{Millpond, Pool, Rayon, Tokio};
use crate::figures::{cell, quantile};

/// As multiples of capacity.
pub const LOADS: [f64; 6] = [0.5, 0.8, 1.0, 1.5, 2.0, 3.0];
/// How long a client waits for its answer.
pub const PATIENCE: Duration = Duration::from_millis(50);
/// The wait at which a request is shed. At `PATIENCE`, a FIFO queue would answer just too late.
pub const MAX_DELAY: Duration = Duration::from_millis(45);
/// Long enough for a backlog of `PATIENCE` to build up at 1.5 times capacity.
const WARM_UP: Duration = Duration::from_millis(150);
const WINDOW: Duration = Duration::from_millis(500);
const END: Duration = WARM_UP.saturating_add(WINDOW);

#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    Millpond,
    MillpondFifo,
    Tokio,
    Rayon,
    TokioSkipping,
    RayonSkipping,
}

impl Server {
    const ALL: [Self; 6] = [
        Self::Millpond,
        Self::MillpondFifo,
        Self::Tokio,
        Self::Rayon,
        Self::TokioSkipping,
        Self::RayonSkipping,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Millpond => "millpond, both settings",
            Self::MillpondFifo => "millpond, plain Fifo",
            Self::Tokio => "tokio",
            Self::Rayon => "rayon",
            Self::TokioSkipping => "tokio, skipping stale",
            Self::RayonSkipping => "rayon, skipping stale",
        }
    }

    /// Offers `schedule` to a fresh pool.
    fn turn(self, workers: usize, schedule: &[Duration]) -> Point {
        let builder = ThreadPool::builder().thread_count(workers);
        let start = |builder: millpond::Builder| Millpond(builder.build().unwrap());
        let never = Duration::MAX;
        let trace = match self {
            Self::Millpond => {
                let builder = builder.max_queue_delay(MAX_DELAY).adaptive_lifo(true);
                offer(start(builder), never, schedule)
            }
            Self::MillpondFifo => {
                let builder = builder.queue_policy(QueuePolicy::Fifo);
                offer(start(builder), never, schedule)
            }
            Self::Tokio => offer(Tokio::start(workers), never, schedule),
            Self::Rayon => offer(Rayon::start(workers), never, schedule),
            Self::TokioSkipping => offer(Tokio::start(workers), MAX_DELAY, schedule),
            Self::RayonSkipping => offer(Rayon::start(workers), MAX_DELAY, schedule),
        };
        Point::of(&trace, workers)
    }
}

/// Times count from the start of the turn.
struct Request {
    due: Duration,
    posted: Duration,
    answered: Option<Duration>,
}

/// Posts each request when it is due. One that has waited for `stale` returns without working.
fn offer(pool: impl Pool, stale: Duration, schedule: &[Duration]) -> Vec<Request> {
    let answers: Arc<[OnceLock<Duration>]> = schedule.iter().map(|_| OnceLock::new()).collect();
    let mut posts = Vec::with_capacity(schedule.len());
    let start = Instant::now();
    for (index, &due) in schedule.iter().enumerate() {
        arrivals::wait_until(start, due);
        posts.push(start.elapsed());
        let answers = Arc::clone(&answers);
        pool.post(move || {
            let now = start.elapsed();
            // Nothing counts after the end, so what is left need not take seconds to drain.
            if now < END && now - due < stale {
                arrivals::serve();
                answers[index].set(start.elapsed()).unwrap();
            }
        });
    }
    // A task lets go of its clone whether it runs or expires.
    while Arc::strong_count(&answers) > 1 {
        assert!(start.elapsed() < Duration::from_secs(60), "a task was lost");
        thread::sleep(Duration::from_millis(2));
    }
    let request = |index: usize| Request {
        due: schedule[index],
        posted: posts[index],
        answered: answers[index].get().copied(),
    };
    (0..schedule.len()).map(request).collect()
}

/// One server at one load. Times are in milliseconds.
#[derive(Clone, Copy)]
pub struct Point {
    /// Answers within `PATIENCE`, in percent of capacity.
    pub in_time: f64,
    /// Of all answers, late ones included. It is infinite if there were none.
    pub median: f64,
    p99: f64,
    /// The 99th percentile of how late the generator posted.
    lag: f64,
}

impl Point {
    fn of(trace: &[Request], workers: usize) -> Self {
        let latency = |request: &Request| {
            let answered = request.answered.filter(|at| (WARM_UP..END).contains(at))?;
            Some(millis(answered - request.due))
        };
        let mut latencies: Vec<_> = trace.iter().filter_map(latency).collect();
        if latencies.is_empty() {
            latencies.push(f64::INFINITY);
        }
        let in_time = latencies.iter().filter(|&&ms| ms <= millis(PATIENCE));
        let lags: Vec<_> = trace.iter().map(|r| millis(r.posted - r.due)).collect();
        Self {
            in_time: 100.0 * in_time.count() as f64 / arrivals::capacity(workers, WINDOW),
            median: quantile(&latencies, 0.5),
            p99: quantile(&latencies, 0.99),
            lag: quantile(&lags, 0.99),
        }
    }

    fn median_of(rounds: &[Self]) -> Self {
        let median = |of: fn(&Self) -> f64| quantile(&Vec::from_iter(rounds.iter().map(of)), 0.5);
        Self {
            in_time: median(|point| point.in_time),
            median: median(|point| point.median),
            p99: median(|point| point.p99),
            lag: median(|point| point.lag),
        }
    }
}

pub struct Curve {
    pub server: Server,
    /// One for each of `LOADS`.
    pub points: [Point; LOADS.len()],
}

/// In a round, all servers get the same arrivals, in shuffled order.
pub fn run(workers: usize, rounds: usize) -> Vec<Curve> {
    let mut field = Server::ALL.map(|server| (server, LOADS.map(|_| Vec::new())));
    for round in 0..rounds as u64 {
        for (index, load) in LOADS.into_iter().enumerate() {
            let schedule = [
                arrivals::random(2 * round, workers, load, Duration::ZERO..WARM_UP),
                arrivals::random(2 * round + 1, workers, load, WARM_UP..END),
            ]
            .concat();
            fastrand::shuffle(&mut field);
            for (server, readings) in &mut field {
                readings[index].push(server.turn(workers, &schedule));
            }
        }
    }
    field.sort_by_key(|&(server, _)| server as usize);
    let curve = |(server, readings): (Server, [Vec<Point>; LOADS.len()])| Curve {
        server,
        points: readings.map(|rounds| Point::median_of(&rounds)),
    };
    field.map(curve).into()
}

pub fn print(curves: &[Curve], workers: usize) {
    println!("\nWorkers in each pool: {workers}. Columns are offered loads, in times capacity.");
    let table = |title: &str, cell: fn(&Point) -> String| {
        let loads = LOADS.map(|load| format!("{load}×")).join(" | ");
        println!("\n| {title} | {loads} |");
        println!("|---|{}", "--:|".repeat(LOADS.len()));
        for Curve { server, points } in curves {
            let cells = points.each_ref().map(cell).join(" | ");
            println!("| {} | {cells} |", server.name());
        }
    };
    table("Answered in time, % of capacity", |point| {
        format!("{:.1}", point.in_time)
    });
    table("Median latency, ms", |point| cell(Some(point.median)));
    table("99th percentile, ms", |point| cell(Some(point.p99)));

    let points = curves.iter().flat_map(|curve| &curve.points);
    let lags: Vec<_> = points.map(|point| point.lag).collect();
    let [typical, worst] = [0.5, 1.0].map(|rank| cell(Some(quantile(&lags, rank))));
    println!(
        "\nThe generator posted 99% of requests within {typical} ms of their time in the median \
         cell, and\nwithin {worst} ms in the worst."
    );
    if quantile(&lags, 0.5) > millis(arrivals::SERVICE) {
        eprintln!("overload: the generator lacked a free core, so these figures are distorted");
    }
}
