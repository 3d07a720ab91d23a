//! `xray record`: runs a command, and writes a log of each traced process that it starts.
//!
//! The processes record into memory that is shared with this one, so their last records are here
//! however they end.

mod child;
mod listener;
mod recording;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;

use anyhow::ensure;
use bytesize::ByteSize;
use clap::Parser;
use xray_buffers::Arena;

use self::child::Child;
use self::listener::Listener;
use self::recording::{Outcome, Written};
use super::flags::{FilterArgs, MaxSizeArgs};
use super::log_output::LogOutput;
use super::say;

const NOTHING_TRACED: &str = "nothing was recorded, since the command ran no program with a traced \
    function: add xray-rt to it, put #[xray] on some functions that it uses, and pass XRAY_RECORD on \
    if it clears the environment";
const FAILED_FIRST: &str =
    "nothing was recorded, since the command failed and ran no program with a traced function";

/// Runs a command and records its traced functions
///
/// The first traced process gets the log that is named. Any other gets one with its pid before the
/// extension. The exit status is the command's, or 1 if that succeeds and recording fails.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xray record -o run.xray -- ./server --port 8080
  xray record --last 64MB --threshold 50us -F 'db::*, !ping' -- ./server
  xray record --account -- cargo run --release")]
pub struct Args {
    /// The log to write
    #[arg(short, long, value_name = "LOG", default_value = "run.xray")]
    output: PathBuf,
    #[command(flatten)]
    size: MaxSizeArgs,
    /// Keep only the recent past, from 256KiB to 1GiB of it, and write that when the process ends
    #[arg(long, value_name = "SIZE", conflicts_with = "max_size")]
    last: Option<ByteSize>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Then print the table of `xray account` for each log
    #[arg(long)]
    account: bool,
    /// The command, with its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (least, most) = (*Arena::MEMORY.start() as u64 / 2, *Arena::MEMORY.end() as u64 / 2);
        ensure!(
            self.last.is_none_or(|size| (least..=most).contains(&size.0)),
            "--last must be from {} to {}",
            ByteSize(least),
            ByteSize(most)
        );
        // The log is opened at once, so that a bad path is reported before the command runs.
        let first = LogOutput::named(&self.output)?;
        let has_earlier_log = first.file.has_earlier();
        let outputs = Outputs { path: &self.output, first: Mutex::new(Some(first)) };
        let listener = Listener::bind()?;
        let mut child = match Child::spawn(&self.command, listener.name()) {
            Ok(child) => child,
            Err(error) => return Ok(child::report_unstartable(&self.command[0], &error)),
        };

        let outcomes = self.record_all(&listener, &outputs, &child)?;
        let status = child.wait()?;

        let (mut logs, mut untraced) = (Vec::new(), None);
        for outcome in outcomes {
            match outcome {
                Ok(Outcome::Written(log)) => logs.push(Ok(log)),
                Ok(Outcome::Untraced(reason)) => untraced = Some(reason),
                Err(error) => logs.push(Err(error)),
            }
        }
        let is_refused = logs.is_empty() && untraced.is_some();
        if (is_refused || logs.is_empty() && status != 0) && has_earlier_log {
            say(format_args!(
                "nothing was recorded, so {} is still the earlier log",
                self.output.display()
            ));
        } else if logs.is_empty() {
            let reason = untraced.as_deref().unwrap_or(if status == 0 {
                NOTHING_TRACED
            } else {
                FAILED_FIRST
            });
            logs.push(recording::record_nothing(
                &self,
                child.pid(),
                reason,
                outputs.next(child.pid())?,
            ));
        }

        let mut complete = !is_refused;
        for log in logs {
            if let Err(error) = log.and_then(|log| self.present(&log)) {
                say(format_args!("error: {error:#}"));
                complete = false;
            }
        }
        Ok(if status == 0 && !complete { ExitCode::FAILURE } else { status.into() })
    }

    /// Records each traced process on a thread of its own, until the command ends.
    fn record_all(
        &self,
        listener: &Listener,
        outputs: &Outputs,
        child: &Child,
    ) -> io::Result<Vec<anyhow::Result<Outcome>>> {
        let ended = child.ended();
        thread::scope(|scope| {
            let mut recordings = Vec::new();
            while let Some(peer) = listener.accept_until(ended)? {
                recordings.push(scope.spawn(move || recording::record(self, peer, outputs, ended)));
            }
            Ok(recordings.into_iter().map(|it| it.join().expect("a recording panicked")).collect())
        })
    }

    fn present(&self, log: &Written) -> anyhow::Result<()> {
        log.report(self.account);
        if self.account {
            let account =
                ["xray".as_ref(), "account".as_ref(), "--".as_ref(), log.path.as_os_str()];
            crate::Cli::parse_from(account).command.run()?;
        }
        Ok(())
    }
}

/// Gives each traced process a log of its own.
struct Outputs<'a> {
    path: &'a Path,
    first: Mutex<Option<LogOutput>>,
}

impl Outputs<'_> {
    /// Only the first log replaces an earlier file. A process that calls `exec` gets two logs.
    fn next(&self, pid: u32) -> anyhow::Result<LogOutput> {
        let first = self.first.lock().expect("nothing panics with it").take();
        first.map_or_else(|| LogOutput::beside(self.path, pid), Ok)
    }
}
