//! Why a call was slow, and who is blamed.

use serde_json::Value;
use xray_analysis::render::{self, Palette};
use xray_analysis::{Cut, Log, Rank};
use xray_fmt::{Note, Usage};

use crate::builder::Builder;
use crate::{filter, open, strings, text};

const US: u64 = 1000;
const MS: u64 = 1000 * US;
const LOCK: &str = "0x7f10";

/// A log of three seconds.
fn sampled(functions: &[&str]) -> Builder {
    let mut log = Builder::ours(functions);
    log.sampled().buffer(Note::LOG_THREAD, 3000 * MS);
    log
}

/// A call of `name` that sleeps from `start` to `end` in `system_call`, as a watcher sees.
fn asleep<'a>(
    log: &'a mut Builder,
    name: &str,
    start: u64,
    end: u64,
    system_call: &str,
) -> &'a mut Builder {
    let (call, detail) = system_call.split_once(' ').unwrap_or((system_call, ""));
    log.enter(start, name);
    if !call.is_empty() {
        log.seen(start + (end - start) / 2, call, detail);
    }
    log.slept(start, end, 0).exit(end, name)
}

fn on_lock<'a>(log: &'a mut Builder, name: &str, start: u64, end: u64) -> &'a mut Builder {
    asleep(log, name, start, end, &format!("futex {LOCK}"))
}

/// The slowest call of `function` as JSON, whose causes must add up.
fn slowest(log: &Log, function: &str) -> Value {
    let view = log.filter(&filter(|filter| filter.functions = strings(&[function]))).unwrap();
    let calls = view.slowest(1, Rank::Duration).unwrap();
    assert_eq!(view.with_cores(3).slowest(1, Rank::Duration).unwrap(), calls);
    let json: Value =
        serde_json::from_str(&text(|out| render::slowest::json(out, log, &calls))).unwrap();
    let call = json["calls"][0].clone();
    let times = Vec::from_iter(
        call["causes"].as_array().unwrap().iter().map(|it| it["ns"].as_u64().unwrap()),
    );
    assert_eq!(times.iter().sum::<u64>(), call["duration_ns"]);
    assert!(times.iter().rev().is_sorted());
    call
}

/// Its largest cause, as `kind milliseconds function by`.
fn cause(log: &mut Builder, function: &str) -> String {
    let cause = &slowest(&open(log.bytes()), function)["causes"][0];
    let [kind, function, by] =
        ["kind", "function", "by"].map(|key| cause[key].as_str().unwrap_or("-"));
    format!("{kind} {} {function} {by}", (cause["ns"].as_u64().unwrap() + MS / 2) / MS)
}

fn sentence(log: &mut Builder, function: &str) -> String {
    slowest(&open(log.bytes()), function)["cause"].as_str().unwrap().to_owned()
}

/// `get` waits for a lock from 10 to 50 ms, while a bystander sleeps again and again, once until
/// just before that.
fn waiter_and_bystander() -> Builder {
    let mut log = sampled(&["get", "put", "compact", "flush", "metrics"]);
    on_lock(log.thread(1, "server"), "get", 10 * MS, 50 * MS).thread(2, "metrics");
    for start in (0..60).map(|turn| MS + turn * 48 * MS) {
        asleep(&mut log, "metrics", start, start + 47 * MS, "clock_nanosleep");
    }
    log
}

#[test]
fn the_holder_of_a_lock_is_blamed_and_the_text_leads_with_that() {
    let mut log = waiter_and_bystander();
    log.thread(3, "compactor").enter(9 * MS, "compact");
    asleep(&mut log, "flush", 12 * MS, 46 * MS, "fsync /data/wal").exit(47 * MS, "compact");
    assert_eq!(cause(&mut log, "get"), "blocked 40 get flush");

    let log = open(log.bytes());
    let view = log.filter(&filter(|filter| filter.functions = strings(&["get"]))).unwrap();
    let calls = view.slowest(1, Rank::Duration).unwrap();
    let text = text(|out| render::slowest::text(out, &log, &calls, &Palette::default()));
    assert_eq!(
        text.lines().nth(1).unwrap(),
        "   blocked for 40.0 ms in get on a lock or channel, held up by thread 3 (compactor) in flush, \
         which was blocked on fsync /data/wal"
    );
    assert!(!text.contains("metrics"), "{text}");
}

