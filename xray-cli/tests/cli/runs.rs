//! The named log of `xray record` stands for all the logs of its run.

use std::fs;

use xray_fmt::{Loss, Note};

use crate::builder::Builder;
use crate::{Folder, TEXT_REPORTS, XRAY};

/// The log of one process of `run`, with one call of `function`.
fn process(run: &str, pid: u32, function: &str, duration: u64) -> Builder {
    let mut log = Builder::of_run(run, pid, &[function]);
    log.thread(pid, "").call(10, 10 + duration, function);
    log
}

/// A run of three processes, in which `third` takes `duration`, among files that are not of it.
fn add_run(folder: &Folder, stem: &str, duration: u64) {
    for (tag, mut log) in [
        ("", process(stem, 1, "first", 10)),
        (".2", process(stem, 2, "second", 10)),
        (".3-2", process(stem, 3, "third", duration)),
        (".4", process("earlier", 4, "stale", 10)),
        (".copy", process(stem, 1, "first", 10)),
    ] {
        folder.write(&format!("{stem}{tag}.xray"), log.bytes());
    }
    folder.write(&format!("{stem}.notes.xray"), "no log");
    fs::create_dir(folder.path(&format!("{stem}.5.xray"))).unwrap();
}

impl Folder {
    /// Each function with its number of calls.
    fn calls(&self, logs: &str) -> String {
        let stacks =
            self.xray(&format!("stack --all --aggregate-threads --aggregation-type count {logs}"));
        let mut lines = Vec::from_iter(stacks.lines().map(|line| line.replace(';', "")));
        lines.sort();
        lines.join(", ")
    }
}

const WHOLE_RUN: &str = "first 1, second 1, third 1";

#[test]
fn the_named_log_reads_each_log_of_its_run_once_and_another_reads_only_itself() {
    let folder = Folder::new();
    add_run(&folder, "run", 10);
    let parts =
        ["run.xray", "run.2.xray", "run.3-2.xray"].map(|it| fs::read(folder.path(it)).unwrap());
    folder.write("joined.xray", parts.concat());
    for logs in [
        "joined.xray",
        "run.xray",
        "./run.xray run.xray",
        "run.2.xray run.3-2.xray run.copy.xray run.xray",
    ] {
        assert_eq!(folder.calls(logs), WHOLE_RUN, "{logs}");
    }
    assert_eq!(folder.calls("run.2.xray"), "second 1");
    fs::copy(folder.path("run.2.xray"), folder.path("kept.xray")).unwrap();
    assert_eq!(folder.calls("kept.xray"), "second 1");

    let names_functions =
        |report: &&&str| !report.starts_with("events") && !report.contains("crate");
    for report in TEXT_REPORTS.iter().chain(&["fdr-dump"]).filter(names_functions) {
        let text = folder.xray(&format!("{report} run.xray"));
        let (of_run, stale) =
            if report.starts_with("info") { ("run.3-2", "run.4") } else { ("third", "stale") };
        assert!(text.contains(of_run) && !text.contains(stale), "{report}: {text}");
    }
    let outcome = folder.run(XRAY, "account run.xray -o run.2.xray");
    assert!(outcome.stderr.contains("is an input"), "{}", outcome.stderr);
}

#[test]
#[cfg(unix)]
fn a_run_is_found_through_a_link_and_after_its_named_log_is_renamed() {
    let folder = Folder::new();
    add_run(&folder, "run", 10);
    fs::create_dir(folder.path("links")).unwrap();
    std::os::unix::fs::symlink("../run.xray", folder.path("links/latest.xray")).unwrap();
    assert_eq!(folder.calls("links/latest.xray"), WHOLE_RUN);

    fs::rename(folder.path("run.xray"), folder.path("before.xray")).unwrap();
    folder.write("run.xray", process("next", 9, "next", 10).bytes());
    assert_eq!([folder.calls("before.xray"), folder.calls("run.xray")], [WHOLE_RUN, "next 1"]);
}

#[test]
fn both_comparisons_see_a_regression_in_a_later_process() {
    let folder = Folder::new();
    add_run(&folder, "old", 10);
    add_run(&folder, "new", 100);
    let outcome = folder.run(XRAY, "diff old.xray new.xray --fail-above 10%");
    assert!(outcome.status == Some(3) && outcome.stderr.contains("third"), "{}", outcome.stderr);
    assert!(folder.xray("graph-diff old.xray new.xray -v med").contains("900"));
}

#[test]
#[cfg(unix)]
fn thousands_of_logs_need_few_descriptors_and_get_few_notes() {
    let folder = Folder::new();
    for pid in 1..=2000 {
        let mut log = process("id", pid, "test", 10);
        log.buffer(Note::LOG_THREAD, 1).note(1, Note::Remark(&format!("remark {pid}")));
        log.note(1, Note::Loss { cause: Loss::Reentered, records: 2 });
        // Some are large enough to be mapped.
        log.thread(pid + 1, "").event(1, vec![b'.'; if pid % 10 == 0 { 40_000 } else { 1 }]);
        folder.write(
            &if pid == 1 { "run.xray".into() } else { format!("run.{pid}.xray") },
            log.bytes(),
        );
    }
    for logs in ["run.xray", "run*.xray"] {
        let script = format!(
            "ulimit -n 64 && exec \"$0\" stack --all --aggregate-threads --aggregation-type count {logs}"
        );
        let output = folder.command("sh", "-c").args([&script, XRAY]).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            str::from_utf8(&output.stdout).unwrap().replace(';', ""),
            "test 2000\n",
            "{notes}"
        );
        assert!(notes.contains("and 1,999 other logs: lost 4,000 records"), "{notes}");
        assert!(
            notes.lines().count() == 7 && notes.ends_with("lists 1,995 more notes\n"),
            "{notes}"
        );
    }
}
