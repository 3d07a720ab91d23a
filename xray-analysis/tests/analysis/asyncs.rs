//! The polls of async calls, linked across threads.

use std::time::Duration;

use xray_analysis::render::stacks::Weight;
use xray_analysis::{
    Account, Argument, CallGraph, Cut, Ending, Figure, Log, Outcome, Place, Rank, Statistic, View,
};
use xray_fmt::{Loss, Note};

use crate::builder::{Builder, link};
use crate::{calls, filter, folded, open, strings, sums};

/// A request that waits in `query` and moves to another thread, a quick one, and a cancelled one.
fn server() -> Log {
    let mut log = Builder::ours(&["async handle/id", "async query", "hog"]);
    log.thread(2, "second").call(200, 950, "hog");
    log.poll(1000, "handle", 100, 1)
        .poll(1002, "query", 110, 1)
        .exit(1005, "query")
        .event(1007, "done")
        .exit(1010, "handle");
    log.thread(1, "first").enter_with(100, "handle", &[link(100, 0), Argument::Unsigned(7)]);
    log.poll(110, "query", 110, 0).tail_exit(115, "query").tail_exit(120, "handle");
    log.enter_with(130, "handle", &[link(130, 0), Argument::Unsigned(8)]).exit(140, "handle");
    log.poll(150, "handle", 150, 0).tail_exit(155, "handle");
    open(log.cancel(180, "handle", 150, 1).bytes())
}

fn spans(view: &View<'_>) -> Vec<(u64, u64, u64, u64, Outcome, bool)> {
    let mut spans = Vec::new();
    view.async_calls(|span| {
        spans.push((
            span.start,
            span.elapsed(),
            span.busy,
            span.polls,
            span.outcome,
            span.lacks_polls,
        ))
    })
    .unwrap();
    spans
}

#[test]
fn polls_on_any_thread_make_one_call_with_elapsed_and_busy_time() {
    let log = server();
    let expected = [
        (130, 10, 10, 1, Outcome::Finished, false),
        (150, 30, 5, 1, Outcome::Cancelled, false),
        (110, 895, 8, 2, Outcome::Finished, false),
        (100, 910, 30, 2, Outcome::Finished, false),
    ];
    assert_eq!(spans(&log.view()), expected);
    let row = Account::of(&log.view()).unwrap().rows.remove(0);
    let (calls, polling) = (row.complete, row.polling.unwrap());
    assert_eq!((calls.count, calls.median, calls.max, calls.sum), (3, 30, 910, 950));
    assert_eq!((polling.busy_time, polling.polls, polling.cancelled), (45, 4, 1));
    for cores in 2..6 {
        let view = log.view().with_cores(cores);
        assert_eq!(Account::of(&view).unwrap(), Account::of(&log.view()).unwrap());
        assert_eq!(
            view.slowest(3, Rank::Duration).unwrap(),
            log.view().slowest(3, Rank::Duration).unwrap()
        );
    }
}

#[test]
fn a_call_with_missing_polls_keeps_its_elapsed_time_and_a_pending_one_runs_to_the_end() {
    let mut log = Builder::ours(&["async f"]);
    log.thread(1, "").poll(20, "f", 20, 0).tail_exit(25, "f").poll(500, "f", 10, 3).exit(600, "f");
    let expected =
        [(10, 590, 100, 1, Outcome::Finished, true), (20, 580, 5, 1, Outcome::Unfinished, false)];
    assert_eq!(spans(&open(log.bytes()).view()), expected);
}

#[test]
fn filters_take_an_async_call_whole() {
    let log = server();
    let polls = ["query 110..115", "handle 100..120", "query 1002..1005", "handle 1000..1010"];
    assert_eq!(
        calls(&log.filter(&filter(|filter| filter.arguments = strings(&["id=7"]))).unwrap()),
        polls
    );
    assert_eq!(
        calls(&log.filter(&filter(|filter| filter.events = strings(&["done"]))).unwrap()),
        polls
    );
    let long = filter(|filter| {
        (filter.min_duration, filter.threads) =
            (Some(Duration::from_nanos(900)), strings(&["first"]))
    });
    assert_eq!(spans(&log.filter(&long).unwrap()), [(100, 910, 30, 2, Outcome::Finished, false)]);
}

