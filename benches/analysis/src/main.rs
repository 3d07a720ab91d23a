//! Times the `xray` command beside `llvm-xray` and `uftrace`, and prints a Markdown table.

mod measure;
mod workload;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::measure::{ENOUGH_SECONDS, best_seconds, output, seconds_and_heap};
use crate::workload::Workload;

/// `llvm-xray` takes 200 bytes of memory for each record, so longer logs are compared with the
/// peers' rates on one of this length.
const MOST_RECORDS_FOR_PEERS: u64 = 20_000_000;

/// Our arguments, and those of `llvm-xray` for the same job or the nearest one. Its `graph` works
/// out every statistic, whichever is asked for.
const JOBS: &[(&str, &str)] = &[
    ("account", "account"),
    ("stack", "stack"),
    ("graph -e sum", "graph -e sum"),
    ("graph -e med", "graph -e sum"),
    ("slowest", "account"),
    ("convert -f trace_event", "convert -f trace_event"),
    ("convert -f perfetto", "convert -f trace_event"),
    ("convert -f parquet", "convert -f trace_event"),
    ("report", "account"),
];

/// Times the xray command beside llvm-xray and uftrace
#[derive(Parser)]
struct Args {
    /// Entries and exits in a log
    #[arg(long, value_delimiter = ',', default_value = "10000,20000000,200000000")]
    records: Vec<u64>,
    #[arg(long, value_delimiter = ',', default_value = "1,2,200")]
    threads: Vec<u32>,
    #[arg(long, value_delimiter = ',', default_value = "50,10000")]
    functions: Vec<u32>,
    /// Time only the jobs that contain one of these words
    #[arg(long, value_delimiter = ',')]
    jobs: Vec<String>,
    /// Runs of each xray command, of which the fastest counts
    #[arg(long, default_value_t = 10)]
    runs: u32,
    /// The same for the peers; 0 leaves them out
    #[arg(long, default_value_t = 2)]
    peer_runs: u32,
    /// Only write the logs, into this folder
    #[arg(long, value_name = "FOLDER")]
    write_logs: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut workloads = Vec::new();
    for &threads in &args.threads {
        for &functions in &args.functions {
            workloads.extend(args.records.iter().map(|&records| Workload {
                records,
                threads,
                functions,
            }));
        }
    }
    if let Some(folder) = &args.write_logs {
        for workload @ Workload { records, threads, functions } in workloads {
            workload.write_log(&folder.join(format!("{records}-{threads}-{functions}.xray")))?;
        }
        return Ok(());
    }
    let xray = build_xray()?;
    println!(
        "| records | threads | functions | job | ms | million records/s | heap, MB | × uftrace | × llvm-xray |"
    );
    println!("|--:|--:|--:|---|--:|--:|--:|--:|--:|");
    let mut peers = HashMap::new();
    workloads.into_iter().try_for_each(|workload| compare(&args, &xray, workload, &mut peers))
}

fn build_xray() -> Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let build = "build --release --package xray-cli --features parquet --target-dir target";
    output(Command::new(env!("CARGO")).args(build.split(' ')).current_dir(&root))?;
    Ok(root.join("target/release/xray"))
}

fn command(program: impl AsRef<Path>, job: &str, log: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(job.split(' ')).arg(log);
    command
}

/// The records a second of `uftrace`, and of `llvm-xray` for each job.
#[derive(Default)]
struct PeerRates {
    uftrace: Option<f64>,
    llvm: HashMap<&'static str, f64>,
}

impl Args {
    fn jobs(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        JOBS.iter().copied().filter(|(job, _)| {
            self.jobs.is_empty() || self.jobs.iter().any(|word| job.contains(word))
        })
    }
}

fn peer_rates(args: &Args, workload: Workload) -> Result<PeerRates> {
    let mut rates = PeerRates::default();
    if args.peer_runs == 0 {
        return Ok(rates);
    }
    let folder = tempfile::tempdir()?;
    let log = folder.path().join("log.xray");
    let records = workload.write_log(&log)?;
    rates.uftrace = Some(uftrace_rate(workload, folder.path(), args.peer_runs)?);
    for job in args.jobs().map(|(_, job)| job).collect::<BTreeSet<_>>() {
        let seconds = best_seconds(&mut command("llvm-xray-22", job, &log), args.peer_runs)?;
        rates.llvm.insert(job, records as f64 / seconds);
    }
    Ok(rates)
}

fn compare(
    args: &Args,
    xray: &Path,
    workload: Workload,
    peers: &mut HashMap<Workload, PeerRates>,
) -> Result<()> {
    let peers = match peers
        .entry(Workload { records: workload.records.min(MOST_RECORDS_FOR_PEERS), ..workload })
    {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            let rates = peer_rates(args, *new.key())?;
            new.insert(rates)
        }
    };
    let folder = tempfile::tempdir()?;
    let log = folder.path().join("log.xray");
    let records = workload.write_log(&log)?;
    let account = output(&mut command(xray, "account --format csv", &log))?;
    ensure!(2 * sum_of_column(&account, ',', 1)? == records, "xray missed calls");

    for (job, llvm_job) in args.jobs() {
        let (mut seconds, heap) = seconds_and_heap(&mut command(xray, job, &log))?;
        if seconds < ENOUGH_SECONDS {
            seconds = seconds.min(best_seconds(&mut command(xray, job, &log), args.runs)?);
        }
        let rate = records as f64 / seconds;
        let ratio =
            |peer: Option<f64>| peer.map_or(String::new(), |peer| format!("{:.1}", rate / peer));
        println!(
            "| {} | {} | {} | `{job}` | {:.1} | {:.0} | {heap:.0} | {} | {} |",
            workload.records,
            workload.threads,
            workload.functions,
            seconds * 1e3,
            rate / 1e6,
            ratio(peers.uftrace),
            ratio(peers.llvm.get(llvm_job).copied()),
        );
    }
    Ok(())
}

/// The records a second of `uftrace report`, on its own recording of the same calls.
fn uftrace_rate(workload: Workload, folder: &Path, runs: u32) -> Result<f64> {
    let in_folder = |line: &str| {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(folder);
        command
    };
    fs::write(folder.join("twin.c"), workload.c_program())?;
    output(&mut in_folder("clang-22 -pg -pthread twin.c -o twin"))?;
    let made = output(&mut in_folder("uftrace record --no-libcall --no-event ./twin"))?;
    let report = output(&mut in_folder("uftrace report --output-fields call"))?;
    let rows = report.split_once("====\n").context("uftrace's report has no heading")?.1;
    let records = 2 * sum_of_column(&format!("\n{rows}"), ' ', 0)?;
    ensure!(records == made.trim().parse::<u64>()?, "uftrace has {records} of {made} records");
    Ok(records as f64 / best_seconds(&mut in_folder("uftrace report"), runs)?)
}

/// Sums a column of the lines after the first.
fn sum_of_column(table: &str, separator: char, column: usize) -> Result<u64> {
    let cell = |line: &str| Some(line.trim().split(separator).nth(column)?.parse::<u64>());
    Ok(table.lines().skip(1).filter_map(cell).sum::<Result<u64, _>>()?)
}
