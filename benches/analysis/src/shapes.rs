//! The main reports and exports, by the number of records, threads and functions.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::USUAL_RECORDS;
use crate::measure::{best_seconds, best_seconds_and_heap, command, output};
use crate::workload::Workload;

/// Our arguments, and those of `llvm-xray` for the same job or the nearest one.
const JOBS: &[(&str, &str)] = &[
    ("account", "account"),
    ("stack", "stack"),
    ("graph -e med", "graph -e med"),
    ("slowest", "account"),
    ("convert -f trace_event", "convert -f trace_event"),
    ("convert -f perfetto", "convert -f trace_event"),
    ("convert -f parquet", "convert -f trace_event"),
    ("report", ""),
];

#[derive(clap::Args)]
pub struct Args {
    /// Entries and exits in a log
    #[arg(long, value_delimiter = ',', default_value = "20000000,200000000")]
    records: Vec<u64>,
    #[arg(long, value_delimiter = ',', default_value = "1,2,200")]
    threads: Vec<u32>,
    #[arg(long, value_delimiter = ',', default_value = "50,10000")]
    functions: Vec<u32>,
}

/// The records a second of `uftrace`, and of `llvm-xray` for each job.
struct PeerRates {
    uftrace: f64,
    llvm: HashMap<&'static str, f64>,
}

impl Args {
    pub fn print(&self, xray: &Path) -> Result<()> {
        let jobs = String::from_iter(JOBS.iter().map(|(job, _)| format!(" `{job}` |")));
        println!("| functions | threads | records |{jobs} most heap |");
        println!("|{}", "--:|".repeat(JOBS.len() + 4));
        for &functions in &self.functions {
            for &threads in &self.threads {
                let usual = Workload { records: USUAL_RECORDS, threads, functions };
                let peers = peer_rates(usual)?;
                for &records in &self.records {
                    print_row(xray, Workload { records, ..usual }, &peers)?;
                }
            }
        }
        Ok(())
    }
}

fn peer_rates(workload: Workload) -> Result<PeerRates> {
    let folder = tempfile::tempdir()?;
    let records = workload.write_log(&folder.path().join("log"))?;
    let mut llvm = HashMap::new();
    for job in BTreeSet::from_iter(JOBS.iter().map(|job| job.1).filter(|job| !job.is_empty())) {
        let seconds = best_seconds(&mut command("llvm-xray-22", &format!("{job} log"), &folder))?;
        llvm.insert(job, records as f64 / seconds);
    }
    Ok(PeerRates { uftrace: uftrace_rate(workload, folder.path())?, llvm })
}

fn print_row(xray: &Path, workload: Workload, peers: &PeerRates) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let records = workload.write_log(&folder.path().join("log"))?;
    let account = output(&mut command(xray, "account --format csv log", &folder))?;
    ensure!(2 * sum_of_column(&account, ',', 1)? == records, "xray missed calls");

    print!("| {} | {} | {} M |", workload.functions, workload.threads, records / 1_000_000);
    let (mut most_heap, mut account_rate) = (0.0, None);
    for &(job, llvm_job) in JOBS {
        let (seconds, heap) =
            best_seconds_and_heap(&mut command(xray, &format!("{job} log"), &folder))?;
        let rate = records as f64 / seconds;
        let account_rate = *account_rate.get_or_insert(rate);
        let ratios = match peers.llvm.get(llvm_job) {
            None => format!("{:.1}× `account`'s time", account_rate / rate),
            Some(llvm) if job.starts_with("convert") => format!("{:.0}×", rate / llvm),
            Some(llvm) => format!("{:.1}×, {:.0}×", rate / peers.uftrace, rate / llvm),
        };
        print!(" {:.0} ({ratios}) |", rate / 1e6);
        most_heap = heap.max(most_heap);
    }
    println!(" {most_heap:.0} MB |");
    Ok(())
}

/// The records a second of `uftrace report`, on its own recording of the same calls.
fn uftrace_rate(workload: Workload, folder: &Path) -> Result<f64> {
    fs::write(folder.join("twin.c"), workload.c_program())?;
    output(&mut command("clang-22", "-pg -pthread twin.c -o twin", folder))?;
    let made = output(&mut command("uftrace", "record --no-libcall --no-event ./twin", folder))?;
    let report = output(&mut command("uftrace", "report --output-fields call", folder))?;
    let rows = report.split_once("====\n").context("uftrace's report has no heading")?.1;
    let records = 2 * sum_of_column(&format!("\n{rows}"), ' ', 0)?;
    ensure!(records == made.trim().parse::<u64>()?, "uftrace has {records} of {made} records");
    Ok(records as f64 / best_seconds(&mut command("uftrace", "report", folder))?)
}

/// Sums a column of the lines after the first.
fn sum_of_column(table: &str, separator: char, column: usize) -> Result<u64> {
    let cell = |line: &str| Some(line.trim().split(separator).nth(column)?.parse::<u64>());
    Ok(table.lines().skip(1).filter_map(cell).sum::<Result<u64, _>>()?)
}
