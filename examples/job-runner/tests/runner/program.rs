//! The built program, in a temporary folder.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use flate2::read::GzDecoder;
use millpond_job_runner::Action;
use tempfile::tempdir;

use crate::step;

fn runner(folder: &Path, plan: &str) -> Command {
    let file = folder.join("jobs.toml");
    fs::write(&file, plan).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_runjobs"));
    command.arg(file);
    command
}

#[test]
fn the_sample_makes_its_files() {
    let (folder, readme) = (tempdir().unwrap(), "0123456789".repeat(20_000));
    let at = |path| folder.path().join(path);
    fs::write(at("README.md"), &readme).unwrap();
    fs::write(at("LICENSE-MIT"), "abc").unwrap();
    fs::write(at("more.in"), "abc").unwrap();
    let plan = include_str!("../../jobs.toml").replace("../../", "") + &step("more", "hash", "");

    let output = runner(folder.path(), &plan).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(output.stdout.ends_with(b"5 of 5 done\n"), "{output:?}");
    let packed = File::open(at("out/release/README.md.gz")).unwrap();
    assert_eq!(io::read_to_string(GzDecoder::new(packed)).unwrap(), readme);
    assert_eq!(fs::read(at("out/release/LICENSE")).unwrap(), b"abc");
    let of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n";
    assert_eq!(fs::read_to_string(at("more.out")).unwrap(), of_abc);
}

#[test]
fn a_bad_plan_runs_nothing_and_a_failed_step_stops_no_other() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a.in"), "").unwrap();
    for (need, code) in [("nothing", 2), ("a", 1)] {
        let plan = step("a", "copy", "") + &step("b", "copy", &format!("needs = ['{need}']"));
        let output = runner(folder.path(), &plan).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        assert_eq!(folder.path().join("a.out").exists(), code == 1);
    }
}

#[test]
fn a_cancelled_action_leaves_the_old_file_and_no_other() {
    let folder = tempdir().unwrap();
    let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
    fs::write(&from, vec![0; 200_000]).unwrap();
    fs::write(&to, "old").unwrap();
    for action in [Action::Hash, Action::Compress, Action::Copy] {
        let has_asked = Cell::new(false);
        action
            .perform(&from, &to, &|| has_asked.replace(true))
            .unwrap_err();
        assert_eq!(fs::read(&to).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_a_back_off() {
    let folder = tempdir().unwrap();
    let plan = step("absent", "copy", "retries = 1\nbackoff = '30s'");
    let mut child = runner(folder.path(), &plan)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(
        lines
            .next()
            .unwrap()
            .starts_with(r#"retrying "absent" in 30s: cannot read"#)
    );

    let interrupt = format!("kill -INT {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &interrupt])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(
        Vec::from_iter(lines),
        [r#"cancelled "absent""#, "0 of 1 done"]
    );
    assert_eq!(child.wait().unwrap().code(), Some(130));
}
