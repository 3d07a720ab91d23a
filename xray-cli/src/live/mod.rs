//! The commands that get logs from a program as it runs: `record`, `attach`, `top` and `ps`.

mod attach;
mod connection;
mod flags;
mod log_output;
mod ps;
mod record;
mod saving;
mod top;

use std::fmt::Display;
use std::io;
use std::os::fd::BorrowedFd;
use std::process::ExitCode;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

#[derive(clap::Subcommand)]
pub enum Command {
    Record(record::Args),
    Attach(attach::Args),
    Top(top::Args),
    Ps(ps::Args),
    #[command(name = record::witness::SUBCOMMAND, hide = true)]
    SignalWitness,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => args.run(),
            Self::Attach(args) => args.run(),
            Self::Top(args) => args.run().map(|()| ExitCode::SUCCESS),
            Self::SignalWitness => Ok(record::witness::serve().map(|()| ExitCode::SUCCESS)?),
            Self::Ps(args) => args.run().map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Standard output may be the traced program's.
fn say(line: impl Display) {
    crate::output::tell("xray", line);
}

/// The index of the first of `fds` that can be read, or `None` after `timeout` or a signal.
fn first_readable<const N: usize>(
    fds: [BorrowedFd<'_>; N],
    timeout: Option<Duration>,
) -> io::Result<Option<usize>> {
    let mut fds = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    match poll(&mut fds, timeout.and_then(|it| it.try_into().ok()).as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {
            Ok(fds.iter().position(|fd| !fd.revents().is_empty()))
        }
        Err(error) => Err(error.into()),
    }
}
