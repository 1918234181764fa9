//! Runs the compression service on loopback until Ctrl-C.

use std::net::Ipv4Addr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{io, thread};

use anyhow::Context;
use clap::Parser;
use millpond_http_service::{build_pool, serve};
use tokio::net::TcpListener;

/// Gzips what is POSTed to /interactive or /batch, and answers 503 when it is full.
#[derive(Parser)]
struct Args {
    /// The port on 127.0.0.1, or 0 for any free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// Compression threads [default: one for each core]
    #[arg(long)]
    workers: Option<NonZeroUsize>,
    /// Requests that may wait for each worker
    #[arg(long, default_value = "16")]
    queue: NonZeroUsize,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let workers = args
        .workers
        .map_or_else(thread::available_parallelism, Ok)?;
    let pool = Arc::new(build_pool(workers, args.queue)?);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .await
        .with_context(|| format!("cannot listen on port {}", args.port))?;
    let ctrl_c = ctrl_c().context("cannot handle Ctrl-C")?;
    println!("listening on http://{}", listener.local_addr()?);

    serve(listener, Arc::clone(&pool), ctrl_c).await?;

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
