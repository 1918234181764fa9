//! The file of steps, read and checked before anything runs.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::{Action, cycle, quoted};

const DEFAULT_MAX_COPIES: usize = 2;
const DEFAULT_BACKOFF: Duration = Duration::from_secs(1);
/// A back-off stops doubling here.
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    max_copies: Option<NonZeroUsize>,
    #[serde(default)]
    step: Vec<Step>,
}

/// One `[[step]]` of the file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// No other step has it.
    pub name: String,
    /// What it does.
    pub action: Action,
    /// The file that it reads.
    pub from: PathBuf,
    /// The file that it writes.
    pub to: PathBuf,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    retries: u32,
    #[serde(default, deserialize_with = "duration")]
    backoff: Option<Duration>,
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Duration>, D::Error> {
    let duration = humantime::parse_duration(&String::deserialize(text)?);
    duration.map(Some).map_err(D::Error::custom)
}

impl Step {
    /// The wait before each retry.
    pub(crate) fn backoffs(&self) -> impl Iterator<Item = Duration> + use<> {
        let first = self.backoff.unwrap_or(DEFAULT_BACKOFF);
        let doubled = move |last: &Duration| last.saturating_mul(2).min(LONGEST_BACKOFF.max(first));
        std::iter::successors(Some(first), move |last| Some(doubled(last)))
            .take(self.retries as usize)
    }
}

/// Steps that can all be run: whatever one needs is there, and none needs itself.
#[derive(Debug)]
pub struct Plan {
    pub(crate) steps: Vec<Step>,
    /// For each step, the positions of those that it waits for.
    pub(crate) needs: Vec<Vec<usize>>,
    pub(crate) max_copies: usize,
}

impl Plan {
    /// Reads TOML, whose paths start at `folder`.
    ///
    /// # Errors
    ///
    /// Names the first bad value, missing step, clash or cycle.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let file: File = toml::from_str(text)?;
        let mut steps = file.step;
        ensure!(!steps.is_empty(), "there is no [[step]]");
        for step in &mut steps {
            let name = quoted(&step.name);
            ensure!(!step.name.trim().is_empty(), "a step has an empty name");
            for (key, path) in [("from", &mut step.from), ("to", &mut step.to)] {
                let is_file = path.file_name().is_some()
                    && !path.to_string_lossy().ends_with(std::path::is_separator);
                let shown = quoted(path.display());
                ensure!(is_file, "step {name}: {key} = {shown} names no file");
                *path = std::path::absolute(folder.join(&path))?;
            }
            ensure!(step.from != step.to, "step {name} overwrites its input");
        }
        let needs = needs_of(&steps)?;
        if let Some(cycle) = cycle::find(&needs) {
            let round = cycle.iter().chain(&cycle[..1]);
            let names = Vec::from_iter(round.map(|&step| quoted(&steps[step].name)));
            bail!("steps wait for each other: {}", names.join(" needs "));
        }
        Ok(Self {
            steps,
            needs,
            max_copies: file.max_copies.map_or(DEFAULT_MAX_COPIES, usize::from),
        })
    }

    /// In the order of the file.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }
}

/// A step needs those that it names, and the one that writes its input.
fn needs_of(steps: &[Step]) -> Result<Vec<Vec<usize>>> {
    let (mut named, mut writers) = (HashMap::new(), HashMap::new());
    for (index, Step { name, to, .. }) in steps.iter().enumerate() {
        let is_new = named.insert(name, index).is_none();
        ensure!(is_new, "two steps are named {}", quoted(name));
        if let Some(other) = writers.insert(to, index) {
            let [other, name] = [&steps[other].name, name].map(quoted);
            bail!(
                "steps {other} and {name} both write {}",
                quoted(to.display())
            );
        }
    }
    let needs = |step: &Step| {
        let find = |need| {
            let missing = || {
                let [name, need] = [&step.name, need].map(quoted);
                format!("step {name} needs {need}, which is no step")
            };
            named.get(need).copied().with_context(missing)
        };
        let writer = writers.get(&step.from).copied().map(Ok);
        step.needs.iter().map(find).chain(writer).collect()
    };
    steps.iter().map(needs).collect()
}
