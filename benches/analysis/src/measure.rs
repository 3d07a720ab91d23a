//! Runs a command, and measures its time or its heap.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// A command is not run again once its runs have taken this long.
pub const ENOUGH_SECONDS: f64 = 6.0;

/// What `command` prints. It must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok(String::from_utf8(output.stdout)?)
}

/// The seconds of the fastest of `runs` runs, with the output thrown away.
pub fn best_seconds(command: &mut Command, runs: u32) -> Result<f64> {
    command.stdout(Stdio::null());
    let first_start = Instant::now();
    let mut runs = (0..runs)
        .take_while(|&run| run == 0 || first_start.elapsed().as_secs_f64() < ENOUGH_SECONDS);
    runs.try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        output(command)?;
        Ok(best.min(start.elapsed().as_secs_f64()))
    })
}

/// The seconds of one run, and the most megabytes that it had in memory besides mapped files, which
/// is sampled every 0.2 ms.
pub fn seconds_and_heap(command: &mut Command) -> Result<(f64, f64)> {
    let start = Instant::now();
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
            return Ok((start.elapsed().as_secs_f64(), peak));
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}
