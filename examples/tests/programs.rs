//! Runs the examples as a user would. `checksum` is compared with GNU `sha256sum` 9.0 or later.
#![cfg(target_os = "linux")]

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;

static CHECKSUM: LazyLock<PathBuf> = LazyLock::new(|| build("checksum"));

fn build(example: &str) -> PathBuf {
    // With the features that `cargo test` chose, so that nothing is compiled again.
    let build = escargot::CargoBuild::new().arg("--workspace");
    let build = build.example(example);
    build.run().unwrap().path().to_owned()
}

/// A command that is ended, and so fails, if it hangs.
fn limited(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.arg("60").arg(program);
    command
}

fn checksum(dir: &Path) -> Command {
    let mut command = limited(&*CHECKSUM);
    command.arg(dir);
    command
}

fn sha256sum(dir: &Path) -> Command {
    let script = r#"find "$0" -type f -print0 | LC_ALL=C sort -z | xargs -0r sha256sum"#;
    let mut command = limited("sh");
    command.args(["-c", script]).arg(dir);
    command
}

/// A folder in which each file holds its own name.
fn folder_of(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> TempDir {
    let dir = TempDir::new().unwrap();
    for name in names {
        let path = dir.path().join(OsStr::from_bytes(name.as_ref()));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, name).unwrap();
    }
    dir
}

