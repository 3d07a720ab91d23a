//! A log that is summed as it comes gives the reports of the whole log.

use std::io::Write;

use proptest::prelude::*;
use tempfile::TempDir;
use xray_analysis::render::stacks::{self, Weight};
use xray_analysis::render::{Palette, replay};
use xray_analysis::{
    Account, AccountRow, Bound, Calls, CpuSide, FolderWriter, Folders, Interval, KeptCalls, Log,
    Rank, SlowCall, Statistic, Summary, Summer, ViewFilter,
};
use xray_fmt::{Argument, Loss, Note};

use crate::builder::{Builder, link};
use crate::model::{models, seeded};
use crate::watched::{add_minute, keeping, summed};
use crate::{open, text};

const MILLI: u64 = 1_000_000;

fn summary(interval: Interval) -> Summary {
    Summary::new(interval, &ViewFilter::default()).unwrap()
}

/// What must be exact in each row, by name.
fn exact_figures(log: &Log, account: &Account) -> Vec<String> {
    let row = |row: &AccountRow| {
        let AccountRow { complete: all, cut, failures, times, .. } = row;
        let polling =
            row.polling.as_ref().map(|it| (it.busy_time, it.polls, it.lacking_polls, it.cancelled));
        let figures = (all.count, all.min, all.max, all.sum, all.dropped, cut, failures, times);
        format!("{} {figures:?} {polling:?} {:?}", log.function(row.function).name, row.cpu())
    };
    let mut rows = Vec::from_iter(account.rows.iter().map(row));
    rows.sort();
    rows
}

#[track_caller]
fn assert_same_sums(log: &Log, summary: &Summary) {
    let (view, summed) = (log.view(), summary.account().unwrap());
    let whole = Account::of(&view).unwrap();
    assert_eq!(exact_figures(summary.log(), &summed), exact_figures(log, &whole));
    for (summed, whole) in summed.rows.iter().zip(&whole.rows) {
        for statistic in [Statistic::Median, Statistic::P90, Statistic::P99] {
            let [near, exact] = [summed, whole].map(|row| row.complete.get(statistic));
            assert!(near.abs_diff(exact) <= exact / 100, "{statistic:?}: {near} for {exact}");
        }
    }
    let sides = [Some(CpuSide::On), Some(CpuSide::Off)].into_iter().filter(|_| log.has_cpu_times());
    for (side, weight) in sides
        .map(|it| (it, Weight::SelfTime))
        .chain([(None, Weight::SelfTime), (None, Weight::Calls)])
    {
        let [summed, whole] = [Calls::Summed(summary), Calls::InView(&view)].map(|calls| {
            text(|out| stacks::folded(out, calls.log(), &calls.stacks(side).unwrap(), "", weight))
        });
        assert_eq!(summed, whole, "{side:?}");
    }
}

/// The kept calls of `interval`, once it has been through a folder.
fn kept(interval: Interval, wanted: Option<(usize, Rank)>) -> KeptCalls {
    let (folder, filter) = (TempDir::new().unwrap(), ViewFilter::default());
    add_minute(&mut FolderWriter::open(folder.path(), 1 << 30).unwrap(), 0, interval);
    let folders = Folders::open(&[folder.path().to_owned()]).unwrap();
    folders.kept_calls(&folders.period(&filter).unwrap(), &filter, wanted).unwrap()
}

fn replayed(kept: &KeptCalls) -> String {
    let view = kept.view().unwrap();
    text(|out| replay::text(out, &view, false, &Palette::default()).map_err(std::io::Error::other))
}

/// Each cause as `kind time function by`.
fn causes(log: &Log, call: &SlowCall<'_>) -> Vec<String> {
    let name = |function: Option<_>| function.map_or("-", |it| &log.function(it).name);
    let causes = call.causes.iter();
    causes
        .map(|it| format!("{} {} {} {}", it.kind.name(), it.time, name(it.function), name(it.by())))
        .collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_pieces_give_the_sums_and_the_worst_calls_of_the_whole(model in models(), size in 1..2000_usize) {
        let interval = summed(&model.bytes, size, Summer::new(keeping("a", 3)));
        assert_same_sums(&open(model.bytes.clone()), &summary(interval.clone()));

        let mut durations = Vec::from_iter(model.calls.iter().filter(|it| it.name() == "a").map(|it| it.duration()));
        durations.sort_unstable_by(|a, b| b.cmp(a));
        // Calls of one function that begin at one tick cannot be told apart.
        let mut starts = Vec::from_iter(model.calls.iter().filter(|it| it.name() == "a").map(|it| it.start));
        starts.sort_unstable();
        starts.dedup();
        if starts.len() == durations.len() {
            durations.truncate(3);
            let kept = kept(interval, Some((3, Rank::Duration)));
            let calls = kept.slowest(3, Rank::Duration).unwrap();
            prop_assert_eq!(Vec::from_iter(calls.iter().map(SlowCall::duration)), durations);
        }
    }
}

