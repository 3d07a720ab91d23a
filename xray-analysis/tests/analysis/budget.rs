//! No report gives a part of the calls of a function that the budget dropped as the whole.

use std::time::Duration;

use serde_json::{Value, json};
use xray_analysis::render::dot::{self, Marking, Style};
use xray_analysis::render::stacks::{self, Weight};
use xray_analysis::render::{Palette, account, diff, info, slowest};
use xray_analysis::{
    Account, CallGraph, Coverage, Diff, Input, Limit, Log, Moment, Rank, StackTree, Statistic,
    Verdict, View,
};

use crate::builder::{Builder, UNIX_NANOS};
use crate::{filter, folded, open, strings, text};

/// Three calls of `serve` each call `hash`, which calls `mix`. `hash` is recorded in those at `kept`.
fn served(kept: &[u64]) -> Builder {
    let mut log = Builder::ours(&["app::serve", "sip::hash", "sip::mix"]);
    log.thread(1, "");
    for start in [100, 200, 300] {
        log.enter(start, "app::serve");
        match kept.contains(&start) {
            true => log
                .enter(start + 10, "sip::hash")
                .call(start + 12, start + 15, "sip::mix")
                .exit(start + 20, "sip::hash"),
            false => log.call(start + 12, start + 15, "sip::mix"),
        };
        log.exit(start + 50, "app::serve");
    }
    log
}

/// `hash` is dropped for the second call. The later note ends the stretch that the earlier began.
fn dropped_once() -> Log {
    let mut log = served(&[100, 300]);
    open(log.dropped("sip::hash", 160, None).dropped("sip::hash", 160, Some(260)).bytes())
}

fn account_of_hash(view: &View<'_>) -> Value {
    let json = text(|out| account::json(out, view.log(), &Account::of(view).unwrap(), None));
    serde_json::from_str::<Value>(&json).unwrap()["functions"][1].take()
}

