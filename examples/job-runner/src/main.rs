//! The command line, and all that the user sees.

mod signals;

use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Error, Result};
use async_signal::Signal;
use clap::Parser;
use futures::StreamExt;
use indicatif::ProgressBar;
use millpond::{CancelSource, TaskContext, ThreadPool};
use millpond_job_runner::{Outcome, Plan, Site, Step, quoted, run};

const NOTHING_RAN: u8 = 2;

/// Runs a file of steps that hash, compress and copy files.
#[derive(Parser)]
#[command(name = "runjobs")]
struct Args {
    /// The steps, in TOML. Their paths start at this file's folder.
    file: PathBuf,
    /// How many steps may run at once [default: one a core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
}

fn main() -> ExitCode {
    run_file(&Args::parse()).unwrap_or_else(|error| {
        writeln!(io::stderr(), "runjobs: {error:#}").ok();
        ExitCode::from(NOTHING_RAN)
    })
}

fn run_file(Args { file, workers }: &Args) -> Result<ExitCode> {
    let plan = Plan::read(file).with_context(|| file.display().to_string())?;
    let workers = workers.map_or(0, usize::from);
    let pool = ThreadPool::builder().thread_count(workers).build()?;

    // Every worker may be inside a step, so signals are heard by a thread of their own.
    static STOPPED_BY: OnceLock<Signal> = OnceLock::new();
    let (source, listener) = (CancelSource::new(), ThreadPool::new(1));
    let (token, mut signals) = (source.token(), signals::listen()?);
    listener.spawn_future(async move {
        while let Some(Ok(signal)) = signals.next().await {
            // A second Ctrl-C does not wait for a step that is stuck. Other signals often come twice.
            if STOPPED_BY.set(signal).is_err() && signal == Signal::Int {
                process::exit(signals::exit_code(signal).into());
            }
            source.cancel();
        }
    });

    let total = plan.steps().len();
    let terminal = Arc::new(Terminal(ProgressBar::new(total as u64)));
    let done = run(&plan, &pool, &token, &terminal);
    terminal.0.finish_and_clear();
    terminal.say(format_args!("{done} of {total} done"));
    Ok(match STOPPED_BY.get() {
        _ if done == total => ExitCode::SUCCESS,
        Some(&signal) => ExitCode::from(signals::exit_code(signal)),
        None => ExitCode::FAILURE,
    })
}

/// A line for each event, above a bar if there is a terminal to draw it on.
struct Terminal(ProgressBar);

impl Terminal {
    /// A reader that has gone is no reason to stop the steps.
    fn say(&self, line: fmt::Arguments<'_>) {
        self.0.suspend(|| writeln!(io::stdout(), "{line}")).ok();
    }
}

impl Site for Terminal {
    fn attempt(&self, step: &Step, task: &TaskContext) -> Result<()> {
        (step.action).perform(&step.from, &step.to, &|| task.is_cancelled())
    }

    fn will_retry(&self, Step { name, .. }: &Step, error: &Error, backoff: Duration) {
        let (name, backoff) = (quoted(name), humantime::format_duration(backoff));
        self.say(format_args!("retrying {name} in {backoff}: {error:#}"));
    }

    fn ended(&self, Step { name, .. }: &Step, outcome: &Outcome) {
        self.0.inc(1);
        let name = quoted(name);
        match outcome {
            Outcome::Done => self.say(format_args!("done {name}")),
            Outcome::Failed(error) => self.say(format_args!("failed {name}: {error:#}")),
            Outcome::Skipped(need) => {
                self.say(format_args!("skipped {name}: needs {}", quoted(need)))
            }
            Outcome::Cancelled => self.say(format_args!("cancelled {name}")),
        }
    }
}
