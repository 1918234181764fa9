//! Runs the compression service until SIGINT or SIGTERM.

use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, ensure};
use clap::Parser;
use millpond_http_service::{Config, Service, serve};
use tokio::net::TcpListener;

/// Gzips what is POSTed to /interactive, /batch or /logs/NAME, for the tenant in X-Tenant, and
/// answers 503 when it is overloaded.
#[derive(Parser)]
struct Args {
    /// The address and port. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// A TOML file of the settings that differ from the built-in service.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Args { listen, config } = Args::parse();
    let service = match config {
        Some(path) => start(&path).with_context(|| format!("cannot use {}", path.display()))?,
        None => Service::start(Config::parse("")?)?,
    };
    let listener = TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}"))?;
    let signal = signal().context("cannot handle signals")?;
    println!("listening on http://{}", listener.local_addr()?);

    let answered_all = serve(Arc::clone(&service), listener, signal).await;

    // Only cancelled tasks are left. The limit is for one that is stuck on a disk.
    service.pool.shutdown_timeout(Duration::from_secs(5))?;
    ensure!(answered_all, "the grace period ended with connections open");
    Ok(())
}

fn start(settings: &Path) -> anyhow::Result<Arc<Service>> {
    const MOST_BYTES: u64 = 1 << 20;
    let mut bytes = Vec::new();
    (fs::File::open(settings)?.take(MOST_BYTES + 1)).read_to_end(&mut bytes)?;
    let (fits, most) = (bytes.len() as u64 <= MOST_BYTES, MOST_BYTES >> 20);
    ensure!(fits, "a settings file may have at most {most} MiB");
    let text = str::from_utf8(&bytes).context("it must be saved as UTF-8")?;
    Service::start(Config::parse(text)?)
}

/// Installs the handlers now. `tokio::signal::ctrl_c` waits for its first poll, and until then the
/// signal would kill the process.
fn signal() -> io::Result<impl Future> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        let interrupt = signal(SignalKind::interrupt())?;
        (interrupt, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::windows::{ctrl_c, ctrl_shutdown};
        (ctrl_c()?, ctrl_shutdown()?)
    };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
