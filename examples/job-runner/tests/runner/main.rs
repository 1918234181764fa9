//! The job runner: its file, its scheduling on the mock, and the program on a real disk.

#[cfg(unix)]
mod files;
mod plans;
mod program;
mod scheduling;
#[cfg(unix)]
mod signals;

use std::fs;
use std::path::Path;
use std::process::Command;

fn runner(folder: &Path, plan: &str) -> Command {
    let file = folder.join("jobs.toml");
    fs::write(&file, plan).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_runjobs"));
    command.arg(file);
    command
}

/// A `[[step]]` that reads and writes files named for it.
fn step(name: &str, action: &str, more: &str) -> String {
    format!(
        "[[step]]\nname = '{name}'\naction = '{action}'\nfrom = '{name}.in'\nto = '{name}.out'\n{more}\n"
    )
}
