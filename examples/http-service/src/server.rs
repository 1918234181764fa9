//! Accepting connections, and closing them. `axum::serve` limits neither their number nor their time.

use std::pin::pin;
use std::sync::Arc;

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;

use crate::{Service, routes};

/// Serves until `stop` completes, and gives the requests in progress their grace period. Returns
/// whether that was enough. If not, their connections have been closed and their tasks cancelled.
pub async fn serve(service: Arc<Service>, mut listener: TcpListener, stop: impl Future) -> bool {
    let config = &service.config;
    let routes = TowerToHyperService::new(routes::router(Arc::clone(&service)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(config.header_timeout.0)
        .max_header_size(64 << 10)
        .max_buf_size(128 << 10);

    let (mut connections, graceful) = (JoinSet::new(), GracefulShutdown::new());
    let mut stop = pin!(stop);
    loop {
        let has_room = connections.len() < config.max_connections;
        let (stream, _) = tokio::select! {
            // axum's `accept` tries again after an error, such as too many open files.
            accepted = Listener::accept(&mut listener), if has_room => accepted,
            Some(_) = connections.join_next() => continue,
            _ = &mut stop => break,
        };
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(config.body_timeout.0));
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), routes.clone());
        connections.spawn(graceful.watch(connection));
    }

    drop(listener);
    let in_time = timeout(config.grace_period.0, graceful.shutdown()).await;
    connections.shutdown().await;
    in_time.is_ok()
}
