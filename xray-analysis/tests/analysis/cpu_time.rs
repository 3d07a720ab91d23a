//! Time on and off the CPU, in accounts and in stacks.

use xray_analysis::render::stacks::{self, Weight};
use xray_analysis::{Account, AccountRow, Bound, CpuSide, Cut, Input, Log, StackTree, View};
use xray_fmt::{Note, Usage};

use crate::builder::Builder;
use crate::{filter, open, strings, text};

/// Each row as `name cpu`.
fn cpu(view: &View<'_>) -> Vec<String> {
    let row = |row: &AccountRow| {
        let cpu = row.cpu().map_or("unknown".to_owned(), |cpu| match cpu.bound {
            Bound::Exact => cpu.value.to_string(),
            bound => format!("{bound:?} {}", cpu.value),
        });
        format!("{} {cpu}", view.log().function(row.function).name)
    };
    Account::of(view).unwrap().rows.iter().map(row).collect()
}

fn folded(view: &View<'_>, side: CpuSide) -> String {
    let tree = StackTree::of_cpu(view, side).unwrap();
    text(|out| stacks::folded(out, view.log(), &tree, "", Weight::SelfTime))
}

/// `handle` takes 1,000 ticks. Its `read` sleeps for 350 of 400, and it is preempted for 100 itself.
fn request() -> Builder {
    let mut log = Builder::ours(&["handle", "read", "parse"]);
    log.sampled().thread(1, "main").enter(100, "handle");
    log.enter(200, "read").slept(100, 600, 150).exit(600, "read").call(600, 800, "parse");
    log.preempted(600, 1100, 400).exit(1100, "handle");
    log
}

#[test]
fn cpu_time_leaves_out_the_sleeps_and_preemptions_of_a_call_and_its_callees() {
    let log = open(request().bytes());
    assert_eq!(cpu(&log.view()), ["handle 550", "read 50", "parse 200"]);
    let outer = log.filter(&filter(|it| it.functions = strings(&["handle"]))).unwrap();
    assert_eq!(cpu(&outer), ["handle 550"]);
    assert_eq!(folded(&outer, CpuSide::Off), "handle 100\n");
}

#[test]
fn the_stacks_on_and_off_the_cpu_share_the_wall_time() {
    let log = open(request().bytes());
    assert_eq!(folded(&log.view(), CpuSide::On), "handle 300\nhandle;parse 200\nhandle;read 50\n");
    assert_eq!(folded(&log.view(), CpuSide::Off), "handle 100\nhandle;read 350\n");
}

#[test]
fn a_recursion_counts_once_and_a_call_has_no_share_of_the_time_before_it() {
    let mut log = Builder::ours(&["f"]);
    log.sampled().thread(1, "").enter(100, "f").enter(200, "f").slept(100, 500, 200);
    log.exit(500, "f").exit(600, "f");
    // Of these 900 ticks off the CPU, 100 fit into the call.
    log.enter(1500, "f").slept(600, 1600, 100).exit(1600, "f");
    assert_eq!(cpu(&open(log.bytes()).view()), ["f 300"]);
}

#[test]
fn page_faults_are_shared_by_time_on_the_cpu() {
    let usage = Usage { since: 50, cpu_nanos: 500, sleeps: 0, preemptions: 0, page_faults: 100 };
    let mut log = Builder::ours(&["f", "g"]);
    log.sampled().thread(1, "").enter(100, "f").enter(300, "g").note(550, Note::Usage(usage));
    let log = open(log.exit(550, "g").exit(550, "f").bytes());
    let faults = |row: &AccountRow| row.sampled_sum(|states| states.page_faults).unwrap().value;
    assert_eq!(Vec::from_iter(Account::of(&log.view()).unwrap().rows.iter().map(faults)), [90, 50]);
}

#[test]
fn what_the_log_lacks_is_not_taken_for_cpu_time() {
    let mut log = Builder::ours(&["gappy", "silent", "stuck", "killed", "quick"]);
    log.sampled().thread(1, "").enter(100, "gappy").note(200, Note::Unknown);
    log.note(600, Note::Known).exit(700, "gappy").short(700, 50, &[("quick", 3)]);
    log.thread(2, "").enter(100, "silent").cut(900, Cut::End, "silent");
    log.thread(3, "").enter(100, "stuck").event(130, "").seen(500, "futex", "");
    log.cut(900, Cut::End, "stuck").thread(4, "").enter(100, "killed").event(140, "");
    let log = open(log.bytes());
    assert_eq!(
        cpu(&log.view()),
        ["gappy AtLeast 200", "silent unknown", "stuck 30", "killed 40", "quick unknown"]
    );
    assert_eq!(
        folded(&log.view(), CpuSide::Off),
        "gappy;[unknown] 400\nsilent;[unknown] 800\nstuck 770\n"
    );
}

