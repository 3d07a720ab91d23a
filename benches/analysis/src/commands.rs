//! Every command that reads, on inputs of three sizes, and in a debug build.

use std::fs;
use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use crate::measure::{best_seconds, best_seconds_and_heap, command, output};
use crate::workload::Workload;
use crate::{USUAL_RECORDS, service};

/// Our arguments, and those of `llvm-xray` if it has the job or one near it.
const JOBS: &[(&str, &str)] = &[
    ("info log", ""),
    ("account log", "account log"),
    ("account --by-thread log", ""),
    ("account --arg id=77 log", ""),
    ("account --min-duration 1us log", ""),
    ("slowest log", "account log"),
    ("slowest --by excess log", ""),
    ("stack log", "stack log"),
    ("graph -e med log", "graph -e med log"),
    ("graph-diff -e med log log", "graph-diff -e med log log"),
    ("diff log log", ""),
    ("report log", ""),
    ("flamegraph log", "stack --all --stack-format flame log"),
    ("replay log", ""),
    ("events log", ""),
    ("convert -f raw log", "convert -f raw log"),
    ("convert -f yaml log", "convert -f yaml log"),
    ("convert -f trace_event log", "convert -f trace_event log"),
    ("convert -f perfetto log", "convert -f trace_event log"),
    ("convert -f parquet log", "convert -f trace_event log"),
    ("fdr-dump log", "fdr-dump log"),
    ("account basic-mode", "account basic-mode"),
    ("account yaml", "account yaml"),
    ("extract -s program", "extract -s program"),
];

/// Prints the jobs that contain one of `words`, or all.
pub fn print(xray: &Path, debug: &Path, words: &[String]) -> Result<()> {
    let (small, usual) = (inputs(xray, 10_000)?, inputs(xray, USUAL_RECORDS)?);
    let large = inputs(xray, 10 * USUAL_RECORDS)?;
    println!("| ms | small | usual | `llvm-xray` takes | ten times | its heap | small, debug |");
    println!("|---|{}", "--:|".repeat(6));
    let is_wanted = |job: &str| words.is_empty() || words.iter().any(|word| job.contains(word));
    for (job, llvm_job) in JOBS.iter().filter(|job| is_wanted(job.0)) {
        let millis = |program, line, folder| {
            Ok::<_, anyhow::Error>(1e3 * best_seconds(&mut command(program, line, folder))?)
        };
        let (small, usual_millis, debug) =
            (millis(xray, job, &small)?, millis(xray, job, &usual)?, millis(debug, job, &small)?);
        let ratio = match *llvm_job {
            "" => String::new(),
            _ => {
                format!("{:.0}×", millis("llvm-xray-22".as_ref(), llvm_job, &usual)? / usual_millis)
            }
        };
        let (large, heap) = best_seconds_and_heap(&mut command(xray, job, &large))?;
        let (job, large) = (job.replace(" log", ""), 1e3 * large);
        println!(
            "| `{job}` | {small:.1} | {usual_millis:.0} | {ratio} | {large:.0} | {heap:.0} MB | {debug:.0} |"
        );
    }
    Ok(())
}

/// A folder with a recording of about this many records. The other formats, which take far more
/// bytes for a record, have a tenth and a thousandth of them, and the program has a function for
/// each 2,000.
fn inputs(xray: &Path, records: u64) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for (name, format, part) in [("basic-mode", "raw", 10), ("yaml", "yaml", 1000)] {
        Workload { records: records / part, threads: 1, functions: 50 }
            .write_log(&folder.path().join("log"))?;
        output(&mut command(xray, &format!("convert -f {format} log -o {name}"), &folder))?;
    }
    // `llvm-xray` reads YAML of version 1 only.
    let yaml = folder.path().join("yaml");
    fs::write(&yaml, fs::read_to_string(&yaml)?.replacen("version:         5", "version: 1", 1))?;
    service::write_log(records, &folder.path().join("log"))?;
    let program = Workload { records, threads: 1, functions: (records / 2_000) as u32 };
    fs::write(folder.path().join("program.c"), program.c_program())?;
    let build = "-fxray-instrument -fxray-instruction-threshold=1 -pthread program.c -o program";
    output(&mut command("clang-22", build, &folder))?;
    Ok(folder)
}
