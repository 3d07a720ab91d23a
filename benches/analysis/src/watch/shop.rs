//! Runs the example service and its client, and looks at a watcher from outside.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::measure;

pub const WATCH: &str = "watch -o watched --worst checkout --";

/// The service and its client share the first CPU. Between two, waking each other up takes most
/// of a request's time, and varies widely.
pub struct Shop {
    /// `xray`, or else the service.
    pub parent: Child,
    pub pid: String,
    port: String,
    load: PathBuf,
}

impl Shop {
    /// Starts the service, under `xray` with these `arguments` if there are any.
    pub fn start(xray: &Path, arguments: &str, scratch: &Path) -> Result<Self> {
        let mut command = Command::new("taskset");
        command.args(["-c", "1"]);
        if !arguments.is_empty() {
            command.arg(xray).args(arguments.split(' '));
        }
        command
            .args(["sh", "-c", r#"echo $$; exec taskset -c 0 "$0" 0"#])
            .arg(xray.with_file_name("shop"));
        let mut parent = command.current_dir(scratch).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(parent.stdout.as_mut().context("no output")?).lines();
        let (pid, address) =
            (lines.next().context("no pid")??, lines.next().context("no address")??);
        let port = address.rsplit(':').next().context("no port")?.to_owned();
        Ok(Self { parent, pid, port, load: xray.with_file_name("shop_load") })
    }

    /// Requests a second, and the p99 in microseconds.
    pub fn load(&self, requests: u64) -> Result<[f64; 2]> {
        let mut load = Command::new("taskset");
        load.args(["-c", "0"]).arg(&self.load).args([&self.port, &requests.to_string()]);
        let line = measure::output(&mut load)?;
        let words = Vec::from_iter(line.split(' '));
        Ok([words[0].parse()?, words[3].parse()?])
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = Command::new("kill").arg(&self.pid).status();
        let _ = self.parent.wait();
    }
}

pub fn json(xray: &Path, arguments: &str, scratch: &Path) -> Result<Value> {
    let text =
        measure::output(&mut measure::command(xray, &format!("{arguments} -f json"), scratch))?;
    Ok(serde_json::from_str(&text)?)
}

/// The seconds for which the threads of a process have run.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let seconds = |thread: std::io::Result<fs::DirEntry>| {
        let schedstat = fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(schedstat.split(' ').next().context("no time")?.parse::<f64>()? / 1e9)
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(seconds).sum()
}

/// A field of `/proc/PID/status`, such as `VmRSS:`, in megabytes.
pub fn megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let rest = status.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
    Ok(rest.split_whitespace().next().context("no size")?.parse::<f64>()? * 1024.0 / 1e6)
}
