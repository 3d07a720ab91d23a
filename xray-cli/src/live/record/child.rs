//! The command that is recorded.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use xray_buffers::protocol::RECORD_SOCKET_VARIABLE;

use crate::live::say;

pub struct Child {
    process: std::process::Child,
    pidfd: OwnedFd,
}

impl Child {
    pub fn spawn(command: &[OsString], socket: &str) -> io::Result<Self> {
        let process = Command::new(&command[0])
            .args(&command[1..])
            .env(RECORD_SOCKET_VARIABLE, socket)
            .spawn()?;
        let pidfd = pidfd_open(Pid::from_child(&process), PidfdFlags::empty())?;
        // After the spawn, so that the command inherits the signals that our parent had us ignore.
        pass_signals_to(pidfd.try_clone()?)?;
        Ok(Self { process, pidfd })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Becomes readable when the command ends.
    pub fn ended(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    /// The command's exit status, as a shell would give it.
    pub fn wait(&mut self) -> io::Result<u8> {
        let status = self.process.wait()?;
        // Without `xray record` in between, the shell would have printed this.
        if let Some(signal) = status.signal().and_then(signal_hook::low_level::signal_name) {
            say(format_args!("the command was killed by {signal}"));
        }
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }
}

/// Keeps this process alive to complete the logs, and lets the command decide what a signal means.
fn pass_signals_to(command: OwnedFd) -> io::Result<()> {
    let caught = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ];
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(caught)?;
    std::thread::Builder::new().spawn(move || {
        for info in &mut signals {
            // The terminal has sent Ctrl-C to the command too, and `SIGXFSZ` is about our own file.
            let is_for_command = info.si_code != libc::SI_KERNEL && info.si_signo != SIGXFSZ;
            if is_for_command && let Some(signal) = Signal::from_named_raw(info.si_signo) {
                // It fails only if the command has ended.
                let _ = pidfd_send_signal(&command, signal);
            }
        }
    })?;
    Ok(())
}

/// Says why `program` did not start, and returns the status that a shell would.
pub fn report_unstartable(program: &OsStr, error: &io::Error) -> ExitCode {
    let not_found = error.kind() == io::ErrorKind::NotFound;
    let remedy = if not_found { "; give its path, as in ./program" } else { "" };
    say(format_args!("error: cannot run {}: {error}{remedy}", program.display()));
    ExitCode::from(if not_found { 127 } else { 126 })
}
