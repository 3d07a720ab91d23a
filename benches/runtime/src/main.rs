//! Runs xray beside its peers, and prints the tables of `docs/benchmarks.md`.
//!
//! An argument limits the run to the `footprint`, `service` or `costs` tables, or to the costs whose
//! names contain it.

mod footprint;
mod programs;
mod service;

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

/// The machine's speed drifts, so all cases take turns, and each one's best round counts.
const ROUNDS: usize = 3;

const RDTSC: &str = "two `rdtsc`";
const RDTSC_2: &str = "two `rdtsc`, 2 threads";
const FLIGHT: &str = "xray flight recorder";
const FLIGHT_2: &str = "xray flight recorder, 2 threads";
const FDR: &str = "LLVM XRay FDR";
const FDR_2: &str = "LLVM XRay FDR, 2 threads";
const STREAM: &str = "xray stream, 1 GiB";
const RECORD: &str = "`xray record`, 1 GiB";
const ARGUMENT: &str = "xray call with an argument";
const POLL: &str = "xray poll";
const THRESHOLD: &str = "xray flight recorder, under a threshold";
const HANDLER: &str = "xray empty handler";
const SNAPSHOT: &str = "xray snapshot, 64 MiB";
const WRITE: &str = "plain write of that snapshot";
const EVENT: &str = "xray event, 16 bytes";
const LLVM_EVENT: &str = "LLVM XRay event, 16 bytes";
const PATCH: &str = "xray patch";
const UNPATCH: &str = "xray unpatch";
const LLVM_PATCH: &str = "LLVM XRay patch";
const LLVM_UNPATCH: &str = "LLVM XRay unpatch";

/// A figure, the one that it is divided by, and the most that the ratio should be.
const TARGETS: &[(&str, &str, f64)] = &[
    (FLIGHT, RDTSC, 1.10),
    (FLIGHT_2, RDTSC_2, 1.10),
    (FLIGHT, FDR, 1.0 / 3.0),
    (FLIGHT_2, FDR_2, 1.0 / 3.0),
    (STREAM, RDTSC, 1.5),
    (RECORD, RDTSC, 1.5),
    (ARGUMENT, FLIGHT, 1.3),
    (POLL, FLIGHT, 2.0),
    (THRESHOLD, RDTSC, 1.25),
    (HANDLER, RDTSC, 3.0),
    (SNAPSHOT, WRITE, 3.0),
    (EVENT, LLVM_EVENT, 1.0 / 3.0),
    (PATCH, LLVM_PATCH, 1.0),
    (UNPATCH, LLVM_UNPATCH, 1.0),
];

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    match filter.as_str() {
        "" => footprint::print().and_then(|()| service::print()).and_then(|()| print_costs("")),
        "footprint" => footprint::print(),
        "service" => service::print(),
        "costs" => print_costs(""),
        _ => print_costs(&filter),
    }
}

fn print_costs(filter: &str) -> Result<()> {
    let (rust, twin) = (programs::rust()?, programs::twin()?);
    let (ours, peers) = (rust.join("ours"), rust.join("peers"));
    let (toggle, llvm_toggle) = programs::many_functions()?;
    let mut cases: Vec<(&str, &Path, &str, &str)> = vec![
        (RDTSC, &ours, "rdtsc", "ns"),
        (RDTSC_2, &ours, "rdtsc 2", "ns"),
        ("xray, off", &ours, "off", "ns"),
        ("LLVM XRay, off", &twin, "off", "ns"),
        ("`tracing`, off", &peers, "tracing-off", "ns"),
        ("`fastrace`, off", &peers, "fastrace-off", "ns"),
        (FLIGHT, &ours, "flight", "ns"),
        (FLIGHT_2, &ours, "flight 2", "ns"),
        (STREAM, &ours, "stream", "ns"),
        (RECORD, &ours, "record", "ns"),
        (FDR, &twin, "fdr", "ns"),
        (FDR_2, &twin, "fdr 2", "ns"),
        ("`tracing`, timing layer", &peers, "tracing", "ns"),
        ("`fastrace`", &peers, "fastrace", "ns"),
        (ARGUMENT, &ours, "argument", "ns"),
        (POLL, &ours, "poll", "ns"),
        (THRESHOLD, &ours, "threshold", "ns"),
        (HANDLER, &ours, "handler", "ns"),
        ("LLVM XRay empty handler", &twin, "handler", "ns"),
        (SNAPSHOT, &ours, "snapshot", "ms"),
        (WRITE, &ours, "write", "ms"),
        (EVENT, &ours, "event", "ns"),
        ("xray event, formatted integer", &ours, "formatted-event", "ns"),
        (LLVM_EVENT, &twin, "event", "ns"),
        (PATCH, &toggle, "patch", "µs"),
        (UNPATCH, &toggle, "unpatch", "µs"),
        (LLVM_PATCH, &llvm_toggle, "patch", "µs"),
        (LLVM_UNPATCH, &llvm_toggle, "unpatch", "µs"),
    ];
    cases.retain(|case| case.0.contains(filter) || [RDTSC, FLIGHT].contains(&case.0));

    let mut best = HashMap::new();
    for round in 1..=ROUNDS {
        eprintln!("round {round} of {ROUNDS}");
        for &(name, program, arguments, _) in &cases {
            let mut command = Command::new(program);
            command.args(arguments.split(' ')).current_dir(programs::scratch());
            let figure: f64 =
                programs::output_of(command.env("XRAY", rust.join("xray")))?.trim().parse()?;
            best.entry(name).and_modify(|it: &mut f64| *it = it.min(figure)).or_insert(figure);
        }
    }

    println!("| case | cost |\n|---|--:|");
    for (name, _, _, unit) in cases {
        println!("| {name} | {:.1} {unit} |", best[name].max(0.0));
    }
    println!("\n| case | against | ratio | target | |\n|---|---|--:|--:|---|");
    for &(name, against, most) in TARGETS {
        if let (Some(figure), Some(base)) = (best.get(name), best.get(against)) {
            let verdict = if figure / base <= most { "met" } else { "missed" };
            println!("| {name} | {against} | {:.2} | {most:.2} | {verdict} |", figure / base);
        }
    }
    Ok(())
}