#[test]
fn a_log_without_samples_has_no_cpu_time_alone_or_beside_another() {
    let mut old = Builder::ours(&["handle", "old", "async task"]);
    old.thread(1, "").call(10, 20, "handle").call(30, 40, "old");
    let old = old.poll(50, "task", 50, 0).exit(60, "task").bytes();
    assert_eq!(cpu(&open(old.clone()).view()), ["handle unknown", "old unknown", "task unknown"]);

    let inputs = [Input::from_bytes("new", request().bytes()), Input::from_bytes("old", old)];
    let mut rows = cpu(&Log::read(inputs).unwrap().view());
    rows.sort();
    assert_eq!(rows, ["handle AtLeast 550", "old unknown", "parse 200", "read 50", "task unknown"]);
}

#[test]
fn an_async_call_uses_the_cpu_only_in_its_polls_and_is_off_it_between_them() {
    let mut log = Builder::ours(&["async task", "async query"]);
    log.sampled().thread(1, "").poll(100, "task", 100, 0).poll(110, "task", 110, 0);
    log.poll(120, "query", 120, 0).tail_exit(130, "query");
    log.tail_exit(140, "task").tail_exit(150, "task");
    log.thread(2, "").slept(1, 1000, 0).poll(1000, "task", 100, 1).poll(1010, "task", 110, 1);
    log.poll(1020, "query", 120, 1).slept(1000, 1530, 30).exit(1530, "query");
    let log = open(log.exit(1540, "task").exit(1550, "task").bytes());
    assert_eq!(cpu(&log.view()), ["task 100", "query 20"]);
    assert_eq!(folded(&log.view(), CpuSide::On), "task 40\ntask;task 40\ntask;task;query 20\n");
    assert_eq!(folded(&log.view(), CpuSide::Off), "task;task;query 1390\n");
    let polls = log.filter(&filter(|it| it.polls = true)).unwrap();
    assert_eq!(cpu(&polls), ["task 100", "query 20"]);
    assert_eq!(folded(&polls, CpuSide::Off), "task (polls);task (polls);query (polls) 500\n");
}

#[test]
fn a_thread_that_is_shared_among_cores_has_the_same_cpu_times() {
    let mut log = Builder::ours(&["main", "nap"]);
    log.sampled().thread(1, "").enter(100, "main");
    for start in (1..=50).map(|number| number * 1000) {
        log.buffer(1, start).enter(start, "nap").slept(start, start + 500, 20);
        log.exit(start + 500, "nap");
    }
    let log = open(log.exit(60_100, "main").bytes());
    assert_eq!(cpu(&log.view().with_cores(4)), ["main 36000", "nap 1000"]);
}

#[test]
fn calls_that_end_before_a_sample_have_no_more_cpu_time_than_it_measured() {
    let mut log = Builder::ours(&["main", "nap"]);
    log.sampled().thread(1, "").enter(1000, "main");
    for start in (0..8).map(|period| 1000 + period * 300_000) {
        log.buffer(1, start).call(start, start + 100_000, "nap");
        log.buffer(1, start + 100_000).call(start + 100_000, start + 200_000, "nap");
        log.buffer(1, start + 200_000).enter(start + 200_000, "nap");
        log.slept(start, start + 300_000, 30_000).exit(start + 300_000, "nap");
    }
    let log = open(log.exit(2_401_000, "main").bytes());
    for cores in 1..=7 {
        assert_eq!(cpu(&log.view().with_cores(cores)), ["main 240000", "nap 240000"], "{cores}");
    }
    assert_eq!(folded(&log.view(), CpuSide::On), "main;nap 240000\n");
    assert_eq!(folded(&log.view(), CpuSide::Off), "main;nap 2160000\n");
}

#[test]
fn a_brief_sleep_that_either_of_two_calls_may_have_had_makes_their_cpu_times_upper_bounds() {
    let mut log = Builder::ours(&["main", "first", "second", "quick"]);
    log.sampled().thread(1, "").enter(1000, "main").call(1000, 101_000, "first");
    log.call(101_000, 201_000, "second").call(201_000, 202_000, "quick");
    let log = open(log.slept(1000, 202_000, 121_000).exit(202_000, "main").bytes());
    assert_eq!(
        cpu(&log.view()),
        ["main 121000", "first AtMost 100000", "second AtMost 100000", "quick 1000"]
    );
    assert_eq!(
        folded(&log.view(), CpuSide::Off),
        "main;first;[unknown] 80000\nmain;second;[unknown] 80000\n"
    );
}