#[test]
fn an_account_has_bounds_for_a_dropped_function_and_its_time_with_its_caller() {
    let log = dropped_once();
    let rows = Account::of(&log.view()).unwrap();
    let expected = "\
  total     self  calls      min   median      p90      p99      max  function
 150 ns   127 ns      3    50 ns    50 ns    50 ns    50 ns    50 ns  app::serve
≥ 20 ns  ≥ 14 ns    ≥ 2  ≤ 10 ns  ~ 10 ns  ~ 10 ns  ~ 10 ns  ≥ 10 ns  sip::hash
   9 ns     9 ns      3     3 ns     3 ns     3 ns     3 ns     3 ns  sip::mix
";
    let table = text(|out| account::table(out, &log, &rows, &Palette::default()));
    assert_eq!(table.trim_start(), expected);
    let csv = text(|out| account::csv(out, &log, &rows, None));
    assert!(csv.contains(r#"2,">=2","<=1.000000e-08","~1.000000e-08""#), "{csv}");
    let hash = account_of_hash(&log.view());
    assert_eq!((&hash["partial"], &hash["errors"]), (&json!(true), &json!({"at_least": 0})));
    assert_eq!(hash["complete_ns"]["median"], json!({"partial": 10}));
}

#[test]
fn a_drop_outside_the_window_or_the_log_leaves_a_function_whole() {
    let log = dropped_once();
    for (from, to, is_partial) in
        [("0s", "150ns", false), ("270ns", "1s", false), ("110ns", "170ns", true)]
    {
        let window = filter(|it| (it.from, it.to) = (from.parse().ok(), to.parse().ok()));
        let view = log.filter(&window).unwrap();
        assert_eq!(account_of_hash(&view)["partial"], is_partial, "{from} to {to}");
        assert_eq!(view.notices(false).len(), usize::from(is_partial));
    }

    let mut log =
        Builder::ours_from(Moment { ticks: 50, unix_nanos: UNIX_NANOS }, &["early", "still"]);
    log.thread(1, "").call(60, 70, "early");
    // The thread's opening note is the log's first record.
    let log = open(log.dropped("early", 0, Some(1)).dropped("still", 0, None).bytes());
    let [notice] = &log.notices(false)[..] else { panic!() };
    assert!(
        notice.starts_with("the budget dropped still between the start and the end"),
        "{notice}"
    );
}

#[test]
fn a_drop_in_one_process_leaves_the_threads_of_another_whole() {
    let logs =
        [served(&[100]).dropped("sip::hash", 160, None).bytes(), served(&[100, 200, 300]).bytes()];
    let log = Log::read(logs.map(|bytes| Input::from_bytes("log", bytes))).unwrap();
    let is_partial = |thread| account_of_hash(&log.view().of_thread(thread))["partial"].take();
    assert_eq!(Vec::from_iter(log.thread_indexes().map(is_partial)), [true, false]);
}

#[test]
fn stacks_and_edges_through_a_dropped_function_are_marked() {
    let log = dropped_once();
    let view = log.view();
    assert_eq!(
        folded(&view, Weight::Calls),
        "app::serve 3\napp::serve;sip::hash (partial) 2\napp::serve;sip::hash (partial);sip::mix 2\napp::serve;sip::mix 1\n"
    );
    let top =
        text(|out| stacks::top(out, &log, &StackTree::of(&view).unwrap(), 9, &Palette::default()));
    assert!(top.contains("2    ≥ 2   ≥ 6 ns   ≥ 6 ns  sip::mix"), "{top}");

    let counts = Marking { label: Some(Statistic::Count), color: None };
    let style = Style { edges: counts, functions: Marking::default(), name_length: 40 };
    let graph = CallGraph::of(&view, &[], &[]).unwrap();
    let graph = text(|out| dot::graph(out, &log, &graph, &style));
    for part in [
        "F0 -> F1 [label=\"3\"]",
        "F1 -> F2 [label=\"≥ 2\"]",
        "F2 -> F3 [label=\"≥ 2\"]",
        "sip::hash (partial)",
    ] {
        assert!(graph.contains(part), "{graph}");
    }

    let hashes =
        log.filter(&filter(|it| it.functions = strings(&["sip::hash (partial)"]))).unwrap();
    let calls = hashes.slowest(1, Rank::Duration).unwrap();
    let slowest = text(|out| slowest::text(out, &log, &calls, &Palette::default()));
    assert!(slowest.contains(" recorded call"), "{slowest}");
}

#[test]
fn a_diff_judges_no_dropped_function_and_calls_none_new() {
    let whole = open(served(&[100, 200, 300]).bytes());
    let throughout = open(served(&[]).dropped("sip::hash", 0, None).bytes());
    let limit = Limit { rise: 0.1, min_calls: 1, min_change: Duration::ZERO };
    for before in [dropped_once(), throughout] {
        for statistic in [Statistic::Count, Statistic::Sum, Statistic::Median] {
            let compared = Diff::between([&before.view(), &whole.view()], statistic).unwrap();
            let doubts = compared.judged(limit).filter(|it| it.1 != Verdict::Passes);
            let doubts = Vec::from_iter(doubts.map(|(row, verdict)| (row.name.as_str(), verdict)));
            assert_eq!(doubts, [("sip::hash", Verdict::Partial)]);
            let table = text(|out| diff::table(out, &compared, &Palette::default()));
            assert!(table.contains("unknown") && !table.contains("new"), "{table}");
        }
    }
}

#[test]
fn the_notice_of_500_drops_is_short_and_info_lists_them_all() {
    let names =
        Vec::from_iter((0..500).map(|number| format!("{}::f{number}", "module".repeat(40))));
    let mut log = Builder::ours(&Vec::from_iter(names.iter().map(String::as_str)));
    log.thread(1, "").call(10, 1000, &names[0]);
    for (from, name) in (100..).zip(&names) {
        log.dropped(name, from, Some(700)).dropped(name, 800, Some(900));
    }
    let log = open(log.bytes());
    let view = log.filter(&filter(|it| it.functions = strings(&["f77"]))).unwrap();
    let [notice] = &view.notices(false)[..] else { panic!() };
    assert!(notice.len() <= 400, "{notice}");
    for part in ["::f77, ", " and 497 more between 0.000000100s and 0.000000900s", "--budget off"] {
        assert!(notice.contains(part), "{notice}");
    }
    let coverage = Coverage::of(&view).unwrap();
    let listed = text(|out| info::text(out, &log, &coverage, &Palette::default()));
    assert_eq!(listed.matches("0.000000800s  0.000000900s  module").count(), 500);
    let json: Value = serde_json::from_str(&text(|out| info::json(out, &log, &coverage))).unwrap();
    assert_eq!(
        json["logs"][0]["dropped"][2],
        json!({"function": names[1], "from_ns": 101, "to_ns": 700})
    );
}
