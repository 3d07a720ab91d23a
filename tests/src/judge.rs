//! Checks logs with `llvm-xray`, the reference reader of the format.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use xray_analysis::Log;

use crate::succeed;

const JUDGE: &str = "XRAY_TEST_JUDGE";

/// Runs the other tests of this executable again, with `llvm-xray-22` checking each of their logs.
pub fn rerun_with_llvm_as_judge() {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    succeed(tests.env(JUDGE, "llvm-xray-22"));
}

/// Each subcommand must accept the log without `--keep-going`, and `account` must find the same
/// calls under the same names as our reader.
pub(crate) fn judge_if_asked(path: &Path, program: &Path, log: &Log) {
    let Some(judge) = std::env::var_os(JUDGE) else { return };
    let llvm = |arguments: &[&str]| {
        let mut command = Command::new(&judge);
        command.args(arguments).arg(path);
        command
    };

    let mut ours = BTreeMap::new();
    let count = |call: &xray_analysis::Call<'_>| {
        let function = log.function(call.function);
        ours.entry(function.id.get()).or_insert((0, function)).0 += u64::from(call.has_exit_record);
    };
    log.view().calls(count).unwrap();
    ours.retain(|_, (count, _)| *count > 0);

    let stack = (!ours.is_empty()).then_some(&["stack"][..]);
    let others = [&["graph"][..], &["convert", "-f", "trace_event"], &["fdr-dump", "--verify"]];
    for arguments in others.into_iter().chain(stack) {
        succeed(llvm(arguments).stdout(Stdio::null()));
    }

    let account = succeed(llvm(&["account", "--format", "csv"]).arg("-m").arg(program)).stdout;
    let mut rows = csv::ReaderBuilder::new().flexible(true).from_reader(&account[..]);
    for row in rows.records().map(Result::unwrap) {
        let (count, function) =
            ours.remove(&row[0].parse().unwrap()).expect("only LLVM has a call");
        assert_eq!(row[1].parse(), Ok(count), "calls of {}", function.name);
        // LLVM demangles Rust's symbols only in part, so only the last path segment is compared.
        let last_part = function.identity().name.rsplit("::").next().unwrap();
        let last_part = last_part.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase();
        assert!(
            row[9].to_lowercase().contains(&format!("::{last_part}")),
            "{} is not {}",
            &row[9],
            function.name
        );
    }
    assert!(ours.is_empty(), "LLVM has no call of {ours:?}");
}
