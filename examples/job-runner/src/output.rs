//! A file that appears whole, or not at all.

use std::fs::{self, Metadata};
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

use crate::place;

/// What replaces `path` once it is committed, which syncs it and then its folder. An existing file
/// keeps its permissions, and a new one gets those of `input`, less the umask.
#[cfg_attr(not(unix), allow(unused))]
pub(crate) fn begin(path: &Path, input: &Metadata) -> Result<AtomicWriteFile> {
    // Again, since the plan may have been checked long ago.
    place::check_kind(path)?;
    make_folder(path.parent().context("it names no file")?)?;
    let mut options = AtomicWriteFile::options();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
        options.mode(input.mode() & 0o777);
    }
    Ok(options.open(path)?)
}

fn make_folder(folder: &Path) -> Result<()> {
    let missing = folder.ancestors().take_while(|it| !it.exists()).count();
    fs::create_dir_all(folder)?;
    // Or else a power cut could take a backup's new folder, and keep the overwrite that followed.
    if cfg!(unix) {
        for parent in folder.ancestors().skip(1).take(missing) {
            fs::File::open(Path::new(".").join(parent))?.sync_all()?;
        }
    }
    Ok(())
}
