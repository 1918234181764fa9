//! Millpond beside other pools: `cargo bench -p millpond-benches --bench peers -- [NAME]...`.
//!
//! Every pool has default settings and one worker a core, unless a row says otherwise. In each
//! round every contender takes one turn, in a shuffled order, so that noise falls on all alike.

mod by_hand;
mod catalogue;
mod chart;
mod contenders;
mod cores;
mod figures;
mod forks;
mod futures;
mod groups;
mod heap;
mod load;
mod loopers;
mod loops;
mod race;
mod sharing;
mod standings;
mod table;
mod tally;
mod workloads;

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::{fs, io, thread};

use clap::Parser;

use crate::cores::FAR_FROM_NANOS;
use crate::race::Workload;

/// The rounds are spread over passes through the table, so that a row meets the cores at both distances.
const ROUNDS_A_PASS: usize = 3;

/// Compares Millpond with other thread pools, and prints a Markdown table.
#[derive(Parser)]
#[command(name = "peers")]
struct Args {
    /// Runs only the workloads with these names. `core-*` stands for all that start with `core-`.
    names: Vec<String>,
    /// How many turns each contender has at each workload.
    #[arg(long, value_name = "N", default_value = "9")]
    rounds: NonZeroUsize,
    /// How many workers each pool has. By default, one a core.
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Puts the table into docs/performance.md, and redraws docs/speed.svg and docs/urgent.svg.
    #[arg(long, conflicts_with = "names")]
    write_docs: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    }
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
    let mut workloads = catalogue::all(workers);
    let is_known = |pattern: &&String| workloads.iter().any(|it| matches(pattern, &it.name));
    if let Some(unknown) = args.names.iter().find(|it| !is_known(it)) {
        eprintln!("peers: no workload is named {unknown}. There are:");
        for workload in &workloads {
            eprintln!("  {:<18}{}", workload.name, workload.standings[0].row.title);
        }
        return ExitCode::FAILURE;
    }
    if !args.names.is_empty() {
        workloads.retain(|it| args.names.iter().any(|pattern| matches(pattern, &it.name)));
    }

    let rounds = args.rounds.get();
    for done in (0..rounds).step_by(ROUNDS_A_PASS) {
        eprint!("pass {}:", done / ROUNDS_A_PASS + 1);
        for workload in &mut workloads {
            eprint!(" {}", workload.name);
            workload.race(ROUNDS_A_PASS.min(rounds - done), cores);
        }
        eprintln!();
    }
    let report = format!(
        "{workers} workers on {cores} cores, {rounds} rounds. A pair of figures is near / far: with a \
         cache line's round trip\nunder {FAR_FROM_NANOS} ns, and over it.\n\n{}",
        table::markdown(&workloads)
    );
    print!("{report}");
    if args.write_docs
        && let Err(error) = write_docs(&report, &workloads, cores)
    {
        eprintln!("peers: cannot update the docs: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn write_docs(report: &str, workloads: &[Workload], cores: usize) -> io::Result<()> {
    const MARKER: &str = "<!-- peers -->\n";
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let page = docs.join("performance.md");
    let text = fs::read_to_string(&page)?;
    let [before, _, after] = Vec::from_iter(text.split(MARKER))[..] else {
        return Err(io::Error::other(
            "performance.md needs a marker on each side of its table",
        ));
    };
    fs::write(page, format!("{before}{MARKER}\n{report}\n{MARKER}{after}"))?;
    fs::write(docs.join("speed.svg"), chart::speed(workloads, cores))?;
    fs::write(docs.join("urgent.svg"), chart::urgent(workloads, cores))
}
