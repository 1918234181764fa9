//! Clients that are slow, send too much, or leave.

use hyper::Request;
use millpond_http_service::MAX_BODY_BYTES;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::harness::{OK, hold_worker, noise, poll, start, status, unless_hung};

const HALF_A_HEAD: &str = "POST /batch HTTP/1.1\r\nhost: te";

#[tokio::test]
async fn a_body_of_any_length_comes_back_as_one_gzip_member() {
    let (_service, client) = start("pool.thread_count = 2").await;
    for (length, mask) in [(0, 0), (1, 0), (128 << 10, 0), (400_001, 0xff)] {
        for path in ["/interactive", "/batch"] {
            let body = noise(length, mask).into();
            assert_eq!(client.checked(Request::post(path), body).await, OK);
        }
    }
}

#[tokio::test]
async fn half_sent_headers_are_cut_off() {
    let (_service, client) = start("header_timeout = '50ms'").await;
    let mut stalled = client.raw(HALF_A_HEAD).await;
    // An end or a reset, and no reply.
    assert!(unless_hung(stalled.read_u8()).await.is_err());
}

#[tokio::test]
async fn oversized_headers_get_431() {
    let (_service, client) = start("").await;
    let head = format!("{HALF_A_HEAD}{}\r\n\r\n", "x".repeat(64 << 10));
    assert_eq!(status(&mut client.raw(&head).await).await, 431);
}

#[tokio::test]
async fn many_half_sent_headers_hold_up_nobody() {
    let (_service, client) = start("").await;
    let mut stalled = Vec::new();
    for _ in 0..130 {
        stalled.push(client.raw(HALF_A_HEAD).await);
    }
    assert_eq!(client.compress("/interactive", "a").await, OK);
}

#[tokio::test]
async fn a_connection_past_the_limit_waits_for_another_to_close() {
    let (service, client) = start("max_connections = 2").await;
    let (_, first) = client.begin("/batch", "a", 1).await;
    let (_, mut second) = client.begin("/batch", "a", 1).await;
    let whole = "POST /batch HTTP/1.1\r\nhost: test\r\ncontent-length: 0\r\n\r\n";
    let mut third = client.raw(whole).await;
    second.write_all(b"x").await.unwrap();
    assert_eq!(status(&mut second).await, 200);
    assert_eq!(service.pool.metrics().submitted, 1);

    drop(first);
    assert_eq!(status(&mut third).await, 200);
}

#[tokio::test]
async fn a_stalled_upload_gets_408_and_frees_its_memory() {
    let (_service, client) = start("body_timeout = '50ms'\nmax_total_mib = 8").await;
    for _ in 0..2 {
        let (admitted, mut stalled) = client.begin("/batch", "a", MAX_BODY_BYTES).await;
        assert_eq!((admitted, status(&mut stalled).await), (100, 408));
    }
}

#[tokio::test]
async fn uploads_past_a_tenants_memory_or_the_total_are_refused_unread() {
    let (_service, client) = start("max_tenant_mib = 16\nmax_total_mib = 24").await;
    let mut uploads = Vec::new();
    for (tenant, expected) in [("a", 100), ("a", 100), ("a", 503), ("b", 100), ("c", 503)] {
        let (status, stream) = client.begin("/batch", tenant, MAX_BODY_BYTES).await;
        assert_eq!(status, expected, "upload {}", uploads.len());
        uploads.push(stream);
    }
    assert_eq!(client.read("uploads_refused_total").await, Some(2));

    // This gives back one upload's memory, and not all of its tenant's.
    drop(uploads.remove(0));
    poll(async || {
        let (status, stream) = client.begin("/batch", "c", MAX_BODY_BYTES).await;
        uploads.push(stream);
        status == 100
    })
    .await;
    assert_eq!(client.begin("/batch", "d", 1).await.0, 503);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its sockets may buffer the whole reply")]
async fn a_reply_that_is_never_read_is_cut_off_and_frees_its_memory() {
    // The limit is on the upload too, so it leaves ample time for that.
    let (_service, client) = start("body_timeout = '3s'\nmax_total_mib = 8").await;
    let body = noise(MAX_BODY_BYTES, 0xff);
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut deaf = socket.connect(client.0).await.unwrap();
    let head = format!("POST /interactive HTTP/1.1\r\ncontent-length: {MAX_BODY_BYTES}\r\n\r\n");
    let request = [head.as_bytes(), &body].concat();
    unless_hung(deaf.write_all(&request)).await.unwrap();
    assert_eq!(status(&mut deaf).await, 200);

    poll(async || client.begin("/batch", "a", 1).await.0 == 100).await;
    let mut reply = Vec::new();
    _ = unless_hung(deaf.read_to_end(&mut reply)).await;
    assert!(reply.len() < body.len());
}

#[tokio::test]
async fn an_oversized_body_never_reaches_the_pool() {
    let (service, client) = start("").await;
    let length = MAX_BODY_BYTES + 1;
    assert_eq!(client.begin("/batch", "a", length).await.0, 413);

    let head = format!("POST /batch HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{length:x}\r\n");
    let mut chunked = client.raw(&(head + &"x".repeat(length))).await;
    assert_eq!(status(&mut chunked).await, 413);
    assert_eq!(service.pool.metrics().submitted, 0);
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_slot() {
    let (service, client) = start("").await;
    let _held = hold_worker(&service).await;
    let leaving = client.upload("/batch", "a", b"hello").await;
    client.until_pending(1).await;

    drop(leaving);
    client.until("millpond_cancelled_total", |n| n == 1).await;
    assert_eq!(client.read("millpond_pending").await, Some(0));
}

#[tokio::test]
async fn a_client_that_leaves_stops_its_parallel_job() {
    let (_service, client) = start("pool.thread_count = 2").await;
    // Noise in four letters is about the slowest thing to compress tightly.
    let leaving = client
        .upload("/batch", "a", &noise(MAX_BODY_BYTES, 3))
        .await;
    client.until("compressed_bytes_total", |n| n > 0).await;

    drop(leaving);
    client.until("millpond_active", |n| n == 0).await;
    assert!(client.read("compressed_bytes_total").await.unwrap() < MAX_BODY_BYTES);
}
