//! Every report of a random log agrees with a naive count of the calls that the log was made from,
//! on any number of cores.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use xray_analysis::{
    Account, Argument, CallGraph, LineKind, Rank, StackTree, Statistic, Statistics, ViewFilter,
    When, export,
};

use crate::model::{Made, models, seeded};
use crate::{calls, open, strings};

fn summary(calls: &[&Made]) -> Statistics {
    let mut durations: Vec<_> = calls.iter().map(|call| call.duration()).collect();
    durations.sort_unstable();
    let count = durations.len();
    let [min, median, p90, p99, max] =
        [0, count / 2, count * 9 / 10, count * 99 / 100, count - 1].map(|rank| durations[rank]);
    Statistics {
        count: count as u64,
        min,
        median,
        p90,
        p99,
        max,
        sum: durations.iter().sum(),
        ..Statistics::default()
    }
}

fn grouped<'a, K: Ord, V>(
    calls: impl IntoIterator<Item = &'a Made>,
    key: impl Fn(&Made) -> K,
    value: impl Fn(&[&Made]) -> V,
) -> BTreeMap<K, V> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    calls.into_iter().for_each(|call| groups.entry(key(call)).or_default().push(call));
    groups.into_iter().map(|(key, calls)| (key, value(&calls))).collect()
}

fn self_time(calls: &[&Made]) -> u64 {
    calls.iter().map(|call| call.self_time).sum()
}

