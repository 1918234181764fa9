//! The program, and the signals that stop it.

#![cfg(unix)]

use std::fs;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::harness::{Client, patient, poll, program, scratch, status, unless_hung};

/// Starts the program, begins an upload of one byte, and sends the signal.
async fn signalled(signal: &str, settings: &str) -> (Child, Client, TcpStream) {
    let folder = scratch(&format!("{signal} {}", settings.len()));
    let path = folder.join("settings.toml");
    fs::write(&path, patient(settings)).unwrap();
    let mut program = program(&path);
    let program = program.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = program.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let banner = unless_hung(lines.next_line()).await.unwrap().unwrap();
    fs::remove_dir_all(folder).unwrap();
    let address = banner.strip_prefix("listening on http://").unwrap();
    let client = Client(address.parse().unwrap());

    let (status, upload) = client.begin("/batch", "a", 1).await;
    assert_eq!(status, 100);
    let kill = format!("kill -{signal} {}", child.id().unwrap());
    let sent = Command::new("sh").args(["-c", &kill]).status().await;
    assert!(sent.unwrap().success());
    (child, client, upload)
}

#[tokio::test]
async fn either_signal_lets_a_request_finish() {
    for signal in ["INT", "TERM"] {
        let (mut child, client, mut upload) = signalled(signal, "").await;
        poll(async || TcpStream::connect(client.0).await.is_err()).await;

        upload.write_all(b"x").await.unwrap();
        assert_eq!(status(&mut upload).await, 200);
        assert!(unless_hung(child.wait()).await.unwrap().success());
    }
}

#[tokio::test]
async fn a_stalled_upload_delays_the_exit_only_by_the_grace_period() {
    let (child, _, mut upload) = signalled("TERM", "grace_period = '50ms'").await;
    let ended = unless_hung(child.wait_with_output()).await.unwrap();
    assert_eq!(ended.status.code(), Some(1));
    let report = String::from_utf8(ended.stderr).unwrap();
    assert!(report.contains("the grace period ended"), "{report}");
    assert!(upload.read_u8().await.is_err());
}