#[test]
fn a_slow_async_call_shows_what_it_waited_in_and_what_ran_instead() {
    let log = server();
    let view = log.filter(&filter(|filter| filter.functions = strings(&["handle"]))).unwrap();
    let slow = view.slowest(1, Rank::Duration).unwrap().remove(0);
    let name = |function| log.function(function).name.as_str();
    assert_eq!(
        (slow.duration(), slow.busy_and_polls, &slow.site.arguments[..]),
        (910, Some((Figure::at_least_if(false, 30), 2)), &[Argument::Unsigned(7)][..])
    );
    assert!(matches!(slow.shares[0].place, Place::Waiting(function) if name(function) == "query"));
    assert_eq!((slow.shares[0].time, slow.shares.iter().map(|share| share.time).sum()), (880, 910));
    assert_eq!((slow.typical.unwrap().duration.value, slow.events[0].payload), (20, &b"done"[..]));
    assert_eq!(name(slow.meanwhile[0].long_call.as_ref().unwrap().stack[0].function), "hog");
}

#[test]
fn every_report_has_whole_calls_whose_self_time_leaves_out_callees_and_polls_on_request() {
    let log = server();
    assert_eq!(sums(&log.view()), ["handle 3 950 62", "query 1 895 895", "hog 1 750 750"]);
    assert_eq!(folded(&log.view(), Weight::SelfTime), "handle 62\nhandle;query 895\nhog 750\n");
    let graph = CallGraph::of(&log.view(), &[Statistic::Median], &[]).unwrap();
    let edges =
        graph.edges.iter().map(|(edge, calls)| (edge.caller.is_some(), calls.count, calls.median));
    assert_eq!(Vec::from_iter(edges), [(false, 3, 30), (false, 1, 750), (true, 1, 895)]);
    let by_self = log.view().slowest(1, Rank::SelfTime).unwrap().remove(0);
    assert_eq!((by_self.start, by_self.duration()), (110, 895));

    let polls = log.filter(&filter(|filter| filter.polls = true)).unwrap();
    assert_eq!(sums(&polls), ["handle 4 45 37", "query 2 8 8", "hog 1 750 750"]);
    assert_eq!(
        folded(&polls, Weight::Calls),
        "handle (polls) 4\nhandle (polls);query (polls) 2\nhog 1\n"
    );
}

#[test]
fn an_async_recursion_counts_once_in_sums() {
    let mut log = Builder::ours(&["async walk"]);
    log.thread(1, "")
        .poll(10, "walk", 10, 0)
        .poll(12, "walk", 12, 0)
        .tail_exit(14, "walk")
        .tail_exit(16, "walk");
    log.poll(100, "walk", 10, 1).poll(102, "walk", 12, 1).exit(104, "walk").exit(110, "walk");
    let log = open(log.bytes());
    assert_eq!(sums(&log.view()), ["walk 2 100 100"]);
    assert_eq!(Account::of(&log.view()).unwrap().rows[0].polling.as_ref().unwrap().busy_time, 16);
}

#[test]
fn a_wait_belongs_to_a_callee_that_was_pending_though_the_last_poll_passed_it_over() {
    let mut log = Builder::ours(&["async set", "async job"]);
    log.thread(1, "")
        .poll(10, "set", 10, 0)
        .poll(11, "job", 11, 0)
        .tail_exit(12, "job")
        .tail_exit(13, "set");
    log.poll(20, "set", 10, 1).tail_exit(21, "set");
    log.poll(500, "set", 10, 2).poll(501, "job", 11, 1).exit(502, "job").exit(503, "set");
    assert_eq!(sums(&open(log.bytes()).view()), ["set 1 493 5", "job 1 491 491"]);
}

#[test]
fn a_wait_after_a_callee_was_cancelled_is_the_callers_own() {
    let mut log = Builder::ours(&["async retry", "async attempt"]);
    log.thread(1, "").poll(10, "retry", 10, 0).poll(11, "attempt", 11, 0).tail_exit(12, "attempt");
    log.cancel(13, "attempt", 11, 1)
        .tail_exit(14, "retry")
        .poll(100, "retry", 10, 1)
        .exit(110, "retry");
    assert_eq!(sums(&open(log.bytes()).view()), ["retry 1 100 99", "attempt 1 2 2"]);
}

#[test]
fn a_flame_graph_draws_the_wait_of_a_blocked_on_call_once() {
    let mut log = Builder::ours(&["main", "async run"]);
    log.thread(1, "").enter(10, "main").poll(20, "run", 20, 0).tail_exit(30, "run");
    log.poll(900, "run", 20, 1).exit(910, "run").exit(1010, "main");
    assert_eq!(folded(&open(log.bytes()).view(), Weight::SelfTime), "main 110\nmain;run 890\n");
}

