//! No file is lost to a plan's order, to another name for it, or to an output.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use millpond_job_runner::Action;
use tempfile::{TempDir, tempdir};

use crate::runner;

/// A folder in which `a` holds "old" and `new` holds "new".
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        let disk = Self(tempdir().unwrap());
        fs::write(disk.at("a"), "old").unwrap();
        fs::write(disk.at("new"), "new").unwrap();
        disk
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    /// With one worker, steps that nothing orders run as they are listed.
    fn run(&self, steps: &[String]) {
        let mut runner = runner(self.0.path(), &steps.concat());
        let output = runner.args(["--workers", "1"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn refuses(&self, steps: &[String], cause: &str) {
        let output = runner(self.0.path(), &steps.concat()).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.contains(cause), "{error}");
        assert_eq!(self.read("a"), "old");
    }
}

fn copy(name: &str, from: &str, to: &str, needs: &[&str]) -> String {
    format!("[[step]]\nname='{name}'\naction='copy'\nfrom='{from}'\nto='{to}'\nneeds={needs:?}\n")
}

#[test]
fn a_backup_and_an_overwrite_in_no_stated_order_are_refused() {
    let disk = Disk::new();
    let backup = |needs| copy("backup", "a", "bak", needs);
    let install = || copy("install", "new", "a", &[]);
    let advice = r#"give "install" `needs = ["backup"]`"#;
    disk.refuses(&[backup(&[]), install()], advice);
    // This would put the backup last, but only by way of a guess.
    let check = copy("check", "a", "seen", &[]);
    disk.refuses(&[backup(&["check"]), install(), check], advice);
    assert!(!disk.at("bak").exists());
}

#[test]
fn a_stated_order_wins_however_the_steps_are_listed() {
    let backup = |needs| copy("backup", "a", "bak", needs);
    let install = |needs| copy("install", "new", "a", needs);
    let between = |from, needs| copy("between", from, "b", needs);
    for (steps, saved) in [
        (vec![backup(&[]), install(&["backup"])], "old"),
        (vec![install(&["backup"]), backup(&[])], "old"),
        (vec![backup(&["install"]), install(&[])], "new"),
        (
            vec![
                install(&["between"]),
                between("new", &["backup"]),
                backup(&[]),
            ],
            "old",
        ),
        (
            vec![backup(&[]), between("bak", &[]), install(&["between"])],
            "old",
        ),
    ] {
        let disk = Disk::new();
        disk.run(&steps);
        assert_eq!([disk.read("bak"), disk.read("a")], [saved, "new"]);
    }
}

#[test]
fn a_chain_can_be_run_again_and_a_failed_backup_stops_the_overwrite() {
    let disk = Disk::new();
    for from in ["a", "new"] {
        disk.run(&[copy("1", from, "b", &[]), copy("2", "b", "c", &[])]);
        assert_eq!(disk.read("c"), disk.read(from));
    }
    let plan = copy("backup", "gone", "bak", &[]) + &copy("install", "new", "a", &["backup"]);
    let output = runner(disk.0.path(), &plan).output().unwrap();
    assert_eq!((output.status.code(), &*disk.read("a")), (Some(1), "old"));
}

#[test]
fn no_other_name_for_an_input_lets_its_step_replace_it() {
    let disk = Disk::new();
    symlink(".", disk.at("here")).unwrap();
    symlink("a", disk.at("soft")).unwrap();
    fs::hard_link(disk.at("a"), disk.at("hard")).unwrap();
    let absolute = disk.at("a").display().to_string();
    for name in ["out/../a", "here/a", "out/../here/a", "hard", &absolute] {
        disk.refuses(&[copy("s", "a", name, &[])], "overwrites its input");
        disk.refuses(&[copy("s", name, "a", &[])], "overwrites its input");
    }
    for name in ["soft", "out/../soft"] {
        disk.refuses(&[copy("s", name, "a", &[])], "overwrites its input");
    }
    assert!(!disk.at("out").exists());
}

#[test]
fn no_other_name_for_an_output_to_come_hides_it() {
    for name in [
        "x/../out/deep/b",
        "folder/deep/b",
        "folder/deep/../deep/b",
        "file",
        "absolute",
    ] {
        let disk = Disk::new();
        symlink("out", disk.at("folder")).unwrap();
        symlink("folder/deep/b", disk.at("file")).unwrap();
        let name = name.replace("absolute", disk.at("out/deep/b").to_str().unwrap());
        let write = || copy("write", "a", "out/deep/b", &[]);
        if name != "file" {
            disk.refuses(&[write(), copy("too", "new", &name, &[])], "both write");
        }
        disk.run(&[copy("read", &name, "c", &[]), write()]);
        assert_eq!(disk.read("c"), "old");
    }
}

#[test]
fn only_regular_files_are_used_and_the_file_of_steps_is_never_written() {
    let disk = Disk::new();
    symlink("a", disk.at("link")).unwrap();
    symlink("nothing", disk.at("dangling")).unwrap();
    symlink("loop", disk.at("loop")).unwrap();
    fs::create_dir(disk.at("folder")).unwrap();
    let made = Command::new("mkfifo").arg(disk.at("fifo")).status();
    assert!(made.unwrap().success());
    for (from, to, cause) in [
        ("new", "jobs.toml", "overwrites the file of steps"),
        ("new", "x/../jobs.toml", "overwrites the file of steps"),
        ("new", "link", "is a link"),
        ("new", "dangling", "is a link"),
        ("new", "folder", "is a folder"),
        ("new", "fifo", "special file"),
        ("new", "a/b", "ot a directory"),
        ("fifo", "a", "special file"),
        ("loop", "a", "link"),
    ] {
        disk.refuses(&[copy("s", from, to, &[])], cause);
    }
    // As if it had appeared since the plan was checked.
    let late = Action::Copy.perform(&disk.at("new"), &disk.at("link"), &|| false);
    assert!(late.is_err() && disk.at("link").is_symlink());
}

#[test]
fn an_output_keeps_its_permissions_and_a_new_one_gets_its_inputs() {
    let disk = Disk::new();
    for (file, mode) in [("a", 0o600), ("new", 0o4700)] {
        fs::set_permissions(disk.at(file), Permissions::from_mode(mode)).unwrap();
    }
    disk.run(&[copy("1", "new", "a", &[]), copy("2", "new", "b", &[])]);
    let mode = |file| disk.at(file).metadata().unwrap().permissions().mode() & 0o7777;
    assert_eq!((mode("a"), mode("b")), (0o600, 0o700));
    assert_eq!(disk.read("a"), "new");
}

#[test]
fn a_name_that_only_looks_like_a_shells_can_be_written() {
    let disk = Disk::new();
    disk.run(&[copy("1", "a", "~$b", &[]), copy("2", "a", "./~/b", &[])]);
    assert_eq!([disk.read("~$b"), disk.read("~/b")], ["old", "old"]);
}
