//! The file of steps, read and checked before anything runs.

use std::fs;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::Deserialize;

use crate::order::{self, Files};
use crate::place::{self, Place};
use crate::quote::shortened;
use crate::{Action, quoted};

/// Room for about 10,000 steps.
const MOST_BYTES: u64 = 1 << 20;
const DEFAULT_MAX_COPIES: usize = 2;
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
    pub(crate) needs: Vec<String>,
    #[serde(default)]
    retries: u32,
    #[serde(default = "default_backoff")]
    #[serde(deserialize_with = "millpond::deserialize_duration")]
    backoff: Duration,
}

fn default_backoff() -> Duration {
    Duration::from_secs(1)
}

impl Step {
    /// Makes its paths the real ones, so that it uses the files that were checked.
    fn locate(&mut self, folder: &Path, own_file: Option<&Place>) -> Result<Files> {
        let name = quoted(&self.name);
        ensure!(!self.name.trim().is_empty(), "a step has an empty name");
        let locate = |key, path: &mut PathBuf, real: fn(&Path, &Path) -> Result<PathBuf>| {
            let shown = quoted(path.display());
            let place = real(folder, path).and_then(|real| {
                *path = real;
                Place::of(path)
            });
            place.map_err(|cause| {
                let cause = shortened(&cause.to_string());
                anyhow!("step {name}: {key} = {shown}: {cause}")
            })
        };
        let from = locate("from", &mut self.from, place::input)?;
        let to = locate("to", &mut self.to, place::output)?;
        ensure!(to != from, "step {name} overwrites its input");
        ensure!(
            Some(&to) != own_file,
            "step {name} overwrites the file of steps"
        );
        Ok(Files { from, to })
    }

    /// The wait before each retry.
    pub(crate) fn backoffs(&self) -> impl Iterator<Item = Duration> + use<> {
        let first = self.backoff;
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
    /// Reads a file of steps, whose paths start at its folder.
    ///
    /// # Errors
    ///
    /// As [`parse`](Self::parse), or if the file is unreadable, is over 1 MiB, or is a step's output.
    pub fn read(file: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        (fs::File::open(file)?.take(MOST_BYTES + 1)).read_to_end(&mut bytes)?;
        let (fits, most) = (bytes.len() as u64 <= MOST_BYTES, MOST_BYTES >> 20);
        ensure!(fits, "a file of steps may have at most {most} MiB");
        let text = str::from_utf8(&bytes).context("it must be saved as UTF-8")?;
        Self::new(text, file.parent().unwrap_or(file), Some(&Place::of(file)?))
    }

    /// Reads TOML, whose paths start at `folder`. It looks at the disk, and changes nothing there.
    ///
    /// # Errors
    ///
    /// Names the first bad value, missing step, clash, cycle or ambiguous order.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        Self::new(text, folder, None)
    }

    fn new(text: &str, folder: &Path, own_file: Option<&Place>) -> Result<Self> {
        let file: File = toml::from_str(text).map_err(|error| brief(&error, text))?;
        let mut steps = file.step;
        ensure!(!steps.is_empty(), "there is no [[step]]");
        let files = steps.iter_mut().map(|step| step.locate(folder, own_file));
        let files = files.collect::<Result<Vec<_>>>()?;
        let needs = order::needs_of(&steps, &files)?;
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

/// TOML's own report quotes the line in full, however long it is.
fn brief(error: &toml::de::Error, text: &str) -> Error {
    let cause = shortened(error.message());
    let Some(span) = error.span() else {
        return anyhow!(cause);
    };
    let before = text.bytes().take(span.start);
    let index = before.filter(|&byte| byte == b'\n').count();
    let line = shortened(text.lines().nth(index).unwrap_or_default().trim());
    let line = line.replace(char::is_control, " ");
    anyhow!("line {}: {cause}\n    {line}", index + 1)
}
