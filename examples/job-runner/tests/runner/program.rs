//! The built program, in a temporary folder.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;

use flate2::read::GzDecoder;
use millpond_job_runner::Action;
use tempfile::tempdir;

use crate::{runner, step};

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

#[test]
fn a_file_over_the_limit_is_refused_and_a_long_line_is_not_echoed() {
    let (folder, long) = (tempdir().unwrap(), "é".repeat(200_000));
    for (plan, cause) in [
        ("#".repeat(1 << 20), "there is no [[step]]"),
        ("#".repeat((1 << 20) + 1), "at most 1 MiB"),
        (format!("\n{long}"), "line 2"),
        (format!("'{long}' = 1"), "unknown field"),
        (step("a", &long, ""), "is not one of"),
        (
            step("a", "copy", &format!("needs = ['{long}']")),
            "is no step",
        ),
        (step("a", "copy", "").replace("a.in", &long), "too long"),
    ] {
        let output = runner(folder.path(), &plan).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            error.contains(cause) && error.len() < 2_000,
            "{error:.2000}"
        );
    }
}
