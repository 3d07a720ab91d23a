//! What tracing costs the example service, beside dial9, under one client on loopback.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::median;
use crate::programs::{self, output_of};

/// The states take turns, and each round's figures are divided by those of the first state.
const ROUNDS: usize = 21;
/// Two of the shop's slow requests.
const REQUESTS: &str = "16000";

/// A name, and what `xray attach` does before the load and beside it.
const STATES: [(&str, &str, &str); 7] = [
    ("compiled out", "", ""),
    ("compiled out, again", "", ""),
    ("off", "", ""),
    ("on", "on", ""),
    ("attaching, and a snapshot", "", "on,snapshot -o shop.xray"),
    ("dial9, off", "", ""),
    (DIAL9_ON, "", ""),
];
const DIAL9_ON: &str = "dial9, on";
/// dial9 takes several bytes for each of a request's polls.
const LEAST_DIAL9_BYTES: u64 = 100_000;

struct Shop(Child, String);

impl Shop {
    /// With `dial9_traces`, dial9 records into that directory.
    fn start(program: &Path, dial9_traces: Option<&Path>) -> Result<Self> {
        let mut shop = on_first_cpu(program);
        if let Some(directory) = dial9_traces {
            shop.env("DIAL9_ENABLED", "true").env("DIAL9_TRACE_DIR", directory);
        }
        let mut shop = shop.arg("0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut address = String::new();
        BufReader::new(shop.stdout.as_mut().context("no output")?).read_line(&mut address)?;
        let port = address.trim().rsplit(':').next().context("no port")?.to_owned();
        Ok(Self(shop, port))
    }

    fn attach(&self, xray: &Path, actions: &str) -> Result<()> {
        for action in actions.split_terminator(',') {
            let mut attach = Command::new(xray);
            attach.args(["attach", &self.0.id().to_string()]).args(action.split(' '));
            output_of(attach.current_dir(programs::scratch()))?;
        }
        Ok(())
    }

    /// Requests a second, and the p99 in microseconds.
    fn load(&self, load: &Path) -> Result<[f64; 2]> {
        let line = output_of(on_first_cpu(load).args([&self.1, REQUESTS]))?;
        let words = Vec::from_iter(line.split(' '));
        Ok([words[0].parse()?, words[3].parse()?])
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn print() -> Result<()> {
    let (without_sleds, directory) = programs::shops()?;
    let [shop, load, xray] = ["shop", "shop_load", "xray"].map(|name| directory.join(name));
    let (with_dial9, traces) =
        (programs::shop_with_dial9()?, programs::scratch().join("dial9-traces"));
    let mut figures = STATES.map(|_| Vec::new());
    for round in 0..ROUNDS {
        for index in (0..STATES.len()).map(|turn| (turn + round) % STATES.len()) {
            let (name, before, beside) = STATES[index];
            let program = match name.split(',').next() {
                Some("compiled out") => &without_sleds,
                Some("dial9") => &with_dial9,
                _ => &shop,
            };
            let traces = (name == DIAL9_ON).then_some(&*traces);
            // A new process each time, so that no state keeps a lucky layout of memory.
            let shop = Shop::start(program, traces)?;
            shop.attach(&xray, before)?;
            shop.load(&load)?;
            std::thread::scope(|scope| {
                let attach = scope.spawn(|| shop.attach(&xray, beside));
                figures[index].push(shop.load(&load)?);
                attach.join().expect("attaching does not panic")
            })?;
            drop(shop);
            traces.map(check_and_remove).transpose()?;
        }
    }

    println!("| tracing | requests a second | ratio | p99 | ratio |\n|---|--:|--:|--:|--:|");
    for ((name, ..), own) in STATES.iter().zip(&figures) {
        let value = |which: usize| median(own.iter().map(|it| it[which]));
        let ratio = |which: usize| {
            median(own.iter().zip(&figures[0]).map(|(it, base)| it[which] / base[which]))
        };
        println!(
            "| {name} | {:.0} | {:.3} | {:.1} µs | {:.2} |",
            value(0),
            ratio(0),
            value(1),
            ratio(1)
        );
    }
    println!();
    Ok(())
}

/// dial9 runs on without recording if it cannot start, which would pass for a low cost.
fn check_and_remove(traces: &Path) -> Result<()> {
    let size = output_of(Command::new("du").arg("-sb").arg(traces))?;
    let bytes: u64 = size.split('\t').next().unwrap_or_default().parse()?;
    ensure!(bytes >= LEAST_DIAL9_BYTES, "dial9 recorded only {bytes} bytes");
    Ok(std::fs::remove_dir_all(traces)?)
}

/// Between two CPUs, waking each other up takes most of a request's time, and varies widely.
fn on_first_cpu(program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", "0"]).arg(program);
    command
}