/// Filters, each with the calls that it must let through.
fn filter_and_test(which: usize) -> (ViewFilter, fn(&Made) -> bool) {
    let (none, nanos) = (ViewFilter::default(), Duration::from_nanos);
    match which {
        0 => (ViewFilter { functions: strings(&["a", "c"]), ..none }, |call| {
            ["a", "c"].contains(&call.name())
        }),
        1 => (ViewFilter { within: strings(&["b"]), depth: Some(4), ..none }, |call| {
            call.stack.contains(&"b") && call.stack.len() <= 4
        }),
        2 => (ViewFilter { min_duration: Some(nanos(60)), ..none }, |call| call.duration() >= 60),
        3 => (ViewFilter { arguments: strings(&["1"]), ..none }, |call| call.is_in_request),
        4 => (ViewFilter { threads: strings(&["3"]), ..none }, |call| call.thread == 3),
        5 => {
            let (from, to) =
                (Some(When::AfterStart(nanos(1200))), Some(When::AfterStart(nanos(90_000))));
            (ViewFilter { from, to, ..none }, |call| call.end >= 1200 && call.start <= 90_000)
        }
        _ => (none, |_| true),
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn the_walk_finds_the_calls_that_were_made(model in models()) {
        let (log, mut found) = (open(model.bytes), Vec::new());
        log.view().calls(|call| {
            let stack = call.callers().iter().map(|caller| caller.function).chain([call.function]);
            let stack: Vec<_> = stack.map(|function| log.function(function).name.as_str()).collect();
            let argument = call.arguments().first().map(|argument| format!("{argument:?}"));
            found.push((log.thread(call.thread).id, stack, call.start, call.end, call.times.own, argument));
        })?;
        let mut made: Vec<_> = model.calls.into_iter().map(|call| {
            let argument = call.argument.map(|value| format!("{:?}", Argument::Unsigned(value)));
            (call.thread, call.stack, call.start, call.end, call.self_time, argument)
        }).collect();
        found.sort();
        made.sort();
        prop_assert_eq!(found, made);
    }

    #[test]
    fn sums_and_percentiles_are_those_of_the_calls_in_view(model in models(), cores in 1..8_usize, which in 0..9_usize) {
        let (log, (filter, passes)) = (open(model.bytes.clone()), filter_and_test(which));
        let view = log.filter(&filter)?.with_cores(cores);
        let shown = || model.calls.iter().filter(|call| passes(call));
        let name = |function| log.function(function).name.as_str();

        let account = Account::of(&view)?;
        let rows = account.rows.iter().map(|row| (name(row.function), (row.complete, row.times.own)));
        prop_assert_eq!(rows.collect::<BTreeMap<_, _>>(), grouped(shown(), Made::name, |calls| (summary(calls), self_time(calls))));
        if !view.is_filtered() {
            let is_outermost = |call: &&Made| call.stack.iter().filter(|&&name| name == call.name()).count() == 1;
            let totals = account.rows.iter().map(|row| (name(row.function), row.times.total));
            prop_assert_eq!(totals.collect::<BTreeMap<_, _>>(), grouped(shown().filter(is_outermost), Made::name, |calls| summary(calls).sum));
        }

        let graph = CallGraph::of(&view, &[Statistic::P90, Statistic::P99], &[Statistic::Median])?;
        let edges = graph.edges.iter().map(|(edge, &summary)| ((edge.caller.map(name), name(edge.callee)), summary));
        let edge = |call: &Made| (call.stack.iter().nth_back(1).copied(), call.name());
        prop_assert_eq!(edges.collect::<BTreeMap<_, _>>(), grouped(shown(), edge, |calls| Statistics { median: 0, ..summary(calls) }));
        for row in &account.rows {
            prop_assert_eq!(graph.functions[&row.function], Statistics { p90: 0, p99: 0, ..row.complete });
        }

        let tree = StackTree::of(&view)?;
        let stacks = tree.nodes().iter().enumerate().filter(|(_, node)| node.calls > 0).map(|(place, node)| {
            let mut stack: Vec<_> = tree.stack(place).map(|node| name(node.function)).collect();
            stack.reverse();
            (stack, (node.calls, node.times.own))
        });
        let sums = |calls: &[&Made]| (calls.len() as u64, self_time(calls));
        prop_assert_eq!(stacks.collect::<BTreeMap<_, _>>(), grouped(shown(), |call| call.stack.clone(), sums));
    }

    #[test]
    fn the_slowest_calls_are_the_longest_and_all_their_time_is_placed(model in models(), cores in 2..8_usize, which in 0..9_usize) {
        let (log, (filter, passes)) = (open(model.bytes), filter_and_test(which));
        let slowest = log.filter(&filter)?.slowest(4, Rank::Duration)?;
        let mut longest: Vec<_> = model.calls.iter().filter(|call| passes(call)).map(Made::duration).collect();
        longest.sort_unstable_by(|a, b| b.cmp(a));
        longest.truncate(4);
        prop_assert_eq!(slowest.iter().map(|call| call.duration()).collect::<Vec<_>>(), longest);
        for call in &slowest {
            prop_assert_eq!(call.shares.iter().map(|share| share.time).sum::<u64>(), call.duration());
        }
        prop_assert_eq!(log.filter(&filter)?.with_cores(cores).slowest(4, Rank::Duration)?, slowest);
    }

    #[test]
    fn folding_a_replay_loses_no_call_event_or_time(model in models(), folds: bool) {
        let (log, mut sums) = (open(model.bytes), BTreeMap::<_, (u64, u64, u64)>::new());
        let mut events = 0;
        log.view().replay(folds, |line| {
            if let LineKind::Call { function, .. } = line.kind {
                let sum = sums.entry((log.function(function).name.as_str(), line.depth + 1)).or_default();
                *sum = (sum.0 + line.count, sum.1 + line.total_time, sum.2.max(line.longest));
            } else {
                events += line.count as usize;
            }
            assert!(folds || line.count == 1);
            Ok(())
        })?;
        let figures = |calls: &[&Made]| { let Statistics { count, sum, max, .. } = summary(calls); (count, sum, max) };
        prop_assert_eq!(sums, grouped(&model.calls, |call| (call.name(), call.stack.len()), figures));
        prop_assert_eq!(events, model.events);
    }

    #[test]
    fn events_come_in_the_order_of_time(model in models()) {
        let mut times = Vec::new();
        open(model.bytes).view().events_by_time(|event, _| { times.push(event.time); Ok(()) })?;
        prop_assert!(times.is_sorted() && times.len() == model.events);
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn yaml_and_raw_exports_read_back_as_the_same_calls(model in models(), by_time: bool) {
        let (log, mut yaml, mut raw) = (open(model.bytes), Vec::new(), Vec::new());
        export::yaml(&mut yaml, &log.view(), by_time)?;
        export::basic(&mut raw, &log.view(), by_time)?;
        let sorted = |mut calls: Vec<String>| { calls.sort(); calls };
        let original = sorted(calls(&log.view()));
        prop_assert_eq!(&sorted(calls(&open(yaml).view())), &original);
        let by_id = original.iter().map(|call| format!("#{}{}", call.as_bytes()[0] - b'a' + 1, &call[1..]));
        prop_assert_eq!(sorted(calls(&open(raw).view())), by_id.collect::<Vec<_>>());
    }
}