#[test]
fn nobody_is_blamed_for_an_untraced_holder() {
    let mut log = waiter_and_bystander();
    on_lock(log.thread(3, "fellow"), "put", 5 * MS, 50 * MS - 20 * US);
    on_lock(log.thread(4, "later"), "put", 6 * MS, 50 * MS + 20 * US);
    assert_eq!(cause(&mut log, "get"), "blocked 40 get -");
    assert!(sentence(&mut log, "get").ends_with("what held it up is untraced or unknown"));
}

#[test]
fn fellow_waiters_lead_to_the_holder() {
    let mut log = waiter_and_bystander();
    for fellow in 1..=20 {
        on_lock(log.thread(10 + fellow as u32, ""), "put", 5 * MS, 50 * MS - fellow * 600 * US);
    }
    log.thread(3, "compactor").call(2 * MS, 37 * MS + 900 * US, "compact");
    assert_eq!(cause(&mut log, "get"), "blocked 40 get compact");
}

#[test]
fn a_fellow_waiter_is_blamed_for_the_time_after_it_got_the_lock() {
    let mut log = waiter_and_bystander();
    on_lock(log.thread(3, ""), "put", 5 * MS, 20 * MS).call(20 * MS, 50 * MS - 30 * US, "flush");
    log.thread(4, "").call(2 * MS, 20 * MS - 30 * US, "compact");
    assert_eq!(cause(&mut log, "get"), "blocked 40 get flush");
}

#[test]
fn a_holder_that_waits_for_another_lock_leads_on() {
    let mut log = waiter_and_bystander();
    asleep(log.thread(3, ""), "put", 9 * MS, 50 * MS - 50 * US, "futex 0x2222");
    log.thread(4, "").call(2 * MS, 50 * MS - 100 * US, "compact");
    assert_eq!(cause(&mut log, "get"), "blocked 40 get compact");
    assert!(sentence(&mut log, "get").contains("thread 3 in put"));
}

#[test]
fn a_holder_can_end_late_only_if_it_was_preempted() {
    let cause_with = |preemptions| {
        let usage = Usage { since: 9 * MS, cpu_nanos: 0, sleeps: 1, preemptions, page_faults: 0 };
        let mut log = waiter_and_bystander();
        log.thread(3, "")
            .enter(9 * MS, "compact")
            .note(52 * MS, Note::Usage(usage))
            .exit(52 * MS, "compact");
        cause(&mut log, "get")
    };
    assert_eq!([cause_with(1), cause_with(0)], ["blocked 40 get compact", "blocked 40 get -"]);
}

#[test]
fn a_sleep_on_a_file_is_nobodys_fault_and_one_on_a_pipe_is_the_writers() {
    let cause_in = |system_call| {
        let mut log = sampled(&["get", "put"]);
        asleep(log.thread(1, ""), "get", 10 * MS, 50 * MS, system_call);
        log.thread(2, "").call(9 * MS, 50 * MS - 50 * US, "put");
        cause(&mut log, "get")
    };
    assert_eq!(cause_in("read /data/table"), "blocked 40 get -");
    assert_eq!(cause_in("read pipe:[7]"), "blocked 40 get put");
}

#[test]
fn a_sleep_that_no_watcher_saw_needs_a_closer_fit() {
    let cause_with = |lag| {
        let mut log = sampled(&["get", "put"]);
        asleep(log.thread(1, ""), "get", 10 * MS, 15 * MS, "");
        cause(log.thread(2, "").call(9 * MS, 15 * MS - lag, "put"), "get")
    };
    assert_eq!([cause_with(50 * US), cause_with(MS)], ["blocked 5 get put", "blocked 5 get -"]);
}