/// A request that moves between threads, whose buffers come in the wrong order, and spawns a task.
fn moving_request() -> Builder {
    let mut log =
        Builder::ours(&["async handle/id", "async query", "async audit", "parse", "async other"]);
    log.sampled().thread(2, "second");
    log.poll(9 * MILLI, "handle", 1000, 1).woken(8 * MILLI, 1).poll(
        9 * MILLI + 10,
        "query",
        1500,
        1,
    );
    log.exit(9 * MILLI + 20, "query").event(9 * MILLI + 30, "done").exit(9 * MILLI + 40, "handle");
    log.poll(30 * MILLI, "audit", 30 * MILLI, 0).made(1200, 1).call(
        30 * MILLI + 5,
        30 * MILLI + 9,
        "parse",
    );
    log.exit(30 * MILLI + 10, "audit");
    log.thread(1, "first").enter_with(1000, "handle", &[link(1000, 0), Argument::Unsigned(42)]);
    log.call(1300, 1400, "parse").poll(1500, "query", 1500, 0).tail_exit(1600, "query");
    log.tail_exit(1700, "handle").poll(2000, "other", 2000, 0).tail_exit(2100, "other");
    log.cancel(2200, "other", 2000, 1).poll(2300, "other", 2300, 0).tail_exit(2400, "other");
    log
}

#[test]
fn polls_that_arrive_out_of_turn_make_the_same_calls() {
    let bytes = moving_request().bytes();
    for size in [bytes.len(), bytes.len() / 4] {
        assert_same_sums(
            &open(bytes.clone()),
            &summary(summed(&bytes, size, Summer::new(keeping("", 0)))),
        );
    }
}

#[test]
fn a_kept_call_has_its_arguments_events_and_spawned_tasks_and_nothing_else() {
    let interval = summed(&moving_request().bytes(), usize::MAX, Summer::new(keeping("handle", 1)));
    let replay = replayed(&kept(interval, None));
    for part in ["handle(id=42)", "query", "done", "audit"] {
        assert!(replay.contains(part), "{part}: {replay}");
    }
    assert!(replay.matches("parse").count() == 2 && !replay.contains("other"), "{replay}");
}

/// A request that waits 40 ms for a lock, among very many short calls on a third thread.
fn blocked_request() -> Builder {
    let mut log = Builder::ours(&["request/id", "lock", "compact", "noise"]);
    log.sampled().thread(1, "waiter").buffer(1, 1);
    log.thread(2, "holder").enter(MILLI, "compact");
    log.buffer(1, 5 * MILLI)
        .enter_with(5 * MILLI, "request", &[Argument::Unsigned(7)])
        .enter(5 * MILLI + 10, "lock");
    log.thread(3, "bystander");
    for start in (1..50 * MILLI).step_by(2000) {
        if start % 100_000 == 1 {
            log.buffer(3, start + 1);
        }
        log.call(start + 1, start + 1000, "noise");
    }
    log.buffer(2, MILLI).exit(45 * MILLI - 5000, "compact");
    log.buffer(1, 5 * MILLI + 10).seen(20 * MILLI, "futex", "0x10").slept(
        5 * MILLI,
        45 * MILLI,
        2000,
    );
    log.exit(45 * MILLI, "lock").exit(45 * MILLI + 10, "request");
    log
}

#[test]
fn a_kept_call_has_the_causes_that_it_has_in_the_whole_log_and_little_else() {
    let bytes = blocked_request().bytes();
    let whole = open(bytes.clone());
    let view =
        whole.filter(&crate::filter(|it| it.functions = crate::strings(&["request"]))).unwrap();
    let expected = causes(&whole, &view.slowest(1, Rank::Duration).unwrap()[0]);
    assert!(
        expected[0].starts_with("blocked") && expected[0].ends_with("lock compact"),
        "{expected:?}"
    );

    let kept =
        kept(summed(&bytes, 10_000, Summer::new(keeping("request", 1))), Some((1, Rank::Duration)));
    assert_eq!(causes(kept.log(), &kept.slowest(1, Rank::Duration).unwrap()[0]), expected);
    assert!(kept.log().threads().iter().all(|thread| thread.function_records < 10));
}

#[test]
fn a_call_that_outlasts_the_summers_memory_keeps_its_duration_and_arguments() {
    let mut summer = Summer::new(keeping("request", 1));
    summer.memory = 50_000;
    let kept = kept(summed(&blocked_request().bytes(), 10_000, summer), Some((1, Rank::Duration)));
    let call = &kept.slowest(1, Rank::Duration).unwrap()[0];
    assert_eq!(
        (call.duration(), &*call.site.arguments),
        (40 * MILLI + 10, &[Argument::Unsigned(7)][..])
    );
}