fn stdout(output: &Output) -> String {
    output.stdout.escape_ascii().to_string()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn lines(output: &Output) -> usize {
    output.stdout.iter().filter(|&&byte| byte == b'\n').count()
}

#[track_caller]
fn assert_matches_sha256sum(dir: &Path, files: usize) {
    let ours = checksum(dir).output().unwrap();
    assert_eq!(stderr(&ours), "");
    assert_eq!(ours.status.code(), Some(0));
    assert_eq!(stdout(&ours), stdout(&sha256sum(dir).output().unwrap()));
    assert_eq!(lines(&ours), files);
}

#[test]
fn odd_names_are_printed_as_sha256sum_prints_them() {
    let names: [&[u8]; 10] = [
        b"new\nline",
        b"carriage\rreturn",
        b"back\\slash",
        b"folder\n\\/plain",
        b" two  spaces ",
        b"tab\tand'\"quotes",
        b"not\xff\xfeutf8",
        "étang 池".as_bytes(),
        b"-",
        b".hidden",
    ];
    assert_matches_sha256sum(folder_of(names).path(), names.len());
}

#[test]
fn files_come_in_the_byte_order_of_their_paths() {
    let names = ["a/b", "a.txt", "a-b/c", "a0", "B", "a/a/z", "a/a b"];
    let dir = folder_of(names);
    assert_matches_sha256sum(dir.path(), names.len());
    assert_matches_sha256sum(&dir.path().join(""), names.len());
}

#[test]
fn order_holds_when_a_large_file_is_overtaken_by_more_than_a_window() {
    let dir = folder_of((0..2500).map(|n| format!("small/{n}")));
    let large: Vec<u8> = (0..3_000_001_u32).map(|n| (n % 251) as u8).collect();
    fs::write(dir.path().join("large"), large).unwrap();
    fs::write(dir.path().join("empty"), "").unwrap();
    assert_matches_sha256sum(dir.path(), 2502);
}

#[test]
fn an_empty_folder_prints_nothing() {
    assert_matches_sha256sum(TempDir::new().unwrap().path(), 0);
}

#[test]
fn links_and_special_files_are_left_out() {
    let dir = folder_of(["real/file"]);
    let links = [
        ("real/file", "to-file"),
        ("real", "to-folder"),
        (".", "loop"),
        ("nowhere", "dangling"),
    ];
    for (target, link) in links {
        symlink(target, dir.path().join(link)).unwrap();
    }
    let fifo = limited("mkfifo").arg(dir.path().join("fifo")).status();
    assert!(fifo.unwrap().success());
    assert_matches_sha256sum(dir.path(), 1);

    let refused = checksum(&dir.path().join("to-folder")).output().unwrap();
    assert_eq!((refused.status.code(), lines(&refused)), (Some(1), 0));
    assert!(stderr(&refused).contains("to-folder: is a symbolic link"));
    assert_matches_sha256sum(&dir.path().join("to-folder/"), 1);
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_hashed() {
    const NOBODY: u32 = 65534;
    let dir = folder_of(["in/a", "in/locked-file", "in/locked-folder/b", "in/z"]);
    let input = dir.path().join("in");
    // Root reads anything, so it runs both programs as another user, who needs a copy to reach.
    let program = dir.path().join("checksum");
    let copied = limited("cp").arg(&*CHECKSUM).arg(&program).status();
    assert!(copied.unwrap().success());
    let opened = limited("chmod")
        .arg("-Rf")
        .arg("a+rX")
        .arg(dir.path())
        .status();
    assert!(opened.unwrap().success());
    let set_mode = |name, mode| fs::set_permissions(input.join(name), Permissions::from_mode(mode));
    set_mode("locked-file", 0).unwrap();
    set_mode("locked-folder", 0).unwrap();
    let is_root = File::open(input.join("locked-file")).is_ok();
    let run = |command: &mut Command| {
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(dir.path()).output().unwrap()
    };

    let ours = run(limited(program).arg(&input));
    let theirs = run(&mut sha256sum(&input));
    set_mode("locked-folder", 0o700).unwrap();

    assert_eq!((ours.status.code(), lines(&ours)), (Some(1), 2));
    assert_eq!(stdout(&ours), stdout(&theirs));
    assert!(stderr(&ours).contains("in/locked-file: Permission denied"));
    assert!(stderr(&ours).contains("in/locked-folder: Permission denied"));
}

#[test]
fn a_missing_folder_is_named() {
    let dir = TempDir::new().unwrap();
    let output = checksum(&dir.path().join("absent")).output().unwrap();
    assert_eq!((output.status.code(), lines(&output)), (Some(1), 0));
    assert!(stderr(&output).contains("absent: No such file or directory"));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly_and_abandons_the_work_in_flight() {
    let dir = folder_of(["a"]);
    // Sparse, and far too large to hash within the time limit.
    let huge = File::create(dir.path().join("huge")).unwrap();
    huge.set_len(1 << 40).unwrap();
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let output = checksum(dir.path()).stdout(writer).output().unwrap();
    assert_eq!(stderr(&output), "");
    assert_eq!(output.status.code(), Some(0));
}

#[test]
fn any_other_failure_to_write_is_an_error() {
    let dir = folder_of(["a"]);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = checksum(dir.path()).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("No space left on device"));
}

#[test]
fn a_timeline_is_written_on_request_and_a_bad_path_is_named_first() {
    let (dir, out) = (folder_of(["a", "b"]), TempDir::new().unwrap());
    let run = |name| {
        let mut command = checksum(dir.path());
        command.arg("--timeline").arg(out.path().join(name));
        command.output().unwrap()
    };
    let (good, bad) = (run("trace.json"), run("absent/trace.json"));
    assert_eq!((good.status.code(), lines(&good)), (Some(0), 2));
    let trace = fs::read_to_string(out.path().join("trace.json")).unwrap();
    assert!(trace.contains(r#""name":"hash""#), "{trace}");
    assert_eq!((bad.status.code(), lines(&bad)), (Some(1), 0));
    assert!(stderr(&bad).contains("absent/trace.json: No such file"));
}

#[test]
fn overload_shows_a_different_outcome_for_each_policy() {
    let output = limited(build("overload")).output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    let text = String::from_utf8(output.stdout).unwrap();
    let (worker, caller) = ("ran on the worker", "ran on the caller");
    let expected = [
        ["reject", worker, worker, "rejected", "rejected"],
        ["caller_runs", worker, worker, caller, caller],
        ["discard", worker, worker, "discarded", "discarded"],
        ["block", worker, worker, worker, worker],
        ["evict_lowest", worker, "evicted", "rejected", worker],
    ];
    assert_eq!(text.lines().count(), expected.as_flattened().len());
    for (line, expected) in text.lines().zip(expected.as_flattened()) {
        assert!(line.contains(expected), "no {expected:?} in {line:?}");
    }
}

#[test]
fn io_context_gives_the_prime_counts_in_the_order_asked_for() {
    let output = limited(build("io_context")).output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    let report = stdout(&output);
    assert!(report.contains("[78498, 9592, 1229]"), "{report}");
}
