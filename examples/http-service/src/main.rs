//! Runs the compression service on loopback until Ctrl-C.

use std::io::Read;
use std::net::Ipv4Addr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, ensure};
use clap::Parser;
use millpond_http_service::{Config, serve_with};
use tokio::net::TcpListener;

/// Gzips what is POSTed to /interactive or /batch, for the tenant in X-Tenant, and answers 503
/// when it is overloaded. An option overrides the settings file.
#[derive(Parser)]
struct Args {
    /// The port on 127.0.0.1, or 0 for any free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// A TOML file of the settings that differ from the built-in service.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Compression threads [built in: one for each core]
    #[arg(long)]
    workers: Option<NonZeroUsize>,
    /// Requests that each tenant may have waiting, for each worker [built in: 16]
    #[arg(long)]
    queue: Option<NonZeroUsize>,
    /// Unlisted tenants that may have requests in progress at once [built in: 16]
    #[arg(long)]
    tenants: Option<usize>,
    /// Milliseconds that a request may wait for a worker [built in: 10000]
    #[arg(long)]
    max_wait_ms: Option<NonZeroU64>,
    /// Milliseconds between background self-tests [built in: none are run]
    #[arg(long)]
    self_test_ms: Option<NonZeroU64>,
}

impl Args {
    fn config(&self) -> anyhow::Result<Config> {
        let Config {
            mut pool,
            mut settings,
        } = match &self.config {
            Some(path) => read(path).with_context(|| format!("cannot read {}", path.display()))?,
            None => Config::default(),
        };
        let millis = |count: NonZeroU64| Duration::from_millis(count.get());
        if let Some(workers) = self.workers {
            pool = pool.thread_count(workers.get());
        }
        if let Some(queue) = self.queue {
            pool = pool.max_queue_size(queue.get());
        }
        if let Some(wait) = self.max_wait_ms {
            pool = pool.max_queue_delay(millis(wait));
        }
        settings.max_tenants = self.tenants.unwrap_or(settings.max_tenants);
        settings.self_test_every = self.self_test_ms.map(millis).or(settings.self_test_every);
        Ok(Config { pool, settings })
    }
}

fn read(path: &Path) -> anyhow::Result<Config> {
    const MOST_BYTES: u64 = 1 << 20;
    let mut bytes = Vec::new();
    (fs::File::open(path)?.take(MOST_BYTES + 1)).read_to_end(&mut bytes)?;
    let (fits, most) = (bytes.len() as u64 <= MOST_BYTES, MOST_BYTES >> 20);
    ensure!(fits, "a settings file may have at most {most} MiB");
    let text = str::from_utf8(&bytes).context("it must be saved as UTF-8")?;
    Ok(Config::parse(text)?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let Config { pool, settings } = args.config()?;
    let pool = Arc::new(pool.build()?);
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
