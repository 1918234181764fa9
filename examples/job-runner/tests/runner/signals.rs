//! Stopping the program.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGINT, SIGTERM, c_int, sighandler_t};
use tempfile::tempdir;

use crate::{runner, step};

/// Signals a run that has one step writing and another backing off, and returns its exit code.
#[allow(unsafe_code)]
fn stop(on_hangup: sighandler_t, signals: &[c_int]) -> Option<i32> {
    let folder = tempdir().unwrap();
    let at = |name| folder.path().join(name);
    // It is sparse, and takes minutes to hash.
    let long = File::create(at("long.in")).unwrap();
    long.set_len(256 << 30).unwrap();
    fs::write(at("long.out"), "old").unwrap();
    let plan = step("long", "hash", "") + &step("absent", "copy", "retries = 1\nbackoff = '30s'");
    let mut command = runner(folder.path(), &plan);
    command.args(["--workers", "2"]).stdout(Stdio::piped());
    // SAFETY: `signal` may be called between a fork and an exec.
    unsafe {
        command.pre_exec(move || {
            libc::signal(SIGHUP, on_hangup);
            Ok(())
        })
    };
    let mut child = command.spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut lines = lines.map(Result::unwrap);
    let first = lines.next().unwrap();
    assert!(first.starts_with(r#"retrying "absent" in 30s: cannot read"#));

    for &signal in signals {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(child.id() as _, signal) }, 0);
    }
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    let expected = [
        "0 of 2 done",
        r#"cancelled "absent""#,
        r#"cancelled "long""#,
    ];
    assert_eq!(lines, expected);
    assert_eq!(fs::read(at("long.out")).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    child.wait().unwrap().code()
}

#[test]
fn each_signal_cancels_the_run_and_leaves_no_other_file() {
    assert_eq!(stop(SIG_DFL, &[SIGINT]), Some(130));
    // `timeout` and a closing terminal send theirs twice.
    assert_eq!(stop(SIG_DFL, &[SIGTERM, SIGTERM]), Some(143));
    assert_eq!(stop(SIG_DFL, &[SIGHUP, SIGHUP]), Some(129));
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    assert_eq!(stop(SIG_IGN, &[SIGHUP, SIGTERM]), Some(143));
}
