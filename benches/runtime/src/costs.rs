//! What tracing adds to a call or an event.

use std::collections::HashMap;
use std::process::Command;

use anyhow::Result;

use crate::ROUNDS;
use crate::programs::{self, Profile};

const RDTSC: &str = "two `rdtsc`";
const RDTSC_2: &str = "two `rdtsc`, 2 threads";
const FLIGHT: &str = "xray flight recorder";
const FLIGHT_2: &str = "xray flight recorder, 2 threads";
const FDR: &str = "LLVM XRay FDR";
const FDR_2: &str = "LLVM XRay FDR, 2 threads";
const STREAM: &str = "xray stream, 1 GiB";
const RECORD: &str = "`xray record`, 1 GiB";
const ARGUMENT: &str = "xray call with an argument";
const POLL: &str = "xray async call that is made and polled once";
const WOKEN_POLL: &str = "xray poll with its wake";
const WAITING_POLL: &str = "xray poll of a call that waits once";
const THRESHOLD: &str = "xray flight recorder, under a threshold";
const HANDLER: &str = "xray empty handler";
const SNAPSHOT: &str = "xray snapshot, 64 MiB";
const WRITE: &str = "plain write of that snapshot";
const EVENT: &str = "xray event, 16 bytes";
const LLVM_EVENT: &str = "LLVM XRay event, 16 bytes";

/// A name, the program with its arguments, and the unit of what that prints.
const CASES: &[(&str, &str, &str)] = &[
    (RDTSC, "ours rdtsc", "ns"),
    (RDTSC_2, "ours rdtsc 2", "ns"),
    ("xray, off", "ours off", "ns"),
    ("LLVM XRay, off", "twin off", "ns"),
    ("`tracing`, off", "peers tracing-off", "ns"),
    ("`fastrace`, off", "peers fastrace-off", "ns"),
    (FLIGHT, "ours flight", "ns"),
    (FLIGHT_2, "ours flight 2", "ns"),
    (STREAM, "ours stream", "ns"),
    (RECORD, "ours record", "ns"),
    (FDR, "twin fdr", "ns"),
    (FDR_2, "twin fdr 2", "ns"),
    ("`tracing`, timing layer", "peers tracing", "ns"),
    ("`fastrace`", "peers fastrace", "ns"),
    ("`xray_block!`", "ours block", "ns"),
    (ARGUMENT, "ours argument", "ns"),
    (POLL, "ours poll", "ns"),
    (WAITING_POLL, "ours waiting-poll", "ns"),
    (WOKEN_POLL, "ours woken-poll", "ns"),
    (THRESHOLD, "ours threshold", "ns"),
    ("xray call that `slow_call` watches", "ours watched", "ns"),
    (HANDLER, "ours handler", "ns"),
    ("LLVM XRay empty handler", "twin handler", "ns"),
    (EVENT, "ours event", "ns"),
    (LLVM_EVENT, "twin event", "ns"),
    ("xray event, 4 KiB", "ours long-event", "ns"),
    ("LLVM XRay event, 4 KiB", "twin long-event", "ns"),
    ("xray event, formatted integer", "ours formatted-event", "ns"),
    ("xray typed event, 16 bytes", "ours typed-event", "ns"),
    ("xray event, empty handler", "ours event-handler", "ns"),
    ("`TracingLayer`, an event with one field", "ours layer", "ns"),
    (SNAPSHOT, "ours snapshot", "ms"),
    (WRITE, "ours write", "ms"),
];

/// A figure, the one that it is divided by, and the most that the ratio should be.
const TARGETS: &[(&str, &str, f64)] = &[
    (FLIGHT, RDTSC, 1.10),
    (FLIGHT_2, RDTSC_2, 1.10),
    (FLIGHT, FDR, 1.0 / 3.0),
    (FLIGHT_2, FDR_2, 1.0 / 3.0),
    (STREAM, RDTSC, 1.5),
    (RECORD, RDTSC, 1.5),
    (ARGUMENT, FLIGHT, 1.3),
    (POLL, FLIGHT, 2.5),
    (WAITING_POLL, FLIGHT, 2.5),
    (WOKEN_POLL, FLIGHT, 2.5),
    (THRESHOLD, RDTSC, 1.25),
    (HANDLER, RDTSC, 3.0),
    (SNAPSHOT, WRITE, 3.0),
    (EVENT, LLVM_EVENT, 1.0 / 3.0),
];

/// Prints the cases whose names contain `filter`.
pub fn print(filter: &str) -> Result<()> {
    let mut cases = CASES.to_vec();
    cases.retain(|case| case.0.contains(filter) || [RDTSC, FLIGHT].contains(&case.0));
    let release = measure(&cases, Profile::Release, ROUNDS)?;
    let debug = measure(&cases, Profile::Debug, 1)?;
    let advised = measure(&cases, Profile::Advised, 1)?;

    println!("| case | release | debug | debug, runtime optimised |\n|---|--:|--:|--:|");
    for (name, _, unit) in cases {
        let [release, debug, advised] = [&release, &debug, &advised].map(|it| it[name]);
        println!("| {name} | {release:.1} {unit} | {debug:.0} {unit} | {advised:.0} {unit} |");
    }
    println!("\n| case | against | ratio | target | |\n|---|---|--:|--:|---|");
    for &(name, against, most) in TARGETS {
        if let (Some(figure), Some(base)) = (release.get(name), release.get(against)) {
            let verdict = if figure / base <= most { "met" } else { "missed" };
            println!("| {name} | {against} | {:.2} | {most:.2} | {verdict} |", figure / base);
        }
    }
    println!();
    Ok(())
}

fn measure<'a>(
    cases: &[(&'a str, &str, &str)],
    profile: Profile,
    rounds: usize,
) -> Result<HashMap<&'a str, f64>> {
    let xray = programs::rust(Profile::Release)?.join("xray");
    let directory = programs::rust(profile)?;
    programs::clang("twin", include_str!("../twin.cc"), profile)?;
    let mut best = HashMap::new();
    for &(name, line, _) in cases.iter().cycle().take(rounds * cases.len()) {
        let mut words = line.split(' ');
        let mut command = Command::new(directory.join(words.next().unwrap_or_default()));
        command.args(words).env("XRAY", &xray).current_dir(programs::scratch());
        let figure = programs::output_of(&mut command)?.trim().parse::<f64>()?.max(0.0);
        let best = best.entry(name).or_insert(figure);
        *best = figure.min(*best);
    }
    Ok(best)
}
