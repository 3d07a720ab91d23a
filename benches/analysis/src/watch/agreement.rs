//! Watches the service and records it at once, and compares the two.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::shop::{Shop, json};
use crate::measure;

const REQUESTS: u64 = 600_000;

pub fn print(xray: &Path, scratch: &Path) -> Result<()> {
    let shop = Shop::start(xray, "watch -o watched --worst checkout --interval 2s --", scratch)?;
    let record = format!("attach {} record -o full.xray", shop.pid);
    let mut recorder = measure::command(xray, &record, scratch).stdout(Stdio::null()).spawn()?;
    std::thread::sleep(Duration::from_secs(1));
    shop.load(REQUESTS)?;
    Command::new("kill").arg(recorder.id().to_string()).status()?;
    recorder.wait()?;
    drop(shop);

    let both = |command: &str| {
        ["watched", "full.xray"].map(|it| json(xray, &format!("{command} {it}"), scratch))
    };
    let [summed, full] = both("account -s func");
    let rows =
        |account: Result<Value>| account?["functions"].as_array().cloned().context("no rows");
    println!(
        "| function | calls in the folder | in the log | median | p90 | p99 |\n|---|--:|--:|--:|--:|--:|"
    );
    for (summed, full) in rows(summed)?.iter().zip(rows(full)?) {
        let figures = |name: &str| {
            [summed, &full].map(|row| row["complete_ns"][name].as_f64().unwrap_or(f64::NAN))
        };
        let errors = ["median", "p90", "p99"]
            .map(figures)
            .map(|[near, exact]| format!("{:+.2}%", 100.0 * (near / exact - 1.0)));
        let [counted, recorded] = figures("count");
        println!("| {} | {counted} | {recorded} | {} |", full["name"], errors.join(" | "));
    }
    let [summed, full] = both("slowest -F checkout -n 10");
    let (summed, full) = (summed?, full?);
    let same = |part: fn(&Value) -> [&Value; 2]| {
        (0..10).filter(|&rank| part(&summed["calls"][rank]) == part(&full["calls"][rank])).count()
    };
    println!(
        "\nOf the worst ten, {} are the same call, and {} have the same first cause.",
        same(|call| [&call["call"], &call["thread"]["id"]]),
        same(|call| [&call["causes"][0]["kind"], &call["causes"][0]["function"]]),
    );
    Ok(())
}
