//! Writes to a log.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::harness::{OK, hold_worker, scratch, start, status};

fn text_of(log: &Path) -> String {
    io::read_to_string(MultiGzDecoder::new(File::open(log).unwrap())).unwrap()
}

#[tokio::test]
async fn a_logs_writes_keep_their_order() {
    let root = scratch("order");
    let settings = "pool.thread_count = 2\npool.overtake_after = 'never'";
    let (service, client) = start(&format!("{settings}\nlog_dir = {root:?}")).await;
    let held = [hold_worker(&service).await, hold_worker(&service).await];
    // Side by side, each short write would end before the long one ahead of it.
    let lines = Vec::from_iter((0..10).map(|n| format!("{n}\n").repeat([100_000, 1][n % 2])));
    let mut writes = Vec::new();
    for line in &lines {
        writes.push(client.upload("/logs/x", "a", line.as_bytes()).await);
        client.until_pending(writes.len()).await;
    }

    drop(held);
    for write in &mut writes {
        assert_eq!(status(write).await, 204);
    }
    assert!(text_of(&root.join("tenant-a/log-x.gz")) == lines.concat());
    fs::remove_dir_all(root).unwrap();
}

#[tokio::test]
async fn a_tenants_bound_covers_all_its_logs() {
    let root = scratch("bound");
    let settings = format!("log_dir = {root:?}\nevery_tenant.max_queue_size = 2");
    let (service, client) = start(&settings).await;
    let held = hold_worker(&service).await;
    let mut first = client.upload("/logs/1", "a", b"x").await;
    let mut second = client.upload("/logs/2", "a", b"x").await;
    client.until_pending(2).await;

    let mut third = client.upload("/logs/3", "a", b"x").await;
    assert_eq!(status(&mut third).await, 503);
    let other = tokio::spawn(client.compress("/batch", "b"));
    client.until_pending(3).await;
    drop(held);
    assert_eq!(other.await.unwrap(), OK);
    assert_eq!(status(&mut first).await, 204);
    assert_eq!(status(&mut second).await, 204);
    fs::remove_dir_all(root).unwrap();
}

#[tokio::test]
async fn every_name_has_its_own_file_inside_the_folder() {
    let root = scratch("files");
    let (_service, client) = start(&format!("log_dir = {root:?}")).await;
    for (tenant, path, file) in [
        ("a", "/logs/x", "tenant-a/log-x.gz"),
        ("a", "/logs/X", "tenant-a/log-%58.gz"),
        ("a", "/logs/%2558", "tenant-a/log-%2558.gz"),
        ("/..", "/logs/..%2Fx", "tenant-%2F%2E%2E/log-%2E%2E%2Fx.gz"),
    ] {
        let mut write = client.upload(path, tenant, path.as_bytes()).await;
        assert_eq!(status(&mut write).await, 204);
        assert_eq!(text_of(&root.join(file)), path);
    }
    let mut bad = client.upload("/logs/a%00", "a", b"x").await;
    assert_eq!(status(&mut bad).await, 400);

    fs::write(root.join("tenant-b"), "not a folder").unwrap();
    let mut failed = client.upload("/logs/x", "b", b"x").await;
    assert_eq!(status(&mut failed).await, 500);
    fs::remove_dir_all(root).unwrap();
}

#[tokio::test]
async fn there_are_no_logs_without_a_folder() {
    let (_service, client) = start("").await;
    let mut write = client.upload("/logs/x", "a", b"x").await;
    assert_eq!(status(&mut write).await, 404);
}
