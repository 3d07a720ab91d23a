//! CPU time in each format of `account`, and in flame graphs.

use serde_json::json;

use crate::builder::Builder;
use crate::{Folder, XRAY, server};

/// `wait` has 100 ns of CPU time in 1 µs, and `work` runs for all of its 300 ns.
fn folder() -> Folder {
    let mut log = Builder::ours(&["wait", "work"]);
    log.sampled().thread(1, "").enter(100, "wait").slept(100, 1100, 100).exit(1100, "wait");
    Folder::with_log(log.call(1100, 1400, "work").bytes())
}

#[test]
fn an_account_has_cpu_time_beside_wall_time_in_each_format() {
    let folder = folder();
    let table = folder.xray("account log -s cpu");
    let lines = Vec::from_iter(table.lines());
    assert!(lines[0].starts_with("  total     cpu     self"), "{table}");
    assert!(lines[1].starts_with(" 300 ns  300 ns"), "{table}");
    assert!(lines[2].starts_with("1.00 µs  100 ns"), "{table}");

    let csv = folder.xray("account log -f csv --by-thread");
    let ends = Vec::from_iter(csv.lines().map(|line| line.splitn(10, ',').last().unwrap()));
    assert_eq!(
        ends[..2],
        ["function,total,cpu,errors,panics,thread", "\"wait\",1.000000e-06,1.000000e-07,0,0,1"]
    );

    let wait = &folder.json("account log -f json")["functions"][0];
    let figures = ["total_ns", "cpu_ns", "blocked_ns", "preempted_ns"].map(|name| &wait[name]);
    assert_eq!(json!(figures), json!([1000, 100, 900, 0]));
}

#[test]
fn a_flame_graph_draws_the_time_that_its_title_names() {
    let folder = folder();
    let on = folder.xray("flamegraph log --time on-cpu");
    assert!(on.contains(": on-CPU time<") && on.contains("<title>wait (100 ns, 25.00%)"));
    let off = folder.xray("flamegraph log --time off-cpu");
    assert!(off.contains(": off-CPU time<") && off.contains("<title>wait (900 ns, 100.00%)"));
}

#[test]
fn a_log_without_samples_has_null_cpu_times_and_no_flame_graph_of_them() {
    let folder = Folder::with_log(server(1000).bytes());
    assert_eq!(
        folder.json("account log -f json")["functions"][0].get("cpu_ns"),
        Some(&json!(null))
    );
    let outcome = folder.run(XRAY, "flamegraph log --time on-cpu -o flame.svg");
    assert!(outcome.status == Some(1) && outcome.stderr.contains("record it again"));
    assert!(!folder.path("flame.svg").exists());
}