/// A flight recorder's log that has only the last moments, up to tick 9000.
fn snapshot() -> Builder {
    let mut log = Builder::ours(&["async handle/id", "async load", "async query"]);
    log.note(1, Note::Loss { cause: Loss::Overwritten, records: 5000 });
    log.thread(1, "").note(2, Note::Unknown).note(8000, Note::Known);
    log.enter_with(8990, "handle", &[link(8990, 0), Argument::Unsigned(1)]).exit(9000, "handle");
    log
}

/// The slowest call of `handle`: its arguments, duration, ending and largest share.
fn slowest_handle(log: &Log) -> (Vec<Argument>, u64, Ending, String) {
    let view = log.filter(&filter(|filter| filter.functions = strings(&["handle"]))).unwrap();
    let slow = view.slowest(1, Rank::Duration).unwrap().remove(0);
    assert_eq!(slow.shares.iter().map(|share| share.time).sum::<u64>(), slow.duration());
    let place = match slow.shares[0].place {
        Place::Waiting(function) => log.function(function).name.as_str(),
        Place::Running(_) => "running",
        Place::Unknown => "unknown",
    };
    (
        slow.site.arguments.clone(),
        slow.duration(),
        slow.ending,
        format!("{place} {}", slow.shares[0].time),
    )
}

#[test]
fn a_stuck_call_that_only_a_note_tells_of_leads_with_its_arguments_and_its_innermost_callee() {
    let id = [Argument::Unsigned(777)];
    let mut log = snapshot();
    log.pending("query", 130, Some(110), &[]).pending("handle", 100, None, &id).pending(
        "load",
        110,
        Some(100),
        &[],
    );
    let log = open(log.bytes());
    assert_eq!(slowest_handle(&log), (id.into(), 8900, Ending::Cut(Cut::End), "query 8870".into()));
    let expected = ["handle 1 8910 10 unknown 10", "load 0 8890 0 unknown 20", "query 0 8870 8870"];
    assert_eq!(sums(&log.view()), expected);
    assert!(folded(&log.view(), Weight::SelfTime).contains("handle;load;query 8870\n"));

    let request = log.filter(&filter(|filter| filter.arguments = strings(&["id=777"]))).unwrap();
    let slowest = request.slowest(9, Rank::Duration).unwrap();
    assert_eq!(
        (slowest.len(), slowest[2].depth, &slowest[2].callers[0].arguments[..]),
        (3, 2, &id[..])
    );
    assert_eq!(
        log.view().with_cores(3).slowest(9, Rank::Duration).unwrap(),
        log.view().slowest(9, Rank::Duration).unwrap()
    );
}

#[test]
fn a_noted_call_is_counted_once_if_the_log_has_its_polls_or_its_end() {
    let mut log = snapshot();
    log.thread(2, "")
        .poll(100, "query", 100, 0)
        .tail_exit(110, "query")
        .poll(8500, "load", 200, 1)
        .exit(8600, "load");
    let log = open(log.pending("query", 100, None, &[]).pending("load", 200, None, &[]).bytes());
    assert_eq!(sums(&log.view())[1..], ["load 1 8400 8400", "query 0 8900 8900"]);
}

#[test]
fn a_call_whose_early_polls_were_overwritten_waited_in_the_callee_that_began_back_then() {
    let id = [Argument::Unsigned(777)];
    let ending_with = |callee_started, callee_poll| {
        let mut log = snapshot();
        log.thread(2, "").enter_with(8100, "handle", &[link(100, 4), id[0]]);
        open(
            log.poll(8110, "query", callee_started, callee_poll)
                .exit(8120, "query")
                .exit(8130, "handle")
                .bytes(),
        )
    };
    assert_eq!(
        slowest_handle(&ending_with(150, 1)),
        (id.into(), 8030, Ending::Complete, "query 7950".into())
    );
    assert_eq!(slowest_handle(&ending_with(8110, 0)).3, "unknown 8000");
}

#[test]
fn a_timeout_whose_polls_a_threshold_dropped_is_timed_under_a_filter_too() {
    let mut log = Builder::ours(&["async handle"]);
    let log = open(
        log.thread(1, "").short(50, 1000, &[("handle", 9)]).cancel(5100, "handle", 100, 1).bytes(),
    );
    assert_eq!(slowest_handle(&log), (vec![], 5000, Ending::Cancelled, "unknown 5000".into()));
    assert_eq!(sums(&log.view()), ["handle 10 5000 0 unknown 5000"]);
}
