//! The service over real connections, on a free loopback port.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use flate2::read::GzDecoder;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use millpond::{Metrics, Priority, ThreadPool};
use millpond_http_service::{MAX_BODY_BYTES, build_pool, serve};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

const PATIENCE: Duration = Duration::from_secs(60);

async fn in_time<T>(future: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(PATIENCE, future);
    limited.await.expect("the service made no progress")
}

struct Service {
    address: SocketAddr,
    pool: Arc<ThreadPool>,
    shutdown: oneshot::Sender<()>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Service {
    async fn start(workers: usize, queue: usize) -> Self {
        let [workers, queue] = [workers, queue].map(|n| NonZeroUsize::new(n).unwrap());
        let pool = Arc::new(build_pool(workers, queue).unwrap());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (shutdown, requested) = oneshot::channel();
        let requested = async { requested.await.unwrap_or_default() };
        Self {
            address: listener.local_addr().unwrap(),
            server: tokio::spawn(serve(listener, Arc::clone(&pool), requested)),
            pool,
            shutdown,
        }
    }

    /// Queues a task that keeps a worker busy until the returned sender is dropped.
    fn queue_blocker(&self, priority: Priority) -> mpsc::Sender<()> {
        let (release, released) = mpsc::channel();
        let block = move || released.recv_timeout(PATIENCE).unwrap_or_default();
        self.pool.post_with(priority, block).unwrap();
        release
    }

    async fn occupy_workers(&self) -> Vec<mpsc::Sender<()>> {
        let workers = self.pool.thread_count();
        let blockers = (0..workers).map(|_| self.queue_blocker(Priority::Normal));
        let blockers = blockers.collect();
        self.until(|metrics| metrics.active == workers).await;
        blockers
    }

    /// The pool has no event for a change in its counters, so this polls.
    async fn until(&self, reached: impl Fn(&Metrics) -> bool) {
        in_time(async {
            while !reached(&self.pool.metrics()) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        })
        .await;
    }

    async fn assert_serves_metrics(&self, expected: &[(&str, usize)]) {
        let response = request(self.address, Method::GET, "/metrics", Vec::new()).await;
        let page = str::from_utf8(response.body()).unwrap();
        for (name, value) in expected {
            let line = format!("millpond_{name} {value}");
            assert!(page.lines().any(|l| l == line), "no `{line}` in:\n{page}");
        }
    }
}

async fn request(to: SocketAddr, method: Method, path: &str, body: Vec<u8>) -> Response<Bytes> {
    in_time(async {
        let stream = TokioIo::new(TcpStream::connect(to).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, to.to_string())
            .body(Full::new(Bytes::from(body)));
        let response = sender.send_request(request.unwrap()).await.unwrap();
        let (head, body) = response.into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    })
    .await
}

/// Posts a body that depends on `n`, and checks that a success is that very body, gzipped.
async fn compress(to: SocketAddr, path: &str, n: usize) -> StatusCode {
    let body = format!("the body of request {n}\n").repeat(4000);
    let response = request(to, Method::POST, path, body.clone().into()).await;
    if response.status() == StatusCode::OK {
        let mut unzipped = String::new();
        let mut decoder = GzDecoder::new(&response.body()[..]);
        decoder.read_to_string(&mut unzipped).unwrap();
        assert!(unzipped == body, "request {n} got the wrong answer");
    } else {
        assert_eq!(response.headers()[header::RETRY_AFTER], "1");
    }
    response.status()
}

/// Opens a connection and sends the head of a batch request.
async fn begin_upload(to: SocketAddr, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(to).await.unwrap();
    let head = format!("POST /batch HTTP/1.1\r\nhost: {to}\r\ncontent-length: {length}\r\n\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn overload_gets_503_and_what_was_admitted_gets_the_right_answer() {
    let (workers, queue, sent) = (2, 4, 40);
    let admitted = workers * queue;
    let service = Service::start(workers, queue).await;
    let blockers = service.occupy_workers().await;

    let requests = (0..sent).map(|n| compress(service.address, "/batch", n));
    let mut requests: JoinSet<_> = requests.collect();
    for _ in admitted..sent {
        let status = requests.join_next().await.unwrap().unwrap();
        assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
    }
    let while_full = [("pending", admitted), ("active", workers)];
    service.assert_serves_metrics(&while_full).await;

    drop(blockers);
    assert_eq!(requests.join_all().await, vec![StatusCode::OK; admitted]);
    service.until(|metrics| metrics.active == 0).await;
    let at_rest = [
        ("submitted_total", workers + sent),
        ("completed_total", workers + admitted),
        ("rejected_total", sent - admitted),
        ("pending", 0),
    ];
    service.assert_serves_metrics(&at_rest).await;
}

#[tokio::test]
async fn an_interactive_request_overtakes_batch_work() {
    let service = Service::start(1, 4).await;
    let blockers = service.occupy_workers().await;
    let batch = tokio::spawn(compress(service.address, "/batch", 1));
    service.until(|metrics| metrics.pending == 1).await;
    // Ranks between the two routes, so the worker stops after one and before the other.
    let between = service.queue_blocker(Priority::Normal);
    let interactive = tokio::spawn(compress(service.address, "/interactive", 2));
    service.until(|metrics| metrics.pending == 3).await;

    drop(blockers);
    assert_eq!(interactive.await.unwrap(), StatusCode::OK);
    assert_eq!(service.pool.metrics().completed, 2);
    drop(between);
    assert_eq!(batch.await.unwrap(), StatusCode::OK);
}

#[tokio::test]
async fn an_interactive_request_takes_the_place_of_batch_work_when_full() {
    let service = Service::start(1, 1).await;
    let blockers = service.occupy_workers().await;
    let batch = tokio::spawn(compress(service.address, "/batch", 1));
    service.until(|metrics| metrics.pending == 1).await;

    let interactive = tokio::spawn(compress(service.address, "/interactive", 2));
    assert_eq!(batch.await.unwrap(), StatusCode::SERVICE_UNAVAILABLE);
    drop(blockers);
    assert_eq!(interactive.await.unwrap(), StatusCode::OK);
    service.assert_serves_metrics(&[("evicted_total", 1)]).await;
}

#[tokio::test]
async fn a_client_that_goes_away_frees_its_place_in_the_queue() {
    let service = Service::start(1, 1).await;
    let _blockers = service.occupy_workers().await;
    let mut client = begin_upload(service.address, 5).await;
    client.write_all(b"hello").await.unwrap();
    service.until(|metrics| metrics.pending == 1).await;

    drop(client);
    service.until(|metrics| metrics.pending == 0).await;
    let expected = [("cancelled_total", 1), ("completed_total", 0)];
    service.assert_serves_metrics(&expected).await;
}

#[tokio::test]
async fn an_oversized_body_never_reaches_the_pool() {
    let service = Service::start(1, 1).await;
    let mut client = begin_upload(service.address, MAX_BODY_BYTES + 1).await;
    let body = vec![0; MAX_BODY_BYTES + 1];
    in_time(client.write_all(&body)).await.unwrap();

    let mut status_line = [0; 12];
    in_time(client.read_exact(&mut status_line)).await.unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");
    assert_eq!(service.pool.metrics().submitted, 0);
}

#[tokio::test]
async fn shutdown_answers_the_queued_requests_first() {
    let service = Service::start(1, 4).await;
    let blockers = service.occupy_workers().await;
    let requests = (0..3).map(|n| compress(service.address, "/batch", n));
    let requests: JoinSet<_> = requests.collect();
    service.until(|metrics| metrics.pending == 3).await;

    service.shutdown.send(()).unwrap();
    // A round trip on this one-thread runtime, so the server sees the request to shut down.
    tokio::spawn(tokio::task::yield_now()).await.unwrap();
    assert!(!service.server.is_finished());
    drop(blockers);

    assert_eq!(requests.join_all().await, [StatusCode::OK; 3]);
    in_time(service.server).await.unwrap().unwrap();
    assert!(service.pool.is_stopped());
}

#[cfg(unix)]
#[tokio::test]
async fn the_program_drains_and_exits_on_ctrl_c() {
    use std::process::Stdio;

    use tokio::io::{AsyncBufReadExt, BufReader};
    use tokio::process::Command;

    let mut program = Command::new(env!("CARGO_BIN_EXE_millpond-http-service"))
        .args(["--port", "0", "--workers", "1"])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(program.stdout.take().unwrap()).lines();
    let banner = in_time(lines.next_line()).await.unwrap().unwrap();
    let address = banner.strip_prefix("listening on http://").unwrap();
    let address: SocketAddr = address.parse().unwrap();
    assert!(address.ip().is_loopback());
    assert_eq!(compress(address, "/interactive", 1).await, StatusCode::OK);

    let interrupt = format!("kill -INT {}", program.id().unwrap());
    let sent = Command::new("sh").args(["-c", &interrupt]).status().await;
    assert!(sent.unwrap().success());

    assert_eq!(
        in_time(lines.next_line()).await.unwrap().unwrap(),
        "drained: 1 completed, 0 rejected, 0 evicted, 0 cancelled"
    );
    assert!(in_time(program.wait()).await.unwrap().success());
}
