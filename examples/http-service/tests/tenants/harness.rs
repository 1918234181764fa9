//! The service on a free loopback port, and a client for it.

use std::future;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use flate2::read::GzDecoder;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use millpond::ThreadPool;
use millpond_http_service::{Settings, TENANT_HEADER, build_pool_with, serve_with};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

/// How many requests each tenant may have waiting.
pub const QUEUE: usize = 4;

/// Turns a hang into a failure. No test depends on how long anything takes.
pub async fn unless_hung<T>(future: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(Duration::from_secs(300), future);
    limited.await.expect("the service made no progress")
}

/// Starts the service on one worker.
pub async fn start(settings: Settings, max_wait: Duration) -> (Arc<ThreadPool>, Client) {
    let queue = NonZeroUsize::new(QUEUE).unwrap();
    let pool = build_pool_with(NonZeroUsize::MIN, queue, max_wait).unwrap();
    start_pool(pool, settings).await
}

pub async fn start_pool(pool: ThreadPool, settings: Settings) -> (Arc<ThreadPool>, Client) {
    let pool = Arc::new(pool);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let client = Client(listener.local_addr().unwrap());
    let server = serve_with(listener, Arc::clone(&pool), settings, future::pending());
    tokio::spawn(server);
    (pool, client)
}

/// Keeps the worker busy until the result is dropped.
pub async fn hold_worker(pool: &ThreadPool) -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    let (start, started) = oneshot::channel();
    let hold = move || {
        start.send(()).unwrap();
        released.recv().unwrap_or_default()
    };
    // Timed work cannot expire, however late the worker is.
    pool.post_after(Duration::ZERO, hold).unwrap();
    unless_hung(started).await.unwrap();
    release
}

#[derive(Clone, Copy)]
pub struct Client(SocketAddr);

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

    /// Checks that the answer is either the body, gzipped, or a 503 that says when to retry.
    pub async fn compress(self, path: &str, tenant: Option<&str>) -> StatusCode {
        let body = Bytes::from(format!("from {tenant:?}\n").repeat(1000));
        let mut request = Request::post(path);
        if let Some(tenant) = tenant {
            request = request.header(TENANT_HEADER, tenant.as_bytes());
        }
        let response = self.send(request, body.clone()).await;
        if response.status() == StatusCode::OK {
            let mut unzipped = Vec::new();
            let mut decoder = GzDecoder::new(&response.body()[..]);
            decoder.read_to_end(&mut unzipped).unwrap();
            assert!(unzipped == body, "{tenant:?} got the wrong answer");
        } else {
            assert_eq!(response.status(), StatusCode::SERVICE_UNAVAILABLE);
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

    pub async fn until_at_least(self, series: &str, value: usize) {
        unless_hung(async {
            while self.read(series).await < Some(value) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        })
        .await;
    }
}

pub fn of_tenant(series: &str, label: &str) -> String {
    format!("millpond_group_{series}{{group=\"{label}\"}}")
}
