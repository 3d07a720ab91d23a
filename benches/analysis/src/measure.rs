//! Runs a command, and measures its time or its heap.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// A command is run this often, or until its runs have taken [`ENOUGH`].
const RUNS: usize = 10;
const ENOUGH: Duration = Duration::from_secs(4);

/// `program` with the words of `line`, to be run in `folder`.
pub fn command(program: impl AsRef<Path>, line: &str, folder: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(line.split(' ')).current_dir(folder);
    command
}

/// What `command` prints. It must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok(String::from_utf8(output.stdout)?)
}

/// The seconds of the fastest run, with the output thrown away.
pub fn best_seconds(command: &mut Command) -> Result<f64> {
    command.stdout(Stdio::null());
    let first_start = Instant::now();
    let mut runs = (0..RUNS).take_while(|&run| run == 0 || first_start.elapsed() < ENOUGH);
    runs.try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        output(command)?;
        Ok(best.min(start.elapsed().as_secs_f64()))
    })
}

/// The same, with the most megabytes of one more run.
pub fn best_seconds_and_heap(command: &mut Command) -> Result<(f64, f64)> {
    let heap = heap(command)?;
    Ok((best_seconds(command)?, heap))
}

/// The most megabytes that it has in memory besides mapped files, sampled every 0.2 ms.
fn heap(command: &mut Command) -> Result<f64> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut peak = 0.0_f64;
    loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let anonymous = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        if let Some(kibibytes) = anonymous.and_then(|rest| rest.split_whitespace().next()) {
            peak = peak.max(kibibytes.parse::<f64>()? * 1024.0 / 1e6);
        }
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed");
            return Ok(peak);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}
