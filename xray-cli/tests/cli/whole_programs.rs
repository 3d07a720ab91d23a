//! Logs of whole programs, with thousands of functions, some of which the budget dropped.

use serde_json::json;

use crate::builder::Builder;
use crate::{Folder, TEXT_REPORTS, XRAY, server};

#[test]
fn every_report_and_export_says_what_the_budget_dropped() {
    let folder = Folder::with_log(server(1000).dropped("db::query", 7000, None).bytes());
    let exports = ["convert -o x.pftrace", "convert -o x.parquet", "convert -o x.raw", "diff log"];
    for command in TEXT_REPORTS.iter().chain(&exports) {
        let outcome = folder.run(XRAY, &format!("{command} log"));
        let told = if *command == "info" { outcome.stdout } else { outcome.stderr };
        let notice = "the budget dropped db::query between 0.000007000s and the end";
        assert!(told.contains(notice), "{command}: {told}");
    }
    let page = folder.xray("report log");
    assert!(page.contains("the budget dropped") && page.contains(r#"{"at_least":2}"#));
    assert!(folder.xray("flamegraph log").contains("<title>db::query (partial) ("));
    assert!(!folder.run(XRAY, "account log --to 6us").stderr.contains("budget"));
}

#[test]
fn a_regression_gate_passes_over_a_dropped_function_and_judges_its_callers() {
    let folder = Folder::with_log(server(1000).dropped("db::query", 7000, None).bytes());
    folder.write("slow", server(9000).bytes());
    let outcome = folder.run(XRAY, "diff log slow -s sum --fail-above 10%");
    assert_eq!(outcome.status, Some(3));
    assert!(outcome.stderr.contains("not judged: db::query: the budget dropped it"));
    assert!(outcome.stderr.contains("over the limit: app::handle"));
    assert_eq!(folder.run(XRAY, "diff log slow -F query --fail-above 10%").status, Some(1));
}

#[test]
fn crates_come_by_their_self_time_unless_another_order_is_asked_for() {
    let folder = Folder::with_log(server(50_000).bytes());
    let first =
        |flags| folder.json(&format!("account log --by-crate -f json {flags}"))["crates"][0].take();
    let db =
        json!({"name": "db", "self_ns": 51_000, "self_cpu_ns": null, "calls": 2, "functions": 1});
    assert_eq!(first(""), db);
    assert_eq!(first("-s count")["name"], "app");
    assert!(folder.run(XRAY, "account log --by-crate -s 99p").stderr.contains("sort them by self"));
}

/// 10,000 functions with names of over 200 characters, in stacks of 10.
fn large_program() -> Folder {
    let name = |number| format!("crate{}::{}f{number}", number % 50, "module::".repeat(25));
    let names = Vec::from_iter((0..10_000).map(name));
    let mut log = Builder::ours(&Vec::from_iter(names.iter().map(String::as_str)));
    log.thread(1, "");
    for (start, stack) in (100..).step_by(100).zip(names.chunks(10)) {
        (start..).zip(stack).for_each(|(time, name)| _ = log.enter(time, name));
        (start + 50..).zip(stack.iter().rev()).for_each(|(time, name)| _ = log.exit(time, name));
    }
    Folder::with_log(log.bytes())
}

#[test]
fn long_names_stay_whole_after_the_figures_and_one_to_a_line() {
    let folder = large_program();
    for command in ["account log", "slowest log --by self", "stack log"] {
        let text = folder.xray(command);
        assert!(text.contains("module::f9"), "{command}");
        for line in text.lines() {
            assert!(line.matches("crate").count() <= 1, "{command}: {line}");
            assert!(line.find("crate").is_none_or(|column| column < 80), "{command}: {line}");
        }
    }
}

#[test]
#[ignore = "needs script, of util-linux"]
fn an_account_on_a_terminal_keeps_its_costliest_rows_in_sight() {
    let folder = large_program();
    let on_terminal = |flags| {
        let mut script = folder.command("script", "-qe /dev/null -c");
        let script = script.arg(format!("'{XRAY}' account log {flags} 2>/dev/null"));
        String::from_utf8(script.output().unwrap().stdout).unwrap()
    };
    let first = on_terminal("");
    assert_eq!(first.lines().count(), 42);
    assert_eq!(first.lines().last(), Some("(9,960 more rows; -p 0 lists all)"));
    assert_eq!(on_terminal("-p 0").lines().count(), 10_001);
    assert_eq!(folder.xray("account log").lines().count(), 10_001);
}
