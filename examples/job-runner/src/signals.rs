//! The signals that stop a run.

use std::io;

use async_signal::{Signal, Signals};

/// Ctrl-C and, where there are such, SIGTERM and SIGHUP.
pub fn listen() -> io::Result<Signals> {
    let signals = Signals::new([Signal::Int])?;
    #[cfg(unix)]
    let signals = {
        let mut signals = signals;
        signals.add_signals([Signal::Term])?;
        if !is_under_nohup() {
            signals.add_signals([Signal::Hup])?;
        }
        signals
    };
    Ok(signals)
}

/// As a shell reports a death by that signal.
pub fn exit_code(signal: Signal) -> u8 {
    128 + signal as u8
}

/// `nohup` has SIGHUP ignored, and a handler would undo that.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_under_nohup() -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
