//! The settings file.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, future};

use hyper::StatusCode;
use millpond_http_service::{Config, serve_with};
use tokio::net::TcpListener;
use tokio::process::Command;

use crate::harness::{hold_worker, of_tenant, start_pool, unless_hung};

/// As Notepad saves it.
const FILE: &str = "\u{feff}max_tenants = 0\r
self_test_every = '1 Millisecond'\r
[pool]\r
thread_count = 1\r
max_queue_size = 50\r
collect_timings = true\r
[every_tenant]\r
max_queue_size = 1\r
[tenants.\"Café Olé\"]\r
weight = 30";

#[tokio::test]
async fn a_listed_tenant_always_has_a_place_and_the_settings_of_every_tenant() {
    let config = Config::parse(FILE).unwrap();
    let (pool, client) = start_pool(config.pool.build().unwrap(), config.settings).await;
    let waiting = of_tenant("pending", "Café Olé");
    assert_eq!(client.read(&waiting).await, Some(0));
    client.until_at_least("self_test_passed_total", 1).await;

    let held = hold_worker(&pool).await;
    let first = tokio::spawn(client.compress("/batch", Some("Café Olé")));
    client.until_at_least(&waiting, 1).await;
    for tenant in ["Café Olé", "unlisted"] {
        let status = client.compress("/batch", Some(tenant)).await;
        assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
    }
    drop(held);
    assert_eq!(first.await.unwrap(), StatusCode::OK);
    let timed = r#"millpond_run_time_seconds_count{priority="low"}"#;
    assert_eq!(client.read(timed).await, Some(1));
}

#[test]
fn a_file_changes_only_the_keys_that_it_has() {
    let read = |text: &str| format!("{:?}", Config::parse(text).unwrap());
    assert_eq!(read(""), read(include_str!("../../service.toml")));

    let mut expected = Config::default();
    expected.pool = expected.pool.thread_count(1);
    expected.settings.every_tenant = toml::from_str("weight = 10\nmax_running = 4").unwrap();
    let partial = read("[pool]\nthread_count = 1\n[every_tenant]\nmax_running = 4");
    assert_eq!(partial, format!("{expected:?}"));
    assert!(partial.contains("max_queue_size: 16"), "{partial}");

    let mut lifted = Config::default();
    lifted.pool = lifted.pool.max_queue_size(0).max_queue_delay(Duration::MAX);
    let text = "pool = { max_queue_size = 0, max_queue_delay = 'never' }";
    assert_eq!(read(text), format!("{lifted:?}"));
}

#[tokio::test]
async fn a_table_that_makes_no_group_stops_the_start() {
    for (tables, fault) in [
        ("[every_tenant]\nweight = 0", "[every_tenant]: "),
        ("[tenants.a]\nweight = 10001", r#"[tenants."a"]: "#),
        ("[tenants.'']", r#"[tenants.""]: the name is empty"#),
    ] {
        let config = Config::parse(&format!("pool.thread_count = 1\n{tables}")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let pool = config.pool.build().unwrap().into();
        let served = serve_with(listener, pool, config.settings, future::ready(())).await;
        assert!(
            served.unwrap_err().to_string().starts_with(fault),
            "{fault}"
        );
    }
}

#[tokio::test]
async fn the_program_names_the_file_and_what_is_wrong_with_it() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bad settings.toml");
    for (bytes, fault) in [
        (&b"[pool]\nthread_cuont = 2"[..], "`thread_cuont`"),
        (b"self_test_every = 'soon'\n[pool]", "self_test_every"),
        (b"self_test_every = '5M'", "ambiguous"),
        (b"\n[every_tenant]\nweight = 'x'", "line 3"),
        (&vec![b'#'; (1 << 20) + 1], "at most 1 MiB"),
        (b"\xff\xfe[\0", "UTF-8"),
    ] {
        fs::write(&path, bytes).unwrap();
        let mut program = Command::new(env!("CARGO_BIN_EXE_millpond-http-service"));
        program.args(["--port", "0", "--config"]).arg(&path);
        let ended = program.stdin(Stdio::null()).kill_on_drop(true).output();
        let ended = unless_hung(ended).await.unwrap();
        let report = String::from_utf8(ended.stderr).unwrap();
        assert!(!ended.status.success());
        assert!(
            report.contains("bad settings.toml") && report.contains(fault),
            "{report}"
        );
    }
}
