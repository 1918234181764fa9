//! Runs the tests' corpus of bugs under `mock::check` and under shuttle, and prints Markdown.
//!
//! `cargo bench -p millpond-bugs` prints both tables. Add `-- seeds` or `-- speed` for one.

mod on_mock;
mod on_shuttle;

use std::env;
use std::ops::Range;
use std::process::Command;

use cpu_time::ProcessTime;

use self::on_shuttle::Scheduler;

const SEARCHES: u64 = 11;
const SEEDS_IN_A_SEARCH: u64 = 1000;
const TIMED_PROGRAMS: [&str; 2] = ["lost_update", "two_preemptions_among_ten"];
const TIMED_ROUNDS: u64 = 5;
const SEEDS_IN_A_ROUND: u64 = 2000;

#[derive(Clone, Copy)]
enum Tool {
    Mock,
    Shuttle(Scheduler),
}

const TOOLS: [(&str, Tool); 3] = [
    ("Millpond", Tool::Mock),
    ("shuttle, random", Tool::Shuttle(Scheduler::Random)),
    ("shuttle, PCT", Tool::Shuttle(Scheduler::Pct)),
];

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|it| it != "--bench"));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => {
            print_seeds();
            print_speed();
        }
        ["seeds"] => print_seeds(),
        ["speed"] => print_speed(),
        ["search", tool, program, round] => {
            let number = |text: &str| text.parse::<usize>().expect("the parent passes numbers");
            let seeds = nth_range(number(round) as u64, SEEDS_IN_A_SEARCH);
            let needed = match TOOLS[number(tool)].1 {
                Tool::Mock => on_mock::search(number(program), seeds),
                Tool::Shuttle(scheduler) => scheduler.search(number(program), seeds),
            };
            needed.inspect(|needed| print!("{needed}"));
        }
        _ => {
            eprintln!("expected `seeds`, `speed` or nothing, and not {arguments:?}");
            std::process::exit(2);
        }
    }
}

fn nth_range(n: u64, len: u64) -> Range<u64> {
    n * len..(n + 1) * len
}

fn print_header(first: &str) {
    println!("| {first} | {} |", TOOLS.map(|(name, _)| name).join(" | "));
    println!("|---|{}", "--:|".repeat(TOOLS.len()));
}

fn print_seeds() {
    println!("Runs until the bug is found: the median, and the worst, of {SEARCHES} searches.");
    println!("A dash is a search that found nothing in {SEEDS_IN_A_SEARCH} runs.\n");
    print_header("Bug");
    let mut always_found = [0; TOOLS.len()];
    for (program, name) in on_mock::names().enumerate() {
        print!("| `{name}` |");
        for (tool, always_found) in always_found.iter_mut().enumerate() {
            let mut needed = Vec::from_iter((0..SEARCHES).map(|it| search(tool, program, it)));
            needed.sort_by_key(|it| it.unwrap_or(u64::MAX));
            let (median, worst) = (needed[needed.len() / 2], needed[needed.len() - 1]);
            *always_found += usize::from(worst.is_some());
            let cell = |runs: Option<u64>| runs.map_or("-".to_owned(), |it| it.to_string());
            print!(" {} ({}) |", cell(median), cell(worst));
        }
        println!();
    }
    let totals = always_found.map(|count| count.to_string()).join(" | ");
    println!("| Found in every search | {totals} |\n");
}

/// In a process of its own, since a failure leaks the mock's threads, and shuttle prints it.
fn search(tool: usize, program: usize, round: u64) -> Option<u64> {
    let child = Command::new(env::current_exe().expect("the benchmark has a path"))
        .arg("search")
        .args([tool.to_string(), program.to_string(), round.to_string()])
        .output()
        .expect("the benchmark can start itself");
    let errors = String::from_utf8_lossy(&child.stderr);
    assert!(child.status.success(), "a search crashed:\n{errors}");
    let needed = String::from_utf8_lossy(&child.stdout);
    (!needed.is_empty()).then(|| needed.parse().expect("a search prints a number"))
}

fn print_speed() {
    println!("Runs of a fixed twin in a CPU second: the median of {TIMED_ROUNDS} rounds.\n");
    print_header("Program");
    let programs = on_mock::names().enumerate();
    for (program, name) in programs.filter(|(_, name)| TIMED_PROGRAMS.contains(name)) {
        let rates = TOOLS.map(|(_, tool)| {
            let mut rates = Vec::from_iter((0..TIMED_ROUNDS).map(|it| rate(tool, program, it)));
            rates.sort_by(f64::total_cmp);
            format!("{:.0}", rates[rates.len() / 2])
        });
        println!("| `{name}` | {} |", rates.join(" | "));
    }
}

fn rate(tool: Tool, program: usize, round: u64) -> f64 {
    let (start, seeds) = (ProcessTime::now(), nth_range(round, SEEDS_IN_A_ROUND));
    match tool {
        Tool::Mock => on_mock::run_fixed(program, seeds),
        Tool::Shuttle(scheduler) => scheduler.run_fixed(program, seeds),
    }
    SEEDS_IN_A_ROUND as f64 / start.elapsed().as_secs_f64()
}