#[test]
fn a_call_with_very_many_callees_keeps_the_long_ones_and_says_so() {
    let mut log = Builder::ours(&["request", "step", "flush"]);
    log.thread(1, "main").enter(10, "request");
    (1..100_000).for_each(|step| _ = log.call(100 * step, 100 * step + 50, "step"));
    log.call(10 * MILLI, 20 * MILLI, "flush").exit(20 * MILLI, "request");
    let kept = kept(summed(&log.bytes(), 1 << 16, Summer::new(keeping("request", 1))), None);
    assert!(replayed(&kept).contains("flush") && !replayed(&kept).contains("step"));
    assert!(
        kept.remarks().any(|(_, remark)| remark.starts_with("inside the kept call, those under"))
    );
}

#[test]
fn without_patterns_the_calls_furthest_beyond_their_medians_are_kept() {
    let mut log = Builder::ours(&["always_slow", "mostly_quick"]);
    log.thread(1, "main");
    for round in 1..20 {
        let start = round * 100 * MILLI;
        log.call(start, start + 50 * MILLI, "always_slow");
        log.call(
            start + 60 * MILLI,
            start + 60 * MILLI + if round == 9 { 5 * MILLI } else { 100 },
            "mostly_quick",
        );
    }
    for worst in ["", "mistyped"] {
        let interval = summed(&log.bytes(), 100, Summer::new(keeping(worst, 1)));
        assert_eq!(Vec::from_iter(interval.kept.iter().map(|call| call.duration)), [5 * MILLI]);
        assert_eq!(interval.remarks.iter().any(|it| it.contains("mistyped")), !worst.is_empty());
    }
}

#[test]
fn a_call_counts_in_the_interval_in_which_it_ends_with_its_whole_stack() {
    let mut log = Builder::ours(&["serve", "async handle"]);
    log.thread(1, "main").enter(10, "serve").poll(20, "handle", 20, 0).tail_exit(30, "handle");
    let first = log.unfinished();
    log.buffer(1, 30).poll(50, "handle", 20, 1).exit(60, "handle").exit(70, "serve");
    let (bytes, mut summer) = (log.bytes(), Summer::new(keeping("", 0)));
    summer.write_all(&first).unwrap();
    assert_eq!(summary(summer.take().unwrap()).account().unwrap().rows, []);
    assert_same_sums(&open(bytes.clone()), &summary(summed(&bytes[first.len()..], 1000, summer)));
}

#[test]
fn a_reused_thread_id_ends_the_calls_of_the_earlier_thread() {
    let mut log = Builder::ours(&["work"]);
    for thread in 1..5000 {
        let start = 100 * u64::from(thread);
        log.thread(1 + thread % 3000, "worker").call(start, start + 10, "work");
        if thread % 1000 == 0 {
            log.enter(start + 20, "work");
        }
    }
    let bytes = log.bytes();
    assert_same_sums(
        &open(bytes.clone()),
        &summary(summed(&bytes, 5000, Summer::new(keeping("", 1)))),
    );
}

#[test]
fn what_the_recorder_left_out_is_in_the_sums_of_its_own_intervals() {
    let mut log = Builder::ours(&["hot", "quick"]);
    let function = log.id("hot");
    log.thread(1, "main").call(10, 20, "hot").call(30, 900, "quick").short(
        900,
        500,
        &[("quick", 9)],
    );
    log.buffer(0, 1).note(1, Note::Dropped { function, from: 25, until: None });
    log.note(1, Note::Loss { cause: Loss::Stalled, records: 6 });
    let (mut summer, mut written) = (Summer::new(keeping("", 0)), 0);
    let mut next = |log: &Builder| {
        let bytes = log.unfinished();
        summer.write_all(&bytes[std::mem::replace(&mut written, bytes.len())..]).unwrap();
        let summary = summary(summer.take().unwrap());
        let counts = summary
            .account()
            .unwrap()
            .rows
            .into_iter()
            .map(|it| it.complete.figure(Statistic::Count));
        (
            Vec::from_iter(counts.map(|it| (it.value, it.bound))),
            summary.log().losses().into_values().sum::<u64>(),
        )
    };
    assert_eq!(next(&log), (vec![(1, Bound::AtLeast), (10, Bound::Exact)], 6));
    log.buffer(0, 1).note(1, Note::Dropped { function, from: 25, until: Some(950) });
    assert_eq!(next(log.buffer(1, 900).call(960, 970, "hot")), (vec![(1, Bound::AtLeast)], 0));
    assert_eq!(next(log.buffer(1, 970).call(980, 990, "hot")), (vec![(1, Bound::Exact)], 0));
}

#[test]
fn sleeps_are_summed_as_in_the_whole_log() {
    let bytes = blocked_request().bytes();
    assert_same_sums(
        &open(bytes.clone()),
        &summary(summed(&bytes, 3000, Summer::new(keeping("", 0)))),
    );
}
