//! The commands for a program that is already running: `attach`, `top` and `ps`.

mod connection;
pub mod ps;
pub mod top;

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use xray_analysis::render::{Count, Text};
use xray_buffers::remote::Request;
use xray_buffers::{Filter, LogFile};

use self::connection::Connection;
use crate::output::tell;
use crate::record::outputs::cannot_write;
use crate::record::{FilterArgs, MaxSizeArgs};

/// Traces a running program that listens, with no restart
///
/// A program listens if it calls `xray_rt::listen()` or has XRAY_OPTIONS=listen=true. Its own
/// recorders go on undisturbed, and it never waits for this command.
#[derive(clap::Args)]
#[command(
    subcommand_value_name = "ACTION",
    after_help = "\
Examples:
  xray attach 4711 slow handle 50ms      Wait for a slow call of `handle`, and save what led to it
  xray attach 4711 record 10s -F 'db::*' Record some functions for a while
  xray attach 4711 on                    Keep the recent past, until `off`...
  xray attach 4711 snapshot              ...and save it when something has happened"
)]
pub struct Args {
    /// The process; `xray ps` lists those that listen
    #[arg(value_parser = connection::parse_pid)]
    pid: u32,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List its functions, and whether they are on; this is the default
    List,
    /// Trace the functions that match, or all, and keep their recent past until `off`
    On { patterns: Vec<String> },
    /// Undo `on` for the functions that match, or all
    Off { patterns: Vec<String> },
    /// Save the recent past that `on` or its own flight recorder has kept
    Snapshot(LogArgs),
    /// Record for a time, or until Ctrl-C
    Record {
        /// Such as 10s
        #[arg(value_parser = Filter::parse_threshold)]
        duration: Option<Duration>,
        #[command(flatten)]
        filter: FilterArgs,
        #[command(flatten)]
        size: MaxSizeArgs,
        #[command(flatten)]
        log: LogArgs,
    },
    /// Trace until a call is slow or does not return, and save the recent past then
    Slow {
        /// The functions to watch
        patterns: String,
        /// How long a call may take, such as 50ms
        #[arg(value_parser = Filter::parse_threshold)]
        limit: Duration,
        /// Give up after this long, with status 1
        #[arg(long, value_name = "DURATION", value_parser = Filter::parse_threshold)]
        timeout: Option<Duration>,
        #[command(flatten)]
        filter: FilterArgs,
        #[command(flatten)]
        log: LogArgs,
    },
}

#[derive(clap::Args, Default)]
struct LogArgs {
    /// The log to write [default: a new file, attach.PID.xray]
    #[arg(short, long, value_name = "LOG")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let pid = self.pid;
        match self.action.unwrap_or(Action::List) {
            Action::List => list(pid)?,
            Action::On { patterns } => turn(pid, &Request::On(patterns.join(",")))?,
            Action::Off { patterns } => turn(pid, &Request::Off(patterns.join(",")))?,
            Action::Snapshot(log) => _ = snapshot(pid, &log)?.inspect(Saved::tell),
            Action::Record { duration, filter, size, log } => {
                let request = Request::Record(filter.to_filter(), size.max_size.0);
                log.save(pid, |file| follow(pid, &request, "recording", duration, file))?
                    .inspect(Saved::tell);
            }
            Action::Slow { patterns, limit, timeout, filter, log } => {
                let doing =
                    format!("waiting for a call of {} to take over {limit:?}", Text(&patterns));
                let request = Request::Slow(filter.to_filter(), patterns.clone(), limit);
                let Some(saved) =
                    log.save(pid, |file| follow(pid, &request, &doing, timeout, file))?
                else {
                    tell("xray", "no call was that slow, so no log was written");
                    return Ok(ExitCode::FAILURE);
                };
                saved.tell();
                tell("xray", format_args!("see why with: xray slowest {}", saved.path.display()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list(pid: u32) -> Result<()> {
    let mut list = Vec::new();
    Connection::open(pid, &Request::List)?.answer(&mut list)?;
    let list = String::from_utf8_lossy(&list);
    let mut rows = Vec::from_iter(
        list.lines()
            .filter_map(|line| <[_; 3]>::try_from(Vec::from_iter(line.splitn(3, '\t'))).ok()),
    );
    rows.sort_by_key(|&[_, _, name]| name);
    let mut out = io::BufWriter::new(io::stdout());
    for [state, location, name] in rows {
        writeln!(out, "{:3}  {}  {}", Text(state).to_string(), Text(name), Text(location))?;
    }
    Ok(out.flush()?)
}

fn turn(pid: u32, request: &Request) -> Result<()> {
    let count = Connection::open(pid, request)?.answer(&mut io::sink())?[0].parse()?;
    tell(
        "xray",
        format_args!(
            "process {pid} now keeps the recent past of {} for `snapshot`",
            Count(count, "function")
        ),
    );
    Ok(())
}

fn snapshot(pid: u32, log: &LogArgs) -> Result<Option<Saved>> {
    log.save(pid, |file| Connection::open(pid, &Request::Snapshot)?.answer(file))
}

/// Keeps `request` going until it is answered, `limit` has passed, or the user interrupts.
fn follow(
    pid: u32,
    request: &Request,
    doing: &str,
    limit: Option<Duration>,
    file: &mut LogFile,
) -> Result<Vec<String>> {
    let mut connection = Connection::open(pid, request)?;
    connection.begun()?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    tell("xray", format_args!("{doing}; Ctrl-C ends that"));
    let start = Instant::now();
    connection.answer_until(file, || {
        interrupted.load(Relaxed) || limit.is_some_and(|it| start.elapsed() >= it)
    })
}

struct Saved {
    path: PathBuf,
    records: u64,
    lost: u64,
    reason: Option<String>,
}

impl LogArgs {
    /// Has `receive` fill the log. `None` if the answer was that there is none.
    fn save(
        &self,
        pid: u32,
        receive: impl FnOnce(&mut LogFile) -> Result<Vec<String>>,
    ) -> Result<Option<Saved>> {
        let existed = self.output.as_ref().is_some_and(|path| path.symlink_metadata().is_ok());
        let (path, file) = match &self.output {
            Some(path) => (path.clone(), LogFile::open(path)),
            None => LogFile::create_beside(Path::new("attach.xray"), &pid.to_string()),
        };
        let mut file = file.with_context(|| cannot_write(&path))?;
        let answer = receive(&mut file);
        if file.is_empty() && !existed {
            let _ = std::fs::remove_file(&path);
        } else if answer.is_err() && !file.is_empty() {
            tell("xray", format_args!("{} has what came until then", path.display()));
        }
        let answer = answer?;
        let [records, lost, rest @ ..] = &answer[..] else { return Ok(None) };
        Ok(Some(Saved {
            path,
            records: records.parse()?,
            lost: lost.parse()?,
            reason: rest.first().cloned(),
        }))
    }
}

impl Saved {
    fn tell(&self) {
        self.reason.as_ref().inspect(|reason| tell("xray", Text(reason)));
        tell("xray", self);
    }
}

impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wrote {}: {}", self.path.display(), Count(self.records, "record"))?;
        if self.lost > 0 {
            write!(f, "; it lacks {}, as `xray info` explains", Count(self.lost, "other"))?;
        }
        Ok(())
    }
}
