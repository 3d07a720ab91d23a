//! Filters and replays follow a request into the tasks that it spawned.

use xray_analysis::render::{Palette, replay};
use xray_analysis::{Argument, Log, View, ViewFilter};
use xray_fmt::Note;

use crate::builder::{Builder, link};
use crate::{calls, filter, open, strings, sums};

/// Each of two requests spawns a `store`, and the first `store` spawns a `flush`. Between the
/// requests, their thread makes a `timer` outside any call.
fn two_requests() -> Log {
    let mut log = Builder::ours(&[
        "handle/id",
        "submit",
        "write",
        "async store",
        "async flush",
        "async timer",
    ]);
    log.thread(3, "flusher").poll(700, "flush", 700, 0).made(615, 2).exit(710, "flush");
    log.thread(1, "server");
    for (id, start) in [(1, 100), (2, 200)] {
        log.enter_with(start, "handle", &[Argument::Unsigned(id)]);
        log.call(start + 10, start + 20, "submit").exit(start + 30, "handle");
    }
    log.thread(2, "worker").poll(300, "store", 300, 0).made(115, 1).tail_exit(310, "store");
    log.poll(400, "store", 400, 0).made(225, 1).exit(410, "store");
    log.poll(500, "timer", 500, 0).made(150, 1).exit(510, "timer");
    log.poll(600, "store", 300, 1).woken(220, 1).call(610, 620, "write").exit(630, "store");
    open(log.bytes())
}

fn within(function: &str) -> ViewFilter {
    filter(|it| it.within = strings(&[function]))
}