#[test]
fn a_call_that_is_stuck_at_the_end_has_its_system_call_and_no_culprit() {
    let mut log = sampled(&["get", "put"]);
    log.thread(1, "").enter(2000 * MS, "get").seen(2500 * MS, "futex", LOCK);
    log.cut(3000 * MS, Cut::End, "get").thread(2, "").call(2000 * MS, 3000 * MS - 50 * US, "put");
    assert_eq!(sentence(&mut log, "get"), "blocked for 1.00 s in get on a lock or channel");
}

#[test]
fn page_faults_and_throttling_are_told() {
    let mut log = sampled(&["encode", "checksum"]);
    log.note(3000 * MS, Note::Throttled { from: 100 * MS, to: 200 * MS, nanos: 30 * MS });
    let usage =
        Usage { since: MS, cpu_nanos: 40 * MS, sleeps: 0, preemptions: 0, page_faults: 24_000 };
    log.thread(1, "").enter(MS, "encode").note(41 * MS, Note::Usage(usage)).exit(41 * MS, "encode");
    log.enter(110 * MS, "checksum")
        .preempted(110 * MS, 147 * MS, 2 * MS)
        .exit(147 * MS, "checksum");
    assert_eq!(
        sentence(&mut log, "encode"),
        "on the CPU for 40.0 ms in encode, with 24,000 page faults"
    );
    assert_eq!(
        sentence(&mut log, "checksum"),
        "preempted for 35.0 ms in checksum, while its cgroup's CPU quota was throttling it"
    );
}

#[test]
fn a_log_without_samples_has_unknown_causes() {
    let mut log = Builder::ours(&["get"]);
    assert_eq!(cause(log.thread(1, "").call(MS, 5 * MS, "get"), "get"), "unknown 4 get -");
}

/// Thread 1 polls `handle`, which waits in `query` from 10 ms until `waker` wakes it at `woken`. The
/// thread does `between` until it polls again at 50 ms.
fn request(woken: u64, waker: u32, between: impl FnOnce(&mut Builder)) -> Builder {
    let mut log = sampled(&[
        "async handle",
        "async query",
        "async task",
        "async call",
        "dns",
        "job",
        "job (polls)",
    ]);
    let (start, end) = (10 * MS - 40 * US, 50 * MS);
    log.thread(1, "worker").poll(start, "handle", start, 0).made(start, 9);
    log.poll(start + US, "query", start + US, 0)
        .tail_exit(10 * MS - US, "query")
        .tail_exit(10 * MS, "handle");
    between(&mut log);
    log.poll(end, "handle", start, 1).woken(woken, waker);
    log.poll(end + US, "query", start + US, 1)
        .exit(end + 2 * US, "query")
        .exit(end + 3 * US, "handle");
    log
}

#[test]
fn a_call_that_blocks_the_executor_is_blamed_for_late_polls_and_late_timers() {
    let blocking = |log: &mut Builder| _ = asleep(log, "dns", 11 * MS, 49 * MS, "clock_nanosleep");
    assert_eq!(cause(&mut request(10 * MS + US, 7, blocking), "handle"), "ready 40 query dns");
    assert_eq!(cause(&mut request(50 * MS - US, 1, blocking), "handle"), "waiting 40 query dns");
    assert_eq!(cause(&mut request(50 * MS - US, 1, blocking), "query"), "waiting 40 query dns");
}

#[test]
fn an_executor_that_slept_or_ran_short_calls_is_not_blamed_for_a_timer() {
    let mut slept = request(50 * MS - US, 1, |log| {
        _ = log.call(11 * MS, 48 * MS, "dns").slept(48 * MS, 50 * MS, 0)
    });
    assert_eq!(
        sentence(&mut slept, "handle"),
        "waiting for 40.0 ms in query, until a timer, I/O or untraced code woke it"
    );
    let mut busy = request(50 * MS - US, 1, |log| {
        (10..49).for_each(|at| _ = log.call(at * MS, at * MS + MS, "job"))
    });
    assert_eq!(cause(&mut busy, "handle"), "waiting 40 query -");
}

