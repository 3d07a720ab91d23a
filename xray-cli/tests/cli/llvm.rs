//! The machine-readable outputs agree with those of `llvm-xray`, wherever that is right.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use regex_lite::Regex;
use serde_json::Value;
use xray_fmt::Note;

use crate::model::{models, seeded};
use crate::{Folder, XRAY};

pub const LLVM: &str = "llvm-xray-22";
const STATISTICS: [&str; 7] = ["count", "min", "med", "90p", "99p", "max", "sum"];

impl Folder {
    /// What xray and llvm-xray print for the same arguments, each passed through `read`.
    pub fn both<T>(&self, arguments: &str, read: impl Fn(&str) -> T) -> [T; 2] {
        [XRAY, LLVM].map(|program| read(&self.output(program, arguments)))
    }

    pub fn assert_same<T: PartialEq + std::fmt::Debug>(
        &self,
        arguments: &str,
        read: impl Fn(&str) -> T,
    ) {
        let [ours, theirs] = self.both(arguments, read);
        assert_eq!(ours, theirs, "{arguments}");
    }
}

/// Compares every report of `log`, which stands for a balanced log and the flags to read it with.
pub fn assert_reports_agree(folder: &Folder, log: &str) {
    folder.assert_same(&format!("account {log} -f csv"), str::to_owned);
    for statistic in STATISTICS {
        let column = STATISTICS.iter().position(|&other| other == statistic).unwrap() + 1;
        let sorted = |csv: &str| -> Vec<_> {
            csv.lines().map(|row| row.split(',').nth(column).unwrap().to_owned()).collect()
        };
        folder.assert_same(&format!("account {log} -f csv -s {statistic} -r dsc -p 3"), sorted);
        // After a call of no length, llvm-xray's graph forgets its minimum.
        if statistic != "min"
            || !folder.xray(&format!("account {log} -f csv")).contains(",0.000000e+00")
        {
            folder.assert_same(&format!("graph {log} -e {statistic} -v {statistic}"), sorted_lines);
        }
    }
    folder.assert_same(&format!("account {log} -f csv --recursive-calls-only"), str::to_owned);
    let stack = format!("stack {log} --all --stack-format flame");
    folder.assert_same(&format!("{stack} --aggregation-type count"), folded);
    let [ours, inclusive] = folder.both(&stack, folded);
    assert_eq!(ours, self_times(&inclusive));
    // llvm-xray can crash when it sums over threads, so that is done here.
    let mut summed = BTreeMap::new();
    for (stack, time) in ours {
        *summed.entry(stack.split_once(';').unwrap().1.to_owned()).or_default() += time;
    }
    assert_eq!(folded(&folder.xray(&format!("{stack} --aggregate-threads"))), summed);
    folder.assert_same(&format!("convert {log} -y -f yaml"), yaml_calls);
    let [ours, theirs] = folder.both(&format!("convert {log} -y -f trace_event"), trace_events);
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(
            ours.0 == theirs.0 && (ours.1 - theirs.1).abs() <= 0.0011 + theirs.1 * 1e-15,
            "{ours:?} is not {theirs:?}"
        );
    }
}

fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

fn folded(text: &str) -> BTreeMap<String, u64> {
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines
        .map(|(stack, weight)| (stack.trim_end_matches(';').to_owned(), weight.parse().unwrap()))
        .filter(|line| line.1 > 0)
        .collect()
}

fn self_times(inclusive: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    let mut own = inclusive.clone();
    for (stack, time) in inclusive {
        if let Some(caller) = stack.rsplit_once(';').and_then(|(caller, _)| own.get_mut(caller)) {
            *caller -= time;
        }
    }
    own.retain(|_, time| *time > 0);
    own
}

/// The header, and each thread's entries and exits. llvm-xray garbles events, and quotes less.
fn yaml_calls(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text
        .lines()
        .filter(|line| !line.contains("-event"))
        .map(|line| line.replace("'#", "").replace('\'', ""))
        .collect();
    let thread = Regex::new(r"thread: \d+").unwrap();
    lines.sort_by_cached_key(|line| thread.find(line).map(|found| found.as_str().to_owned()));
    lines
}

/// Each thread's begins and ends: the process, thread, phase and stack, and then the time.
fn trace_events(text: &str) -> Vec<(Vec<String>, f64)> {
    let trace: Value = serde_json::from_str(&text.replace("\"#", "\"")).unwrap();
    let calls =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["sf"].is_string());
    let event = |event: &Value| {
        let frame = |id: &Value| Some(&trace["stackFrames"][id.as_str()?]);
        let stack = std::iter::successors(frame(&event["sf"]), |inner| frame(&inner["parent"]));
        let facts = ["pid", "tid", "ph", "name"]
            .map(|key| &event[key])
            .into_iter()
            .chain(stack.map(|frame| &frame["name"]));
        (
            facts.map(|fact| fact.to_string().replace('"', "")).collect::<Vec<_>>(),
            event["ts"].as_str().unwrap().parse().unwrap(),
        )
    };
    let mut events: Vec<_> = calls.map(event).collect();
    events.sort_by(|a, b| a.0[1].cmp(&b.0[1]));
    events
}

fn fixture(name: &str) -> Vec<u8> {
    let folder = std::env::var_os("XRAY_LLVM_FIXTURES")
        .expect("XRAY_LLVM_FIXTURES names the folder of LLVM's test logs");
    fs::read(PathBuf::from(folder).join(name)).unwrap()
}

