//! Runs the compression service on loopback until Ctrl-C.

use std::net::Ipv4Addr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use anyhow::Context;
use clap::Parser;
use millpond_http_service::{Settings, build_pool_with, serve_with};
use tokio::net::TcpListener;

/// Gzips what is POSTed to /interactive or /batch, for the tenant in X-Tenant, and answers 503
/// when it is overloaded.
#[derive(Parser)]
struct Args {
    /// The port on 127.0.0.1, or 0 for any free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// Compression threads [default: one for each core]
    #[arg(long)]
    workers: Option<NonZeroUsize>,
    /// Requests that each tenant may have waiting, for each worker
    #[arg(long, default_value = "16")]
    queue: NonZeroUsize,
    /// Tenants that may have requests in progress at once
    #[arg(long, default_value_t = Settings::default().max_tenants)]
    tenants: usize,
    /// Milliseconds that a request may wait for a worker
    #[arg(long, default_value = "10000")]
    max_wait_ms: NonZeroU64,
    /// Milliseconds between background self-tests [default: none are run]
    #[arg(long)]
    self_test_ms: Option<NonZeroU64>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let workers = args
        .workers
        .map_or_else(thread::available_parallelism, Ok)?;
    let millis = |count: NonZeroU64| Duration::from_millis(count.get());
    let pool = build_pool_with(workers, args.queue, millis(args.max_wait_ms))?;
    let pool = Arc::new(pool);
    let settings = Settings {
        max_tenants: args.tenants,
        self_test_every: args.self_test_ms.map(millis),
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .await
        .with_context(|| format!("cannot listen on port {}", args.port))?;
    let ctrl_c = ctrl_c().context("cannot handle Ctrl-C")?;
    println!("listening on http://{}", listener.local_addr()?);

    serve_with(listener, Arc::clone(&pool), settings, ctrl_c).await?;

    let metrics = pool.metrics();
    println!(
        "drained: {} completed, {} rejected, {} evicted, {} cancelled",
        metrics.completed, metrics.rejected, metrics.evicted, metrics.cancelled
    );
    Ok(())
}

/// Installs the handler now. `tokio::signal::ctrl_c` waits for its first poll, and until then the
/// signal would kill the process.
fn ctrl_c() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    #[cfg(windows)]
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        signal.recv().await;
    })
}
