//! What the recorder's threshold and stalls do to the figures.

use std::time::Duration;

use proptest::prelude::*;
use xray_analysis::render::stacks::Weight;
use xray_analysis::render::{self, Palette};
use xray_analysis::{Account, Bound, CallGraph, Figure, Log, Rank, Statistic, View};
use xray_fmt::Note;

use crate::builder::Builder;
use crate::model::seeded;
use crate::{calls, filter, folded, notices, open, strings, sums, text};

const STATISTICS: [Statistic; 7] = {
    use Statistic::*;
    [Count, Min, Median, P90, P99, Max, Sum]
};

/// Calls of `f` inside `main`, of which those below `threshold` are only counted.
fn recorded(durations: &[u64], threshold: u64) -> Log {
    let (mut log, mut time) = (Builder::ours(&["main", "f"]), 100);
    log.thread(1, "").enter(time, "main");
    for &duration in durations {
        match duration < threshold {
            true => log.short(time + duration, threshold, &[("f", 1)]),
            false => log.call(time, time + duration, "f"),
        };
        time += duration;
    }
    open(log.exit(time, "main").bytes())
}

fn figures(view: &View<'_>) -> [Figure; 7] {
    let calls = Account::of(view).unwrap().rows.pop().unwrap().complete;
    STATISTICS.map(|statistic| calls.figure(statistic))
}

