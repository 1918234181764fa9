//! Hashes a folder through a pipeline: `cargo run --release --example checksum -- DIR`.
//!
//! It prints what `find DIR -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum` would.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish};
use millpond::{CancelSource, PipelineError, TaskOptions, ThreadPool};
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
    /// Writes what the workers did to this file, for Perfetto to show.
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let mut report = Report::new(&args.dir);
    match run(&args, &mut report) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        Err(error) => report.fail(error),
        Ok(()) => {}
    }
    report.exit_code
}

fn run(Args { dir, timeline }: &Args, report: &mut Report) -> io::Result<()> {
    if dir.is_symlink() {
        let dir = dir.display();
        let advice = format!("{dir}: is a symbolic link; write {dir}/ to hash its folder");
        return Err(io::Error::other(advice));
    }
    let create = |path: &PathBuf| File::create(path).map_err(|error| about(path, error));
    let timeline = timeline.as_ref().map(create).transpose()?;
    let builder = ThreadPool::builder().record_timeline(timeline.as_ref().map_or(0, |_| 100_000));
    let (pool, stop) = (
        builder.build().map_err(io::Error::other)?,
        CancelSource::new(),
    );

    let hash = |file: walkdir::Result<DirEntry>| {
        let path = file.map_err(io::Error::other)?.into_path();
        let digest = sha256(&path, &stop).map_err(|error| about(&path, error))?;
        Ok(line(&digest, &path))
    };
    let print = |line| report.print(line).inspect_err(|_| stop.cancel());
    let spawner = pool.with(TaskOptions::new().label("hash"));
    match spawner
        .pipeline(regular_files(dir))
        .window(WINDOW)
        .run(hash, print)
    {
        Ok(()) => pool.shutdown(),
        Err(PipelineError::Sink(error)) => return Err(error),
        Err(error) => return Err(io::Error::other(error)),
    }
    timeline.map_or(Ok(()), |file| pool.write_timeline(file))
}

fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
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

fn sha256(path: &Path, stop: &CancelSource) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = [0; 64 * 1024];
    // A running item is never interrupted, so a long one should ask whether it is still wanted.
    while !stop.is_cancelled() {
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

    /// Only a failure to write ends the run.
    fn print(&mut self, line: io::Result<Vec<u8>>) -> io::Result<()> {
        self.progress.inc(1);
        let write = |line| io::stdout().write_all(line);
        match &line {
            Ok(line) if self.output_is_terminal => self.progress.suspend(|| write(line))?,
            Ok(line) => write(line)?,
            Err(error) => self.fail(error),
        }
        Ok(())
    }

    fn fail(&mut self, error: impl std::fmt::Display) {
        self.exit_code = ExitCode::FAILURE;
        // If even this cannot be written, the exit code is all that is left.
        let complain = || writeln!(io::stderr(), "checksum: {error}");
        self.progress.suspend(complain).ok();
    }
}

/// sha256sum escapes three bytes in a name, and starts the line with a backslash if it did.
fn line(digest: &str, path: &Path) -> Vec<u8> {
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
    [marker, digest.as_bytes(), b"  ", &name, b"\n"].concat()
}
