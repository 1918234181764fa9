//! What a step does to the disk.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::quoted;

const CHUNK: u64 = 64 << 10;

/// Each makes one file from another.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub enum Action {
    /// Writes the SHA-256, as a line of hexadecimal.
    Hash,
    /// Writes gzip.
    Compress,
    /// Writes the same bytes.
    Copy,
}

impl TryFrom<String> for Action {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match &*text.trim().to_lowercase() {
            "hash" => Ok(Self::Hash),
            "compress" => Ok(Self::Compress),
            "copy" => Ok(Self::Copy),
            _ => Err(format!(
                "{} is not one of hash, compress and copy",
                quoted(text)
            )),
        }
    }
}

impl Action {
    /// Replaces `to` whole, or leaves it as it was. It gets the permissions of `from`, and its folder
    /// is made if need be.
    ///
    /// # Errors
    ///
    /// If a file cannot be read or written, or `is_cancelled`, which is asked before every 64 KiB.
    pub fn perform(self, from: &Path, to: &Path, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
        let reading = || format!("cannot read {}", quoted(from.display()));
        let writing = || format!("cannot write {}", quoted(to.display()));
        let input = File::open(from).with_context(reading)?;
        let folder = to.parent().with_context(writing)?;
        fs::create_dir_all(folder).with_context(writing)?;
        // Any early return removes it.
        let mut output = tempfile::NamedTempFile::new_in(folder).with_context(writing)?;

        let pour = |sink: &mut dyn FnMut(&[u8]) -> io::Result<()>| {
            let mut chunk = Vec::new();
            loop {
                ensure!(!is_cancelled(), "cancelled");
                chunk.clear();
                let read = (&input).take(CHUNK).read_to_end(&mut chunk);
                if read.with_context(reading)? == 0 {
                    return Ok(());
                }
                sink(&chunk).with_context(writing)?;
            }
        };
        match self {
            Self::Hash => {
                let mut hasher = Sha256::new();
                pour(&mut |chunk| {
                    hasher.update(chunk);
                    Ok(())
                })?;
                writeln!(output, "{}", hex::encode(hasher.finalize())).with_context(writing)?;
            }
            Self::Compress => {
                let mut encoder = GzEncoder::new(&mut output, Compression::default());
                pour(&mut |chunk| encoder.write_all(chunk))?;
                encoder.finish().with_context(writing)?;
            }
            Self::Copy => pour(&mut |chunk| output.write_all(chunk))?,
        }
        let permissions = input.metadata().with_context(reading)?.permissions();
        (output.as_file().set_permissions(permissions)).with_context(writing)?;
        output.persist(to).with_context(writing)?;
        Ok(())
    }
}
