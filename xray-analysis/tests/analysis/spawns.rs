//! Filters and replays follow a request into the tasks that it spawned.

use xray_analysis::render::{Palette, replay};
use xray_analysis::{Argument, Log, View, ViewFilter};
use xray_fmt::Note;

use crate::builder::Builder;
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
