//! The service on a free loopback port, and a client for it.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, future, process};

use flate2::read::GzDecoder;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use millpond_http_service::{Config, Service, TENANT_HEADER, serve};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::oneshot;

pub const OK: StatusCode = StatusCode::OK;
pub const SHED: StatusCode = StatusCode::SERVICE_UNAVAILABLE;

/// Turns a hang into a failure.
pub async fn unless_hung<T>(future: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(Duration::from_secs(120), future);
    limited.await.expect("the service made no progress")
}

/// Adds one worker and no time limits to `settings`, except where it has those keys itself.
pub fn patient(settings: &str) -> String {
    let defaults = [
        ("pool.thread_count", "1"),
        ("pool.max_queue_delay", "'never'"),
        ("header_timeout", "'1h'"),
        ("body_timeout", "'1h'"),
        ("grace_period", "'1h'"),
    ];
    let missing = defaults.iter().filter(|(key, _)| !settings.contains(key));
    String::from_iter(missing.map(|(key, value)| format!("{key} = {value}\n"))) + settings
}

pub async fn start(settings: &str) -> (Arc<Service>, Client) {
    let service = Service::start(Config::parse(&patient(settings)).unwrap()).unwrap();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let client = Client(listener.local_addr().unwrap());
    tokio::spawn(serve(service.clone(), listener, future::pending::<()>()));
    (service, client)
}

/// An empty folder for one test.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name} {}", process::id()));
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn program(settings: &Path) -> Command {
    let mut program = Command::new(env!("CARGO_BIN_EXE_millpond-http-service"));
    program.args(["--listen", "127.0.0.1:0", "--config"]);
    program.arg(settings).kill_on_drop(true);
    program
}

/// Keeps the worker busy until the result is dropped.
pub async fn hold_worker(service: &Service) -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    let (start, started) = oneshot::channel();
    let hold = move || {
        start.send(()).unwrap();
        released.recv().unwrap_or_default()
    };
    // Timed work cannot expire, however late the worker is.
    service.pool.post_after(Duration::ZERO, hold).unwrap();
    unless_hung(started).await.unwrap();
    release
}

/// Bytes in no pattern, each with only the bits of `mask`.
pub fn noise(length: usize, mask: u8) -> Vec<u8> {
    let mut state = 1_u64;
    let next = |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 56) as u8 & mask
    };
    (0..length).map(next).collect()
}

/// Reads the head of the next reply, and gives its status.
pub async fn status(stream: &mut TcpStream) -> u16 {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(unless_hung(stream.read_u8()).await.unwrap());
    }
    str::from_utf8(&head[9..12]).unwrap().parse().unwrap()
}

pub fn of_tenant(series: &str, label: &str) -> String {
    format!("millpond_group_{series}{{group=\"{label}\"}}")
}

#[derive(Clone, Copy)]
pub struct Client(pub SocketAddr);

impl Client {
    pub async fn send(self, request: Builder, body: Bytes) -> Response<Bytes> {
        unless_hung(async {
            let stream = TokioIo::new(TcpStream::connect(self.0).await.unwrap());
            let handshake = hyper::client::conn::http1::handshake(stream);
            let (mut sender, connection) = handshake.await.unwrap();
            tokio::spawn(connection);
            let request = request.header(header::HOST, self.0.to_string());
            let request = request.body(Full::new(body)).unwrap();
            let (head, body) = sender.send_request(request).await.unwrap().into_parts();
            Response::from_parts(head, body.collect().await.unwrap().to_bytes())
        })
        .await
    }

    /// Opens a connection, and sends just this.
    pub async fn raw(self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.0).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    /// Sends the head of an upload. The status is 100 if the service has begun to read the body.
    pub async fn begin(self, path: &str, tenant: &str, length: usize) -> (u16, TcpStream) {
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: test\r\n{TENANT_HEADER}: {tenant}\r\n\
             expect: 100-continue\r\ncontent-length: {length}\r\n\r\n"
        );
        let mut stream = self.raw(&head).await;
        (status(&mut stream).await, stream)
    }

    /// Sends a whole upload, and does not wait for the reply.
    pub async fn upload(self, path: &str, tenant: &str, body: &[u8]) -> TcpStream {
        let (status, mut stream) = self.begin(path, tenant, body.len()).await;
        assert_eq!(status, 100);
        unless_hung(stream.write_all(body)).await.unwrap();
        stream
    }

    pub async fn compress(self, path: &str, tenant: &str) -> StatusCode {
        let request = Request::post(path).header(TENANT_HEADER, tenant.as_bytes());
        let body = format!("from {tenant}\n").repeat(1000);
        self.checked(request, body.into()).await
    }

    /// Checks that the answer is either the body, gzipped, or a 503 that says when to retry.
    pub async fn checked(self, request: Builder, body: Bytes) -> StatusCode {
        let response = self.send(request, body.clone()).await;
        if response.status() == OK {
            let mut unzipped = Vec::new();
            let mut decoder = GzDecoder::new(&response.body()[..]);
            decoder.read_to_end(&mut unzipped).unwrap();
            assert!(unzipped == body, "the answer is wrong");
        } else {
            assert_eq!(response.status(), SHED);
            assert_eq!(response.headers()[header::RETRY_AFTER], "1");
        }
        response.status()
    }

    pub async fn metrics(self) -> Response<String> {
        let response = self.send(Request::get("/metrics"), Bytes::new()).await;
        response.map(|page| String::from_utf8(page.into()).unwrap())
    }

    pub async fn read(self, series: &str) -> Option<usize> {
        let page = self.metrics().await.into_body();
        let value = |line: &str| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok();
        page.lines().find_map(value)
    }

    pub async fn until(self, series: &str, reached: impl Fn(usize) -> bool) {
        poll(async || self.read(series).await.is_some_and(&reached)).await;
    }

    pub async fn until_pending(self, count: usize) {
        self.until("millpond_pending", |now| now == count).await;
    }
}

/// For a change of which the service gives no notice.
pub async fn poll(mut reached: impl AsyncFnMut() -> bool) {
    unless_hung(async {
        while !reached().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}