fn replayed(view: &View<'_>) -> String {
    let mut text = Vec::new();
    replay::text(&mut text, view, true, &Palette::default()).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn a_replay_of_one_request_has_its_tasks_and_theirs_with_their_parents() {
    let log = two_requests();
    let request = log.filter(&filter(|it| it.arguments = strings(&["id=1"]))).unwrap();
    let expected = "\
thread 3 (flusher)
  0.000000700s     10 ns  flush  [spawned by write]

thread 1 (server)
  0.000000100s     30 ns  handle(id=1)
  0.000000110s     10 ns    submit

thread 2 (worker)
  0.000000300s     10 ns  store  [spawned by submit, pending]
  0.000000600s     30 ns  store
  0.000000610s     10 ns    write
";
    let threads = |text: &str| {
        let mut threads = Vec::from_iter(text.trim_end().split("\n\n").map(str::to_owned));
        threads.sort();
        threads
    };
    assert_eq!(threads(&replayed(&request)), threads(expected));
}

#[test]
fn within_takes_the_tasks_made_inside_a_call_and_not_those_made_beside_it_or_woken_by_it() {
    let log = two_requests();
    assert_eq!(
        sums(&log.filter(&within("submit")).unwrap()),
        ["submit 2 20 20", "write 1 10 10", "store 1 330 320", "flush 1 10 10"]
    );
    let on_worker = ViewFilter { threads: strings(&["worker"]), ..within("handle") };
    assert_eq!(
        calls(&log.filter(&on_worker).unwrap()),
        ["store 300..310", "store 400..410", "write 610..620", "store 600..630"]
    );
}

#[test]
fn a_call_that_polls_its_own_future_has_not_spawned_it() {
    let mut log = Builder::ours(&["main", "async run"]);
    log.thread(1, "").enter(10, "main").poll(30, "run", 30, 0).made(20, 1).exit(40, "run");
    let text = replayed(&open(log.exit(50, "main").bytes()).view());
    assert!(text.ends_with("  run\n"), "{text}");
}

#[test]
fn a_task_made_where_records_are_missing_is_inside_the_open_call_but_has_no_known_parent() {
    let mut log = Builder::ours(&["serve", "async lost", "async late"]);
    log.thread(1, "").enter(10, "serve").note(20, Note::Unknown).note(60, Note::Known);
    log.event(70, "").thread(2, "").poll(100, "lost", 100, 0).made(40, 1).exit(110, "lost");
    let log = open(log.poll(120, "late", 120, 0).made(80, 1).exit(130, "late").bytes());
    let text = replayed(&log.filter(&within("serve")).unwrap());
    assert!(text.contains("  lost\n") && text.contains("  late  [spawned by serve]\n"), "{text}");
}

/// Request `id` waits in `fetch` from `id` ms on, until thread `waker` wakes it 520 ns later.
fn request(log: &mut Builder, id: u64, waker: u32) {
    let start = id * MS;
    log.enter_with(start, "handle", &[link(start, 0), Argument::Unsigned(id)]);
    log.poll(start + 10, "fetch", start + 10, 0).tail_exit(start + 20, "fetch");
    log.tail_exit(start + 30, "handle")
        .poll(start + 600, "handle", start, 1)
        .woken(start + 520, waker);
    log.poll(start + 610, "fetch", start + 10, 1)
        .exit(start + 620, "fetch")
        .exit(start + 630, "handle");
}

const MS: u64 = 1_000_000;

/// Three requests, each of which thread 2 wakes after doing `work` from the request's start on.
fn woken_after(work: impl Fn(&mut Builder, u64)) -> Log {
    let mut log =
        Builder::ours(&["async handle/id", "async fetch", "hash", "async load", "async other"]);
    log.thread(1, "server");
    (1..=3).for_each(|id| request(&mut log, id, 2));
    log.thread(2, "worker");
    (1..=3).for_each(|id| work(&mut log, id * MS));
    open(log.bytes())
}

/// The calls of the second request on the worker.
fn on_worker(log: &Log) -> Vec<String> {
    let second =
        filter(|it| (it.arguments, it.threads) = (strings(&["id=2"]), strings(&["worker"])));
    calls(&log.filter(&second).unwrap())
}

#[test]
fn a_request_has_the_blocking_call_that_it_awaited_and_not_the_job_before() {
    let log = woken_after(|log, start| {
        log.call(start + 40, start + 90, "hash").call(start + 100, start + 500, "hash");
    });
    assert_eq!(on_worker(&log), ["hash 2000100..2000500"]);
    let text = replayed(&log.filter(&within("fetch")).unwrap());
    assert_eq!(text.matches("hash").count(), 1, "{text}");
    assert!(text.contains("hash  [×3") && text.contains("awaited by fetch"), "{text}");
}

#[test]
fn a_request_has_all_polls_of_the_async_block_that_it_awaited_and_the_tasks_of_that() {
    let log = woken_after(|log, start| {
        log.poll(start + 100, "load", start + 100, 0)
            .made(start + 90, 2)
            .tail_exit(start + 200, "load");
        log.poll(start + 400, "load", start + 100, 1).exit(start + 500, "load");
        log.poll(start + 700, "other", start + 700, 0)
            .made(start + 150, 2)
            .exit(start + 710, "other");
    });
    let expected = ["load 2000100..2000200", "load 2000400..2000500", "other 2000700..2000710"];
    assert_eq!(on_worker(&log), expected);
}

#[test]
fn work_that_only_happened_to_end_before_a_wake_is_not_the_requests() {
    fn task(log: &mut Builder, start: u64, end: u64) -> &mut Builder {
        log.poll(start, "load", start, 0).made(start - 1, 2).exit(end, "load")
    }
    let began_before_the_request =
        woken_after(|log, start| _ = log.call(start - 50, start + 500, "hash"));
    let woke_it_from_inside =
        woken_after(|log, start| _ = log.call(start + 100, start + 550, "hash"));
    let mostly_wakes_nobody = woken_after(|log, start| {
        task(
            task(task(log, start + 100, start + 200), start + 300, start + 400),
            start + 450,
            start + 500,
        );
    });
    // The executor also wakes a request after a poll that has no result, as it does for a timer.
    let fires_timers = woken_after(|log, start| match start / MS {
        1 => _ = log.poll(start + 100, "other", start + 100, 0).tail_exit(start + 500, "other"),
        _ => _ = task(log, start + 100, start + 500),
    });
    for log in [began_before_the_request, woke_it_from_inside, mostly_wakes_nobody, fires_timers] {
        assert_eq!(on_worker(&log), [""; 0]);
        assert!(!replayed(&log.view()).contains("awaited"));
    }
}
