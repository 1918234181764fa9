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
mod race;
mod table;
mod tally;
mod workloads;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, thread};

use clap::Parser;

/// Compares Millpond with other thread pools, and prints a Markdown table.
#[derive(Parser)]
#[command(name = "peers")]
struct Args {
    /// Runs only the workloads whose name contains one of these.
    filter: Vec<String>,
    /// How many times each contender runs each workload, after one warm-up.
    #[arg(long, value_name = "N", default_value = "11")]
    rounds: NonZeroUsize,
    /// Draws the ratios as an SVG file. A relative path starts at the workspace's root.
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
    let (chosen, others): (Vec<_>, Vec<_>) = catalogue::all(cores)
        .into_iter()
        .partition(|workload| args.filter.is_empty() || workload.matches(&args.filter));
    if chosen.is_empty() {
        eprintln!("peers: no workload matches {:?}. There are:", args.filter);
        for row in others.iter().flat_map(|workload| &workload.rows) {
            eprintln!("  {}", row.name);
        }
        return ExitCode::FAILURE;
    }

    table::print_header(cores, args.rounds);
    let mut results = Vec::new();
    for workload in chosen {
        for result in workload.race(args.rounds) {
            table::print_row(&result);
            results.push(result);
        }
    }

    if let Some(path) = args.chart {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
        if let Err(error) = fs::write(&path, chart::draw(&results, cores)) {
            eprintln!("peers: cannot write {}: {error}", path.display());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
