//! The settings file.

use std::fs;

use millpond_http_service::Config;

use crate::harness::{program, scratch, unless_hung};

#[test]
fn a_file_changes_only_the_keys_that_it_has() {
    let read = |text: &str| format!("{:?}", Config::parse(text).unwrap());
    let built_in = include_str!("../../service.toml");
    assert_eq!(read(""), read(built_in));

    let whole = (built_in.replace("thread_count = 0", "thread_count = 1"))
        .replace("[every_tenant]", "[every_tenant]\nmax_running = 4");
    // As Notepad saves it.
    let partial = "\u{feff}[pool]\r\nthread_count = 1\r\n[every_tenant]\r\nmax_running = 4";
    assert_eq!(read(partial), read(&whole));
    assert_ne!(read(partial), read(""));
}

#[tokio::test]
async fn the_program_says_briefly_what_is_wrong_with_a_file() {
    let folder = scratch("settings");
    let path = folder.join("bad settings.toml");
    let long = |form: &str, part: &str| form.replace('*', &part.repeat(300_000)).into_bytes();
    for (bytes, fault) in [
        (&b"[pool]\nthread_cuont = 2"[..], "`thread_cuont`"),
        (b"self_test_every = 'soon'", "self_test_every"),
        (b"self_test_every = '5M'", "ambiguous"),
        (b"header_timeout = '0s'", "header_timeout"),
        (b"body_timeout = '2 days'", "at most a day"),
        (b"max_connections = 0", "`max_connections` must be"),
        (b"max_tenant_mib = 7", "at least 8"),
        (b"[every_tenant]\nweight = 'x'", "every_tenant.weight"),
        (b"[every_tenant]\nweight = 0", "[every_tenant]"),
        (b"[requests]\nweight = 0", "[requests]"),
        (b"[tenants.a]\nweight = 10001", r#"[tenants."a"]"#),
        (b"[tenants.'']", "name is empty"),
        (b"[pool]\nstack_size = 8", "[pool]"),
        (b"# \x1b[31m", "line 1"),
        (&long("\n\n* oops", "é"), "line 3"),
        (&long("* = 1", "x"), "unknown field"),
        (&long("\"*\" = 1", "\\n"), "unknown field"),
        (&long("max_connections = '*'", "x"), "max_connections"),
        (&long("[tenants.*]", "x"), "name is too long"),
        (&vec![b'#'; (1 << 20) + 1], "at most 1 MiB"),
        (b"\xff\xfe[\0", "UTF-8"),
    ] {
        fs::write(&path, bytes).unwrap();
        let mut program = program(&path);
        let ended = program.env("RUST_LIB_BACKTRACE", "0").output();
        let ended = unless_hung(ended).await.unwrap();
        assert!(!ended.status.success());
        let report = String::from_utf8(ended.stderr).unwrap();
        assert!(report.len() < 4000 && !report.contains('\x1b'), "{fault}");
        let named = report.contains("bad settings.toml");
        assert!(named && report.contains(fault), "{report}");
    }
    fs::remove_dir_all(folder).unwrap();
}
