//! Which file a path means, whether it exists yet or not.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf, is_separator};

use anyhow::{Result, bail, ensure};
use file_id::{FileId, get_file_id};

/// Equal for any two paths to one file.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    /// The file itself, or else the nearest folder above it that exists.
    nearest: FileId,
    /// The way from there.
    rest: PathBuf,
}

impl Place {
    /// `path` must be resolved, unless it exists.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        for above in path.ancestors() {
            if let Some(nearest) = if_found(get_file_id(above))? {
                let rest = path.strip_prefix(above)?.to_owned();
                return Ok(Self { nearest, rest });
            }
        }
        bail!("no part of it exists")
    }

    pub(crate) fn exists(&self) -> bool {
        self.rest.as_os_str().is_empty()
    }
}

/// The real path of a file to read.
pub(crate) fn input(folder: &Path, path: &Path) -> Result<PathBuf> {
    check_spelling(path)?;
    let path = resolve(folder.join(path))?;
    check_kind(&path)?;
    Ok(path)
}

/// The real path of a file to write. Links to folders are followed, but a link to a file is refused:
/// either the link or its target would be lost.
pub(crate) fn output(folder: &Path, path: &Path) -> Result<PathBuf> {
    check_spelling(path)?;
    let mut real = resolve(folder.join(path.with_file_name(".")))?;
    real.extend(path.file_name());
    check_kind(&real)?;
    Ok(real)
}

/// Refuses whatever is at `path`, unless it is a regular file.
pub(crate) fn check_kind(path: &Path) -> Result<()> {
    let found = if_found(fs::symlink_metadata(path))?;
    match found.as_ref().map(Metadata::file_type) {
        Some(kind) if kind.is_symlink() => bail!("it is a link: name its target, or remove it"),
        Some(kind) if kind.is_dir() => bail!("it is a folder"),
        Some(kind) if !kind.is_file() => bail!("it is a special file, such as a FIFO or a device"),
        _ => Ok(()),
    }
}

fn check_spelling(path: &Path) -> Result<()> {
    let text = path.to_string_lossy();
    let last = text.rsplit(is_separator).next();
    ensure!(!matches!(last, Some("" | "." | "..")), "it names no file");
    // A file may have such a name, as Word's `~$notes.docx` does. A folder hardly ever has.
    let mut parts = path.components();
    if let Some(Component::Normal(first)) = parts.next()
        && (parts.next().is_some() || first == "~")
        && let Some(sign @ ('~' | '$' | '%')) = first.to_string_lossy().chars().next()
    {
        bail!(
            "`{sign}` is not expanded: write the path in full, or `./` first if that is its name"
        );
    }
    Ok(())
}

/// With no `..` and no link. `fs::canonicalize` would fail on a path, or a link, to what a step has yet
/// to make.
fn resolve(path: PathBuf) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    'links: for _ in 0..=MOST_LINKS {
        let (mut real, mut parts) = (PathBuf::new(), path.components());
        while let Some(part) = parts.next() {
            match part {
                Component::ParentDir => _ = real.pop(),
                _ => real.push(part),
            }
            if real.is_symlink() {
                let mut next = real.with_file_name(real.read_link()?);
                next.extend(parts);
                path = next;
                continue 'links;
            }
        }
        return Ok(real);
    }
    bail!("it leads through more than {MOST_LINKS} links")
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
