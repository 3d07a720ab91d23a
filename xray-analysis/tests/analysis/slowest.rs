//! What explains a slow call.

use xray_analysis::render::{self, Palette};
use xray_analysis::{Argument, Cut, Ending, Log, Rank};

use crate::builder::Builder;
use crate::{filter, open, strings};

/// Request 6 waits for a lock that a compaction holds, while a pool idles and a logger is busy.
fn blocked_request() -> Log {
    let mut log =
        Builder::ours(&["serve", "handle/id", "lock", "compact/table", "fsync", "idle", "format"]);
    log.thread(1, "server").enter(1000, "serve");
    let mut time = 1000;
    for id in 0..9 {
        let wait = if id == 6 { 50_000 } else { 20 + id };
        log.enter_with(time, "handle", &[Argument::Unsigned(id)])
            .event(time + 5, format!("GET /{id}"));
        log.call(time + 10, time + 10 + wait, "lock").exit(time + 100 + wait, "handle");
        time += 1000 + wait;
    }
    log.exit(time, "serve");
    log.thread(2, "pool").call(1000, 300_000, "idle").thread(3, "pool").call(1000, 300_000, "idle");
    log.thread(4, "compactor").enter_with(6000, "compact", &[Argument::Unsigned(3)]);
    log.call(9000, 57_000, "fsync").exit(57_100, "compact").thread(5, "logger");
    (0..50).for_each(|step| _ = log.call(7000 + step * 500, 7500 + step * 500, "format"));
    open(log.bytes())
}

#[test]
fn a_slow_call_is_shown_with_its_callers_arguments_events_time_and_neighbours() {
    let log = blocked_request();
    let view = log.filter(&filter(|filter| filter.functions = strings(&["handle"]))).unwrap();
    let mut text = Vec::new();
    render::slowest::text(
        &mut text,
        &log,
        &view.slowest(1, Rank::Duration).unwrap(),
        &Palette::default(),
    )
    .unwrap();
    let expected = "\
1. handle(id=6)  50.1 µs, 407× the typical 123 ns of 9 calls
   at 0.000007135s (2027-01-15T08:00:00.000007Z) on thread 1 (server), src/main.rs:2
   called from serve
   Where its time went:
        time  typical  calls  typical  spent in
     50.0 µs    23 ns      1        1  lock
      100 ns   100 ns      1        1  handle
   Its longest calls:
         at     took  call
     +10 ns  50.0 µs  lock
   Its events:
        at  event
     +5 ns  GET /6
   Meanwhile, which may be coincidence:
           at     took  overlap  call
     +1.87 µs  48.0 µs      96%  thread 4 (compactor): compact(table=3) > fsync
     -6.14 µs   299 µs     100%  thread 2 (pool) and 1 more: idle
                                 thread 5 (logger): 50% in format
";
    assert_eq!(String::from_utf8(text).unwrap(), expected);
}

#[test]
fn ranking_by_excess_passes_over_calls_that_are_always_long() {
    let log = blocked_request();
    let first =
        |rank| log.function(log.view().slowest(1, rank).unwrap()[0].site.function).name.as_str();
    assert_eq!(
        [first(Rank::Duration), first(Rank::SelfTime), first(Rank::Excess)],
        ["idle", "idle", "handle"]
    );
}

#[test]
fn the_typical_call_does_not_depend_on_the_filter() {
    let log = blocked_request();
    let view = log.filter(&filter(|filter| filter.arguments = strings(&["id=6"]))).unwrap();
    assert_eq!(view.slowest(1, Rank::Duration).unwrap()[0].typical.unwrap().duration.value, 123);
}

#[test]
fn a_stuck_call_of_a_killed_program_runs_to_the_end_of_the_log() {
    let mut log = Builder::ours(&["stuck", "tick"]);
    log.thread(1, "")
        .enter(100, "stuck")
        .thread(2, "")
        .call(200, 300, "tick")
        .call(9000, 9100, "tick");
    let log = open(log.unfinished());
    let slow = log.view().slowest(1, Rank::Duration).unwrap().remove(0);
    assert_eq!((slow.start, slow.end, slow.ending), (100, 9100, Ending::Cut(Cut::End)));
    assert_eq!(slow.shares[0].time, 9000);
}

#[test]
fn of_very_many_threads_the_best_fitting_are_listed_and_the_others_counted() {
    let mut log = Builder::ours(&["handle", "idle", "compact"]);
    for thread in 1..=600 {
        log.thread(thread, "").call(1000, 9000 + u64::from(thread), "handle");
    }
    log.thread(601, "").call(10, 90_000, "idle").thread(602, "").call(1000, 9600, "compact");
    let log = open(log.bytes());
    let view = log.filter(&filter(|filter| filter.functions = strings(&["handle"]))).unwrap();
    let slowest = view.slowest(500, Rank::Duration).unwrap();
    assert!(slowest.iter().all(|call| (call.meanwhile.len(), call.unlisted_threads) == (32, 569)));
    assert_eq!(log.thread(slowest[0].meanwhile[0].thread).id, 602);
    assert_eq!(view.with_cores(3).slowest(500, Rank::Duration).unwrap(), slowest);
}