fn holds(Figure { value, bound }: Figure, truth: u64) -> bool {
    match bound {
        Bound::Exact => truth == value,
        Bound::Below => truth < value,
        Bound::AtMost => truth <= value,
        Bound::Partial => false,
        Bound::AtLeast => truth >= value,
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn under_a_threshold_each_figure_is_exact_or_a_true_bound(
        durations in prop::collection::vec(1..1000_u64, 1..200),
        threshold in 1..1100_u64,
    ) {
        let (whole, log) = (recorded(&durations, 0), recorded(&durations, threshold));
        let graph = CallGraph::of(&log.view(), &STATISTICS, &STATISTICS)?;
        let (function, edge) = (graph.functions.values().last().unwrap(), graph.edges.values().nth(1));
        let inside = log.filter(&filter(|filter| filter.within = strings(&["main"])))?;
        let inside = Account::of(&inside)?.rows.get(1).map(|row| row.complete);
        for ((statistic, figure), truth) in STATISTICS.into_iter().zip(figures(&log.view())).zip(figures(&whole.view())) {
            prop_assert!(holds(figure, truth.value), "{:?} {:?}", statistic, figure);
            prop_assert_eq!(function.figure(statistic), figure);
            let is_known = statistic == Statistic::Count || statistic != Statistic::Sum && truth.value >= threshold;
            prop_assert!(!is_known || figure == truth);
            for partial in edge.into_iter().chain(&inside) {
                prop_assert!(holds(partial.figure(statistic), truth.value));
            }
        }
    }
}

fn mostly_dropped() -> Log {
    recorded(&[[180; 8].as_slice(), &[14_700, 20_000]].concat(), 1000)
}

#[test]
fn a_median_among_dropped_calls_reads_as_below_the_threshold_in_every_format() {
    let log = mostly_dropped();
    let view = log.filter(&filter(|filter| filter.functions = strings(&["f"]))).unwrap();
    let (account, palette) = (Account::of(&view).unwrap(), Palette::default());
    let table = text(|out| render::account::table(out, &log, &account, &palette));
    assert!(
        table.ends_with(
            "≥ 34.7 µs  ≥ 34.7 µs     10  < 1.00 µs  < 1.00 µs  20.0 µs  20.0 µs  20.0 µs  f\n"
        ),
        "{table}"
    );
    let csv = text(|out| render::account::csv(out, &log, &account, None));
    assert!(
        csv.starts_with(r#"2,10,"<1.000000e-06","<1.000000e-06",2.0"#) && csv.contains(">=3.47")
    );
    let json = text(|out| render::account::json(out, &log, &account, None));
    assert!(
        json.contains(r#""median":{"below":1000}"#)
            && json.contains(r#""total_ns":{"at_least":34700}"#)
    );
    let slowest = view.slowest(1, Rank::Duration).unwrap();
    let slowest = text(|out| render::slowest::text(out, &log, &slowest, &palette));
    assert!(slowest.starts_with("1. f  20.0 µs, over 20× the typical < 1.00 µs of 10 calls\n"));
    assert_eq!(folded(&view, Weight::Calls), "main;f 2\n[below threshold];f 8\n");
    assert!(notices(&log)[0].starts_with("a threshold of 1.00 µs dropped 8 calls"));
}

#[test]
fn a_least_duration_above_the_threshold_has_exact_figures() {
    let log = mostly_dropped();
    let view =
        log.filter(&filter(|filter| filter.min_duration = Some(Duration::from_micros(1)))).unwrap();
    assert!(figures(&view).iter().all(|figure| figure.bound == Bound::Exact));
    assert_eq!(figures(&view)[0].value, 2);
}

#[test]
fn the_typical_call_is_the_middle_of_all_calls_and_not_of_those_that_were_kept() {
    let durations = Vec::from_iter((1..=40).map(|step| step * 100));
    for threshold in [0, 500, 1500] {
        let log = recorded(&durations, threshold);
        let view = log.filter(&filter(|filter| filter.functions = strings(&["f"]))).unwrap();
        let typical = view.slowest(1, Rank::Duration).unwrap()[0].typical.unwrap();
        assert!(typical.calls == 40 && typical.duration.value.abs_diff(2000) <= 50, "{typical:?}");
    }
}

#[test]
fn a_stall_is_no_functions_time_and_timelines_keep_it() {
    let mut log = Builder::ours(&["outer", "inner", "async task"]);
    log.thread(1, "")
        .enter(100, "outer")
        .enter(110, "inner")
        .note(1115, Note::Stall(1000))
        .exit(1120, "inner");
    log.call(1130, 1150, "inner").exit(1160, "outer");
    log.poll(2000, "task", 2000, 0).note(2505, Note::Stall(500)).tail_exit(2510, "task");
    let log = open(log.poll(2600, "task", 2000, 1).exit(2610, "task").bytes());
    assert_eq!(sums(&log.view()), ["outer 1 60 30", "inner 2 30 30", "task 1 110 110"]);
    assert_eq!(calls(&log.view())[0], "inner 110..1120");
    let slowest = log.view().slowest(4, Rank::Duration).unwrap();
    assert_eq!(Vec::from_iter(slowest.iter().map(|call| call.duration())), [110, 60, 20, 10]);
    assert_eq!(Vec::from_iter(slowest[1].inner_calls.iter().map(|call| call.duration)), [10, 20]);
    let long =
        log.filter(&filter(|filter| filter.min_duration = Some(Duration::from_nanos(15)))).unwrap();
    assert_eq!(calls(&long), ["inner 1130..1150", "outer 100..1160"]);
    assert_eq!(notices(&log), [""; 0]);
}

#[test]
fn stalls_that_matter_are_told() {
    let mut log = Builder::ours(&["f"]);
    log.thread(1, "")
        .enter(100, "f")
        .note(30_000_100, Note::Stall(30_000_000))
        .exit(30_000_200, "f");
    assert!(notices(&open(log.bytes()))[0].contains("stalled threads for 30.0 ms"));
}

#[test]
fn a_thread_goes_by_its_last_name() {
    let mut log = Builder::ours(&["f"]);
    log.thread(1, "main").call(10, 20, "f").note(30, Note::Renamed("starting"));
    let log = open(
        log.buffer(1, 40)
            .note(40, Note::Renamed("worker-3"))
            .buffer(1, 50)
            .call(50, 60, "f")
            .bytes(),
    );
    assert_eq!(Vec::from_iter(log.threads().iter().map(|it| it.name.as_str())), ["worker-3"]);
}
