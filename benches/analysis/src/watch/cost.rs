//! What watching costs the program, and what the watcher itself takes.

use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xray_rt::xray;

use super::shop::{Shop, WATCH, cpu_seconds, json, megabytes};
use crate::measure;

/// The states take turns, and each round's figures are divided by those of the first state.
const ROUNDS: usize = 21;
/// Four of the shop's slow requests.
const REQUESTS: u64 = 32_000;
/// Until the buffers have been filled once, each of their pages costs the service a fault.
const WARMING_REQUESTS: u64 = 260_000;
const CALLS_PER_REQUEST: f64 = 5.0;
const RATE_SECONDS: u64 = 10;

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn print_service(xray: &Path, scratch: &Path) -> Result<()> {
    let states = [("off", ""), ("off, again", ""), ("watched", WATCH)];
    let (mut figures, mut shares) = (states.map(|_| Vec::new()), Vec::new());
    for round in 0..ROUNDS {
        for index in (0..states.len()).map(|turn| (turn + round) % states.len()) {
            let shop = Shop::start(xray, states[index].1, scratch)?;
            shop.load(WARMING_REQUESTS)?;
            let before = cpu_seconds(shop.parent.id())?;
            let [rate, p99] = shop.load(REQUESTS)?;
            let share = (cpu_seconds(shop.parent.id())? - before) * rate / REQUESTS as f64;
            shares.extend((states[index].1 == WATCH).then_some([share, rate * CALLS_PER_REQUEST]));
            figures[index].push([rate, p99]);
        }
    }
    println!("| tracing | requests a second | ratio | p99 | ratio |\n|---|--:|--:|--:|--:|");
    for ((name, _), own) in states.iter().zip(&figures) {
        let [rate, p99] = [0, 1].map(|which| median(own.iter().map(|it| it[which])));
        let [rate_ratio, p99_ratio] = [0, 1].map(|which| {
            median(own.iter().zip(&figures[0]).map(|(it, base)| it[which] / base[which]))
        });
        println!("| {name} | {rate:.0} | {rate_ratio:.3} | {p99:.1} µs | {p99_ratio:.2} |");
    }
    let [share, calls] = [0, 1].map(|which| median(shares.iter().map(|it| it[which])));
    println!(
        "\nThe watcher took {:.1}% of a core for {:.2} million calls a second.",
        100.0 * share,
        calls / 1e6
    );
    Ok(())
}

#[xray]
#[inline(never)]
fn step(n: u64) -> u64 {
    black_box(n).wrapping_mul(3)
}

#[xray(args(id))]
#[inline(never)]
fn job(id: u64) -> u64 {
    (id..id + 9).map(step).sum()
}

/// Makes calls at this rate, says when it has, and waits for its input to end.
pub fn make_calls(millions_a_second: u64) -> Result<()> {
    let start = Instant::now();
    for millisecond in 1..=1000 * RATE_SECONDS {
        black_box((0..100 * millions_a_second).map(job).sum::<u64>());
        std::thread::sleep(Duration::from_millis(millisecond).saturating_sub(start.elapsed()));
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(std::io::read_to_string(std::io::stdin()).map(drop)?)
}

pub fn print_rates(xray: &Path, scratch: &Path) -> Result<()> {
    println!(
        "| million calls a second | share of a core | for each million | peak memory | lost records |"
    );
    println!("|--:|--:|--:|--:|--:|");
    for millions in [0, 1, 3, 10] {
        let mut watch = measure::command(xray, &format!("watch -o rate{millions} --"), scratch);
        watch.arg(std::env::current_exe()?).args(["watch", "calls", &millions.to_string()]);
        let mut watcher = watch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(watcher.stdout.take().context("no output")?).lines();
        let seconds: f64 = lines.next().context("no time")??.parse()?;
        let (share, peak) =
            (100.0 * cpu_seconds(watcher.id())? / seconds, megabytes(watcher.id(), "VmHWM:")?);
        watcher.wait()?;
        let rate = (millions * RATE_SECONDS) as f64 / seconds;
        let lost =
            json(xray, &format!("info rate{millions}"), scratch)?["losses"]["stalled"].as_u64();
        let each = if millions > 0 { format!("{:.1}%", share / rate) } else { String::new() };
        println!("| {rate:.1} | {share:.1}% | {each} | {peak:.0} MB | {} |", lost.unwrap_or(0));
    }
    Ok(())
}

pub fn print_soak(xray: &Path, scratch: &Path, minutes: u64) -> Result<()> {
    let (shop, start) = (Shop::start(xray, WATCH, scratch)?, Instant::now());
    let (watcher, mut requests) = (shop.parent.id(), 0);
    println!(
        "| minute | requests a second | memory | peak | share of a core | folder |\n|--:|--:|--:|--:|--:|--:|"
    );
    for minute in 1..=minutes {
        while start.elapsed().as_secs() < 60 * minute {
            shop.load(REQUESTS)?;
            requests += REQUESTS;
        }
        let du = measure::output(Command::new("du").args(["-sk", "watched"]).current_dir(scratch))?;
        let folder =
            du.split_whitespace().next().context("no size")?.parse::<f64>()? * 1024.0 / 1e6;
        let (now, peak) = (megabytes(watcher, "VmRSS:")?, megabytes(watcher, "VmHWM:")?);
        let [rate, share] = [requests as f64, 100.0 * cpu_seconds(watcher)?]
            .map(|it| it / start.elapsed().as_secs_f64());
        println!(
            "| {minute} | {rate:.0} | {now:.1} MB | {peak:.1} MB | {share:.1}% | {folder:.2} MB |"
        );
    }
    drop(shop);
    let counted = &json(xray, "account watched -F checkout", scratch)?["functions"][0]["complete_ns"]
        ["count"];
    println!("\nOf {requests} requests, the folder counts {counted}.");
    Ok(())
}
