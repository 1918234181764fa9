//! Millpond beside other pools: `cargo bench -p millpond-benches --bench peers -- [FILTER]`.
//!
//! Every pool has default settings and one worker a core, unless a row says otherwise. In each
//! round every contender takes one turn, in a shuffled order, so that noise falls on all alike.

mod catalogue;
mod chart;
mod contenders;
mod figures;
mod forks;
mod futures;
mod heap;
mod load;
mod loops;
mod one_core;
mod race;
mod table;
mod tally;
mod workloads;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, thread};

use clap::Parser;

use crate::race::Workload;

/// Compares Millpond with other thread pools, and prints a Markdown table.
#[derive(Parser)]
#[command(name = "peers")]
struct Args {
    /// Runs only the workloads whose name contains one of these.
    filter: Vec<String>,
    /// How many times each contender runs each workload, after one warm-up.
    #[arg(long, value_name = "N", default_value = "11")]
    rounds: NonZeroUsize,
    /// How many times to go through all the workloads. A floor must hold in each.
    #[arg(long, value_name = "N", default_value = "1")]
    runs: NonZeroUsize,
    /// How many workers each pool has. By default, one a core.
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Draws the first run's ratios as an SVG file. A relative path starts at the workspace's root.
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if !args.bench {
        // `cargo test --all-targets` gets here, with an unoptimised build.
        eprintln!("peers: measures only under `cargo bench`");
        return ExitCode::SUCCESS;
    }
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = args.workers.map_or(cores, NonZeroUsize::get);
    let chosen = || {
        let is_chosen = |it: &Workload| args.filter.is_empty() || it.matches(&args.filter);
        catalogue::all(workers).into_iter().filter(is_chosen)
    };
    if chosen().next().is_none() {
        eprintln!("peers: no workload matches {:?}. There are:", args.filter);
        for row in catalogue::all(workers)
            .iter()
            .flat_map(|workload| &workload.rows)
        {
            eprintln!("  {}", row.name);
        }
        return ExitCode::FAILURE;
    }

    let run = |number| {
        let race = |workload: Workload| {
            eprintln!("run {number}: {}", workload.rows[0].name);
            workload.race(args.rounds)
        };
        Vec::from_iter(chosen().flat_map(race))
    };
    let runs = Vec::from_iter((1..=args.runs.get()).map(run));
    println!(
        "{workers} workers on {cores} cores, {} rounds. Lower figures are better.",
        args.rounds
    );
    println!(
        "A ratio is a peer's figure over Millpond's: the best peer's, unless the floor names one.\n"
    );
    table::print(&runs);

    if let Some(path) = args.chart {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
        if let Err(error) = fs::write(&path, chart::draw(&runs[0], cores)) {
            eprintln!("peers: cannot write {}: {error}", path.display());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
