//! The environment variables that replay a run.

use std::env;

pub(super) const SEED_VARIABLE: &str = "MILLPOND_SEED";
pub(super) const SCHEDULE_VARIABLE: &str = "MILLPOND_SCHEDULE";

pub(super) fn variable(name: &str) -> Option<String> {
    let text = env::var_os(name).filter(|text| !text.is_empty())?;
    Some(text.to_string_lossy().into_owned())
}

#[track_caller]
pub(super) fn seed() -> Option<u64> {
    let text = variable(SEED_VARIABLE)?;
    match text.trim().parse() {
        Ok(seed) => Some(seed),
        Err(error) => panic!("{SEED_VARIABLE}={text:?} is not a seed: {error}"),
    }
}
