//! What a step does to the disk.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{output, quoted};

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
    /// Replaces `to` whole, or leaves it as it was. Its folder is made if need be.
    ///
    /// # Errors
    ///
    /// If a file cannot be read or written, or `is_cancelled`, which is asked before every 64 KiB.
    pub fn perform(self, from: &Path, to: &Path, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
        let reading = || format!("cannot read {}", quoted(from.display()));
        let writing = || format!("cannot write {}", quoted(to.display()));
        let input = File::open(from).with_context(reading)?;
        let metadata = input.metadata().with_context(reading)?;
        // Any early return discards it.
        let mut output = output::begin(to, &metadata).with_context(writing)?;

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
        output.commit().with_context(writing)
    }
}
