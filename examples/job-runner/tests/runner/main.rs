//! The job runner: its file, its scheduling on the mock, and the program on a real disk.

mod plans;
mod program;
mod scheduling;

/// A `[[step]]` that reads and writes files named for it.
fn step(name: &str, action: &str, more: &str) -> String {
    format!(
        "[[step]]\nname = '{name}'\naction = '{action}'\nfrom = '{name}.in'\nto = '{name}.out'\n{more}\n"
    )
}
