//! `xray attach`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use xray_analysis::render::{Count, Text};
use xray_buffers::LogFile;
use xray_buffers::protocol::{ListedFunction, Reply, Request};
use xray_fmt::parse_duration;

use super::connection::{self, Connection, wrong_reply};
use super::flags::{FilterArgs, MaxSizeArgs};
use super::messages::say;
use super::saving::{LogArgs, Saved};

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
        #[arg(value_parser = parse_duration)]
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
        #[arg(value_parser = parse_duration)]
        limit: Duration,
        /// Give up after this long, with status 1
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        timeout: Option<Duration>,
        #[command(flatten)]
        filter: FilterArgs,
        #[command(flatten)]
        log: LogArgs,
    },
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let pid = self.pid;
        match self.action.unwrap_or(Action::List) {
            Action::List => list(pid)?,
            Action::On { patterns } => turn(pid, &patterns, true)?,
            Action::Off { patterns } => turn(pid, &patterns, false)?,
            Action::Snapshot(log) => _ = log.snapshot(pid)?.inspect(Saved::tell),
            Action::Record { duration, filter, size, log } => {
                let request =
                    Request::Record { filter: filter.to_filter(), max_size: size.max_size.0 };
                log.save(pid, |file| follow(pid, &request, "recording", duration, file))?
                    .inspect(Saved::tell);
            }
            Action::Slow { patterns, limit, timeout, filter, log } => {
                let doing =
                    format!("waiting for a call of {} to take over {limit:?}", Text(&patterns));
                let request =
                    Request::Slow { filter: filter.to_filter(), patterns: patterns.clone(), limit };
                let Some(saved) =
                    log.save(pid, |file| follow(pid, &request, &doing, timeout, file))?
                else {
                    say("no call was that slow, so no log was written");
                    return Ok(ExitCode::FAILURE);
                };
                saved.tell();
                let (log, patterns) = (saved.path.to_string_lossy(), Text(&patterns).to_string());
                say(format_args!(
                    "see why with: xray {}",
                    shell_words::join(["slowest", &log, "-F", &patterns])
                ));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list(pid: u32) -> Result<()> {
    let reply = Connection::open(pid, &Request::List)?.answer(&mut io::sink())?;
    let Reply::Functions(mut functions) = reply else { return Err(wrong_reply()) };
    functions.sort_by(|a, b| a.name.cmp(&b.name));
    let mut out = io::BufWriter::new(io::stdout());
    for ListedFunction { name, file, line, is_patched } in functions {
        let state = if is_patched { "on" } else { "off" };
        writeln!(out, "{state:3}  {}  {}:{line}", Text(&name), Text(&file))?;
    }
    Ok(out.flush()?)
}

fn turn(pid: u32, patterns: &[String], on: bool) -> Result<()> {
    let request = Request::Turn { patterns: patterns.join(","), on };
    let reply = Connection::open(pid, &request)?.answer(&mut io::sink())?;
    let Reply::Turned(count) = reply else { return Err(wrong_reply()) };
    match Count(count as u64, "function") {
        Count(0, _) => say(format_args!("all that `on` had turned on in process {pid} is off")),
        count => {
            say(format_args!("process {pid} now keeps the recent past of {count} for `snapshot`"))
        }
    }
    Ok(())
}

/// Keeps `request` going until it is answered, `limit` has passed, or the user interrupts.
fn follow(
    pid: u32,
    request: &Request,
    doing: &str,
    limit: Option<Duration>,
    file: &mut LogFile,
) -> Result<Reply> {
    let mut connection = Connection::open(pid, request)?;
    connection.begun()?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    say(format_args!("{doing}; Ctrl-C ends that"));
    let start = Instant::now();
    connection.answer_until(file, |_| {
        interrupted.load(Relaxed) || limit.is_some_and(|it| start.elapsed() >= it)
    })
}
