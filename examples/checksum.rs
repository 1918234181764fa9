//! Hashes a folder on a bounded pool: `cargo run --release --example checksum -- DIR`.
//!
//! It prints what `find DIR -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum` would.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish};
use millpond::{RejectionPolicy, TaskContext, TaskHandle, ThreadPool};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

/// The most files in flight. Results are printed in order, so some wait behind a large file.
const WINDOW: usize = 1024;

/// Prints the SHA-256 of every regular file under a folder, in path order, as sha256sum does.
#[derive(Parser)]
#[command(name = "checksum")]
struct Args {
    /// The folder to hash. Symbolic links are not followed.
    dir: PathBuf,
}

fn main() -> ExitCode {
    let Args { dir } = Args::parse();
    let mut report = Report::new(&dir);
    match hash_folder(&dir, &mut report) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        Err(error) => report.fail(error),
        Ok(()) => {}
    }
    report.exit_code
}

fn hash_folder(dir: &Path, report: &mut Report) -> io::Result<()> {
    if dir.is_symlink() {
        let dir = dir.display();
        let advice = format!("{dir}: is a symbolic link; write {dir}/ to hash its folder");
        return Err(io::Error::other(advice));
    }
    let pool = ThreadPool::builder()
        // Back-pressure: when the queues are full, the walk below waits for the workers.
        .max_queue_size(64)
        .rejection_policy(RejectionPolicy::Block)
        // If we return early, dropping the pool cancels whatever is left.
        .drain_on_shutdown(false)
        .build()
        .map_err(io::Error::other)?;

    let mut in_flight = VecDeque::with_capacity(WINDOW);
    for file in regular_files(dir) {
        let path = match file {
            Ok(file) => file.into_path(),
            Err(error) => {
                report.fail(error);
                continue;
            }
        };
        let input = path.clone();
        in_flight.push_back((path, pool.handle(move |task| sha256(&input, task))));

        while in_flight.len() == WINDOW || in_flight.front().is_some_and(|f| f.1.is_finished()) {
            let (path, digest) = in_flight.pop_front().expect("the window is not empty");
            report.print(&path, digest)?;
        }
    }
    for (path, digest) in in_flight {
        report.print(&path, digest)?;
    }
    Ok(())
}

/// Walks in the byte order of whole paths, holding only the listings of the open folders.
fn regular_files(dir: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    fn sort_key(entry: &DirEntry) -> impl Iterator<Item = &u8> {
        let slash = entry.file_type().is_dir().then_some(&b'/');
        entry.file_name().as_encoded_bytes().iter().chain(slash)
    }
    WalkDir::new(dir)
        .sort_by(|a, b| sort_key(a).cmp(sort_key(b)))
        .into_iter()
        .filter(|entry| entry.as_ref().map_or(true, |e| e.file_type().is_file()))
}

fn sha256(path: &Path, task: &TaskContext) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = [0; 64 * 1024];
    // A running task is never interrupted, so a long one should ask whether it is still wanted.
    while !task.is_cancelled() {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(hex::encode(hasher.finalize())),
            Ok(length) => hasher.update(&buffer[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("cancelled"))
}

/// Everything the user sees.
struct Report {
    progress: ProgressBar,
    output_is_terminal: bool,
    exit_code: ExitCode,
}

impl Report {
    fn new(dir: &Path) -> Self {
        let progress = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        if !progress.is_hidden() {
            progress.set_length(regular_files(dir).flatten().count() as u64);
        }
        Self {
            progress,
            output_is_terminal: io::stdout().is_terminal(),
            exit_code: ExitCode::SUCCESS,
        }
    }

    /// Waits for a digest and prints it. Only a failure to write ends the run.
    fn print(&mut self, path: &Path, digest: TaskHandle<io::Result<String>>) -> io::Result<()> {
        let digest = digest.join().map_err(io::Error::other)?;
        self.progress.inc(1);
        match digest {
            Ok(digest) if self.output_is_terminal => {
                self.progress.suspend(|| write_line(&digest, path))
            }
            Ok(digest) => write_line(&digest, path),
            Err(error) => {
                self.fail(format_args!("{}: {error}", path.display()));
                Ok(())
            }
        }
    }

    fn fail(&mut self, error: impl std::fmt::Display) {
        self.exit_code = ExitCode::FAILURE;
        // If even this cannot be written, the exit code is all that is left.
        let complain = || writeln!(io::stderr(), "checksum: {error}");
        self.progress.suspend(complain).ok();
    }
}

/// sha256sum escapes three bytes in a name, and starts the line with a backslash if it did.
fn write_line(digest: &str, path: &Path) -> io::Result<()> {
    let raw = path.as_os_str().as_encoded_bytes();
    let mut name = Vec::with_capacity(raw.len());
    for &byte in raw {
        match byte {
            b'\\' => name.extend(br"\\"),
            b'\n' => name.extend(br"\n"),
            b'\r' => name.extend(br"\r"),
            _ => name.push(byte),
        }
    }
    let marker: &[u8] = if name == raw { b"" } else { br"\" };
    io::stdout().write_all(&[marker, digest.as_bytes(), b"  ", &name, b"\n"].concat())
}