#[test]
#[ignore = "needs llvm-xray-22 and XRAY_LLVM_FIXTURES"]
fn reports_of_llvms_balanced_fixtures_agree() {
    let names = [
        "basic-log-arg1-version-3.xray",
        "basic-log-version-3.xray",
        "fdr-log-arg1-version-3.xray",
        "fdr-log-arg1.xray",
        "fdr-log-version-3.xray",
        "naive-log-simple.xray",
        "naive-with-arg1-entries.xray",
        "graph-diff-A.yaml",
        "graph-diff-B.yaml",
        "traces/account-recursive-calls-only.yaml",
        "traces/account-simple-case.yaml",
        "traces/account-simple-sorting.yaml",
        "traces/convert-roundtrip.yaml",
        "traces/graph-color-simple-case.yaml",
        "traces/graph-simple-case.yaml",
        "traces/graph-zero-latency-calls.yaml",
        "traces/stack-simple-case.yaml",
    ];
    for name in names {
        println!("{name}");
        assert_reports_agree(&Folder::with_log(fixture(name)), "log");
    }
}

#[test]
#[ignore = "needs llvm-xray-22 and XRAY_LLVM_FIXTURES"]
fn reports_of_llvms_unbalanced_fixtures_agree_where_it_goes_on() {
    let cases = [
        ("fdr-log-version-1.xray", "account -f csv"),
        ("fdr-log-version-1.xray", "convert -f yaml"),
        ("fdr-log-version-1.xray", "fdr-dump"),
        ("fdr-log-version-3.xray", "fdr-dump"),
        ("fdr-log-arg1-version-3.xray", "fdr-dump"),
        ("traces/account-deduce-tail-call.yaml", "account -f csv -d"),
        ("traces/account-empty-stack-error.yaml", "account -f csv -k"),
        ("traces/account-keep-going.yaml", "account -f csv -k -d"),
        (
            "traces/account-recursive-calls-only-tail-call-deduction.yaml",
            "account -f csv -d --recursive-calls-only",
        ),
        ("traces/graph-deduce-tail-call.yaml", "graph -d -e sum -v 99p"),
        ("traces/stack-keep-going.yaml", "convert -f yaml"),
        ("simple-instrmap.yaml", "extract"),
        ("simple-xray-instrmap.yaml", "extract"),
    ];
    // The `type` of an entry or exit means nothing, and xray does not keep it.
    let read = |text: &str| sorted_lines(&text.replace("{ type: 1", "{ type: 0"));
    for (name, arguments) in cases {
        println!("{name}");
        Folder::with_log(fixture(name)).assert_same(&format!("{arguments} log"), read);
    }
    let threads = Folder::with_log(fixture("traces/stack-multithread.yaml"));
    let [ours, inclusive] =
        threads.both("stack log --all --stack-format flame --aggregate-threads", folded);
    assert_eq!(ours, self_times(&inclusive));
    assert_eq!(
        Folder::with_log(fixture("traces/stack-empty-case.yaml")).xray("stack log"),
        "0 distinct stacks\n"
    );
}

#[test]
#[ignore = "needs llvm-xray-22 and XRAY_LLVM_FIXTURES"]
fn graph_diffs_agree_in_labels_widths_and_what_is_new_or_gone() {
    let folder = Folder::with_log(fixture("graph-diff-A.yaml"));
    folder.write("other", fixture("graph-diff-B.yaml"));
    // Nodes are numbered in another order, and shades between the ends of the scale differ a little.
    let unimportant = Regex::new(r##"(?m)^F\d+ (-> F\d+ )?|"#([1-9A-E].|F[^F]).{4}""##).unwrap();
    for statistic in STATISTICS {
        let arguments = format!(
            "graph-diff log other -e {statistic} -v {statistic} -c {statistic} -b {statistic}"
        );
        folder.assert_same(&arguments, |text| {
            sorted_lines(&unimportant.replace_all(text, "").replace("];", "]"))
        });
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    #[ignore = "needs llvm-xray-22"]
    fn reports_of_random_logs_agree(model in models()) {
        // Without its first note the log is anybody's, and has no names, as llvm-xray sees it.
        let mut bytes = model.bytes;
        let first_note = bytes.windows(5).position(|bytes| bytes == b"xray\t").unwrap();
        bytes[first_note] = b'X';
        let folder = Folder::with_log(bytes);
        assert_reports_agree(&folder, "log");

        folder.xray("convert log -f raw -o raw");
        let counts = |log: &str| folder.output(LLVM, &format!("stack {log} --all --stack-format flame"));
        prop_assert_eq!(folded(&counts("raw")), folded(&counts("log")));
    }
}

#[test]
#[ignore = "needs llvm-xray-22"]
fn llvm_has_the_same_times_but_for_the_tracers_stalls() {
    let mut log = crate::Builder::ours(&["outer", "inner"]);
    log.thread(1, "").enter(100, "outer").enter(110, "inner").note(1115, Note::Stall(1000));
    log.exit(1120, "inner")
        .note(1500, Note::Stall(300))
        .note(1500, Note::Renamed("worker"))
        .exit(1600, "outer");
    let sums = |csv: &str| {
        let sum = |row: &str| row.split(',').nth(7).unwrap().parse::<f64>().unwrap();
        Vec::from_iter(csv.lines().skip(1).map(|row| (sum(row) * 1e9).round() as u64))
    };
    let [ours, theirs] = Folder::with_log(log.bytes()).both("account log -f csv", sums);
    assert_eq!(theirs, [ours[0] + 1300, ours[1] + 1000]);
}
