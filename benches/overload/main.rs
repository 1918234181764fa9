//! Pools with too much to do: `cargo bench -p millpond-benches --bench overload -- [PART]`.

mod arrivals;
mod chart;
mod crowd;
mod sweep;
mod tenants;

// Shared with the peer comparison, which uses all of each.
#[allow(dead_code)]
#[path = "../peers/contenders.rs"]
mod contenders;
#[path = "../peers/figures.rs"]
mod figures;
#[path = "../peers/heap.rs"]
mod heap;
#[allow(dead_code)]
#[path = "../peers/load.rs"]
mod load;
#[path = "../peers/tally.rs"]
mod tally;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, thread};

use clap::{Parser, ValueEnum};

/// Measures overload, fairness and the cost of many groups, and prints Markdown tables.
#[derive(Parser)]
#[command(name = "overload")]
struct Args {
    /// Runs only these parts.
    parts: Vec<Part>,
    /// How many times each measurement is made.
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// The workers of each pool in the sweep. The default leaves one core to the load generator.
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Draws the sweep as an SVG file. A relative path starts at the workspace's root.
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Answers in time against offered load.
    Sweep,
    /// A quiet tenant beside one that floods.
    Tenants,
    /// 100,000 groups, idle and then all busy.
    Crowd,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if !args.bench {
        // `cargo test --all-targets` gets here, with an unoptimised build.
        eprintln!("overload: measures only under `cargo bench`");
        return ExitCode::SUCCESS;
    }
    let wanted = |part| args.parts.is_empty() || args.parts.contains(&part);
    if args.chart.is_some() && !wanted(Part::Sweep) {
        eprintln!("overload: --chart draws the sweep, so add `sweep` to the parts");
        return ExitCode::FAILURE;
    }
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let rounds = args.rounds.get();
    println!("{cores} cores, {rounds} rounds.");

    if wanted(Part::Sweep) {
        let workers = args.workers.map_or((cores - 1).max(1), NonZeroUsize::get);
        let curves = sweep::run(workers, rounds);
        sweep::print(&curves, workers);
        if let Some(path) = &args.chart {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
            if let Err(error) = fs::write(&path, chart::draw(&curves, workers)) {
                eprintln!("overload: cannot write {}: {error}", path.display());
                return ExitCode::FAILURE;
            }
        }
    }
    if wanted(Part::Tenants) {
        tenants::report(cores, rounds);
    }
    if wanted(Part::Crowd) {
        crowd::report(cores, rounds);
    }
    ExitCode::SUCCESS
}
