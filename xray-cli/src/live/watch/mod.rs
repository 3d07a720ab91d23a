//! `xray watch`: sums a program's calls for as long as it runs, and keeps the worst.
//!
//! `command` and `pid` each get the logs of processes, and give them to the `watcher`, which ends
//! an interval when it is due. A thread of `store` writes the folder, and one of `metrics` answers
//! Prometheus, so that neither a disk nor a scraper holds up the summing.

mod command;
mod metrics;
mod pid;
mod store;
mod watcher;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use xray_analysis::{FolderWriter, Keeping};
use xray_fmt::parse_duration;

use self::metrics::Endpoint;
use self::watcher::Setup;
use super::connection::parse_pid;
use super::flags::FilterArgs;

const LEAST_INTERVAL: Duration = Duration::from_millis(10);
const MOST_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// Sums a program's calls for as long as it runs, and keeps the worst of them
///
/// For each interval, the folder gets the counts and latencies of every function, and logs of the
/// worst calls. The commands that read logs read the folder too. The program never waits for this
/// command, and the exit status is the program's.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xray watch -o watched --worst handle -- ./server --port 8080
  xray watch -o watched --worst handle --metrics 9464 --pid 4711
  xray slowest watched --from -8h -n 10")]
pub struct Args {
    /// The folder to write, or to go on with
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Keep the slowest calls of these functions [default: the calls furthest beyond their
    /// function's median]
    #[arg(long, value_name = "PATTERNS")]
    worst: Vec<String>,
    /// How many calls to keep in an interval: of each of those functions, and of those that failed
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(..=100))]
    keep: u32,
    /// How much time each interval covers
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = interval)]
    interval: Duration,
    /// Keep the folder within this size, by merging old intervals and at last removing them
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = max_size)]
    max_size: u64,
    /// Serve histograms to Prometheus at this IP address and port; a bare port is on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::parse_address)]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Watch this running process, which must listen; `xray ps` lists those that do
    #[arg(long, value_parser = parse_pid, conflicts_with = "command")]
    pid: Option<u32>,
    /// The command, with its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).map_err(|error| error.to_string())?;
    match (LEAST_INTERVAL..=MOST_INTERVAL).contains(&interval) {
        true => Ok(interval),
        false => Err("it must be from 10ms to 1day".to_owned()),
    }
}

fn max_size(text: &str) -> Result<u64, String> {
    let (ByteSize(size), least) = (text.parse()?, FolderWriter::LEAST_MAX_SIZE);
    if size >= least { Ok(size) } else { Err(format!("it must be at least {}", ByteSize(least))) }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.pid.map(|pid| pid::check(pid, &self.worst)).transpose()?;
        let setup = Setup {
            endpoint: self.metrics.map(Endpoint::bind).transpose()?,
            folder: FolderWriter::open(&self.output, self.max_size)?,
            keeping: Keeping { worst: self.worst, places: self.keep },
            interval: self.interval,
        };
        match self.pid {
            Some(pid) => pid::watch(pid, self.filter.to_filter(), setup),
            None => command::watch(&self.command, self.filter.to_filter(), setup),
        }
    }
}