#[test]
fn with_the_compilers_sleds_an_executors_own_sleep_is_idle_and_a_sleep_in_a_poll_is_not() {
    for (function, system_call, by) in [
        ("job", "futex 0x10", "-"),
        ("job", "fsync /wal", "job"),
        ("job (polls)", "futex 0x10", "job (polls)"),
    ] {
        let mut log = request(50 * MS - US, 1, |log| {
            _ = asleep(log, function, 11 * MS, 49 * MS, system_call)
        });
        log.buffer(Note::LOG_THREAD, 1).note(1, Note::Compiled { except: "1 2" });
        assert_eq!(cause(&mut log, "handle"), format!("waiting 40 query {by}"));
    }
}

#[test]
fn untraced_code_that_blocks_the_executor_is_told_as_such() {
    let mut log = request(50 * MS - US, 1, |log| {
        _ = log.seen(30 * MS, "clock_nanosleep", "").slept(10 * MS, 50 * MS, 0)
    });
    assert_eq!(cause(&mut log, "handle"), "waiting 40 query -");
    assert!(
        sentence(&mut log, "handle")
            .ends_with("untraced code on thread 1 (worker), which was blocked on clock_nanosleep")
    );
}

#[test]
fn a_wait_for_a_thread_goes_to_what_that_spent_most_on() {
    let mut log = request(50 * MS - US, 2, |_| ());
    log.thread(2, "").call(5 * MS, 48 * MS, "job").call(48 * MS, 50 * MS - 5 * US, "dns");
    assert_eq!(cause(&mut log, "handle"), "waiting 40 query job");
}

#[test]
fn a_wait_for_a_spawned_task_follows_it_across_threads() {
    let start = 10 * MS + 10 * US;
    let mut log = request(50 * MS - 10 * US, 3, |_| ());
    log.thread(2, "").poll(start, "task", start, 0).made(10 * MS - 20 * US, 1);
    log.poll(start + US, "call", start + US, 0)
        .tail_exit(start + 2 * US, "call")
        .tail_exit(start + 3 * US, "task");
    log.thread(3, "").poll(49 * MS, "task", start, 1).woken(49 * MS - US, 8);
    log.poll(49 * MS, "call", start + US, 1)
        .exit(49 * MS + US, "call")
        .exit(50 * MS - 20 * US, "task");
    assert_eq!(cause(&mut log, "handle"), "waiting 40 query call");
    assert!(
        sentence(&mut log, "handle").ends_with("held up by task task in call, which was waiting")
    );
}

#[test]
fn a_task_counts_and_ranks_from_its_spawn() {
    let mut log = sampled(&["async handle", "main", "dns"]);
    log.thread(1, "").enter(MS, "main").call(2 * MS, 36 * MS, "dns");
    log.poll(36 * MS, "handle", 36 * MS, 0).made(3 * MS, 9).exit(37 * MS, "handle");
    log.poll(40 * MS, "handle", 40 * MS, 0)
        .made(40 * MS, 9)
        .exit(50 * MS, "handle")
        .exit(60 * MS, "main");
    assert_eq!(cause(&mut log, "handle"), "ready 33 handle dns");
    let call = slowest(&open(log.bytes()), "handle");
    assert_eq!([&call["start_ns"], &call["duration_ns"]], [3 * MS, 34 * MS]);
}

#[test]
fn the_culprit_is_found_in_the_middle_of_a_long_thread_of_short_calls() {
    let mut log = waiter_and_bystander();
    log.thread(3, "");
    (0..2000).for_each(|turn| _ = log.call(MS + turn * US, MS + turn * US + 500, "put"));
    log.enter(9 * MS, "compact");
    (0..4000).for_each(|turn| {
        _ = log.call(9 * MS + turn * 10 * US, 9 * MS + turn * 10 * US + 9 * US, "flush")
    });
    log.exit(50 * MS - 50 * US, "compact");
    assert_eq!(cause(&mut log, "get"), "blocked 40 get flush");
}
