//! The polls of async calls, linked across threads.

use std::time::Duration;

use xray_analysis::{Argument, AsyncAccount, AsyncCall, Log, Outcome, Place, Rank, View};
use xray_fmt::Note;

use crate::builder::{Builder, link};
use crate::{calls, filter, open, strings};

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
    let (function, call) = (log.id("handle"), AsyncCall { started: 150, origin: 1, joined: false });
    open(log.note(180, Note::Cancelled { function, call, next_poll: 1 }).bytes())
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
    let row = AsyncAccount::of(&log.view()).unwrap().rows.remove(0);
    assert_eq!(
        (row.elapsed.count, row.elapsed.max, row.busy.sum, row.polls, row.cancelled),
        (2, 910, 40, 3, 1)
    );
    for cores in 2..6 {
        let view = log.view().with_cores(cores);
        assert_eq!(AsyncAccount::of(&view).unwrap(), AsyncAccount::of(&log.view()).unwrap());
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
        (910, Some((30, 2)), &[Argument::Unsigned(7)][..])
    );
    assert!(matches!(slow.shares[0].place, Place::Waiting(function) if name(function) == "query"));
    assert_eq!((slow.shares[0].time, slow.shares.iter().map(|share| share.time).sum()), (880, 910));
    assert_eq!((slow.typical.unwrap().duration, slow.events[0].payload), (10, &b"done"[..]));
    assert_eq!(name(slow.meanwhile[0].long_call.as_ref().unwrap().stack[0].function), "hog");
}
