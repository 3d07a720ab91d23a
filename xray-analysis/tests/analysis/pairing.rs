//! How entries and exits become calls, in our logs and in clang's.

use xray_analysis::{
    Account, Cut, Error, Input, Log, Loss, MAX_DEPTH, Rank, StackTree, Statistics,
};
use xray_fmt::{Argument, Moment, Note, Record};

use crate::builder::{Builder, UNIX_NANOS};
use crate::{calls, filter, notices, open};

#[test]
fn recursion_counts_once_in_total_time_and_at_every_level_in_the_sum() {
    let mut log = Builder::ours(&["f", "g"]);
    log.thread(1, "").enter(10, "f").enter(20, "g").call(30, 60, "f").exit(70, "g").exit(110, "f");
    let row = Account::of(&open(log.bytes()).view()).unwrap().rows.remove(0);
    assert_eq!((row.times.total, row.times.own, row.complete.sum), (100, 80, 130));
}

#[test]
fn a_cut_note_marks_the_next_exits_and_keeps_them_out_of_the_percentiles() {
    let mut log = Builder::ours(&["f", "g"]);
    log.thread(1, "").call(10, 15, "f").enter(20, "f");
    log.note(900, Note::Cut { cause: Cut::Toggle, calls: 2 }).call(900, 900, "g").exit(900, "f");
    log.call(910, 917, "f");
    let log = open(log.bytes());
    assert_eq!(
        calls(&log.view()),
        ["f 10..15", "g 900..900 toggle", "f 20..900 toggle", "f 910..917"]
    );
    let row = Account::of(&log.view()).unwrap().rows.remove(0);
    assert_eq!((row.complete.count, row.complete.max, row.cut, row.times.total), (2, 7, 1, 892));
}

#[test]
fn time_without_records_is_unknown_time_of_the_innermost_call() {
    let mut log = Builder::ours(&["outer", "inner"]);
    log.thread(1, "").enter(10, "outer").note(30, Note::Unknown).enter(100, "inner");
    log.note(400, Note::Known).exit(450, "inner").exit(455, "outer");
    let mut seen = Vec::new();
    let times = |call: &xray_analysis::Call<'_>| {
        seen.push((call.duration(), call.times.own, call.times.unknown))
    };
    open(log.bytes()).view().calls(times).unwrap();
    assert_eq!(seen, [(350, 50, 300), (445, 25, 70)]);
}

#[test]
fn events_get_their_true_size_and_payload_back() {
    let mut log = Builder::ours(&[]);
    log.thread(1, "").note(5, Note::PayloadSize(0)).event(5, "?");
    log.note(6, Note::PayloadSize(9000)).event(6, "long").typed_event(7, 3, "typed");
    let (log, mut seen) = (open(log.bytes()), Vec::new());
    log.view().events(|event, _| seen.push((event.payload, event.size, event.event_type))).unwrap();
    assert_eq!(seen, [(&b""[..], 0, None), (b"long", 9000, None), (b"typed", 5, Some(3))]);
}

#[test]
fn a_reused_thread_id_is_a_new_thread_even_in_the_middle_of_a_buffer() {
    let mut log = Builder::ours(&["f"]);
    log.thread(9, "first").enter(10, "f").note(1, Note::Thread("second")).call(50, 60, "f");
    log.thread(9, "third").call(70, 80, "f").buffer(9, 80).call(90, 95, "f");
    let log = open(log.bytes());
    let threads: Vec<_> =
        log.threads().iter().map(|thread| (thread.name.as_str(), thread.start)).collect();
    assert_eq!(threads, [("first", 10), ("second", 50), ("third", 70)]);
    assert_eq!(calls(&log.view()), ["f 10..10 end", "f 50..60", "f 70..80", "f 90..95"]);
    assert_eq!(notices(&log), [""; 0]);
}

#[test]
fn another_writers_events_and_padding_are_not_taken_for_notes_and_types() {
    let mut log = Builder::foreign(&["f"]);
    log.thread(1, "").enter_with(10, "f", &[Argument::Bool(true)]).cut(20, Cut::End, "f");
    let log = open(log.bytes());
    assert_eq!((calls(&log.view()), log.threads()[0].events), (vec!["#1 10..20".to_owned()], 1));
    log.view().calls(|call| assert_eq!(call.arguments(), [Argument::Unsigned(1)])).unwrap();
}

#[test]
fn calls_that_an_exception_unwound_are_cut_unless_their_exits_are_deduced() {
    let mut log = Builder::foreign(&["catcher", "middle", "thrower"]);
    log.thread(1, "")
        .enter(10, "catcher")
        .enter(20, "middle")
        .enter(30, "thrower")
        .exit(90, "catcher");
    let log = open(log.bytes());
    assert_eq!(calls(&log.view()), ["#3 30..30 lost", "#2 20..30 lost", "#1 10..90"]);
    let deduced = log.filter(&filter(|filter| filter.deduce_exits = true)).unwrap();
    assert_eq!(calls(&deduced), ["#3 30..90", "#2 20..90", "#1 10..90"]);
}

#[test]
fn a_wrapped_ring_is_put_in_order_and_a_repeated_buffer_counts_once() {
    let mut log = Builder::foreign(&["main", "f"]);
    log.thread(1, "").enter(5, "main").enter(10, "f");
    for time in [100, 200, 300] {
        log.buffer(1, time).exit(time, "f").enter(time + 10, "f");
    }
    log.exit(320, "f").exit(400, "main");
    log.buffers = [3, 1, 2, 3].map(|slot| log.buffers[slot].clone()).into();
    let log = open(log.bytes());
    let expected =
        ["#2 100..100 start", "#2 110..200", "#2 210..300", "#2 310..320", "#1 400..400 start"];
    assert_eq!(calls(&log.view()), expected);
    assert_eq!(notices(&log), ["ignored 1 buffer that the log has twice"]);
}

#[test]
fn a_call_is_not_paired_across_the_records_that_clang_cuts_off_for_a_typed_event() {
    let mut log = Builder::foreign(&["a", "b", "c", "d", "f"]);
    log.header.buffer_size = 16_384;
    log.thread(1, "").enter(1, "a").enter(2, "b").enter(3, "c").enter(4, "d");
    log.typed_event(5, 1, "x").enter(10, "f").exit(20, "f").enter(500, "f");
    let kept = log.buffers[0].len() - Record::METADATA_SIZE;
    log.buffers[0].truncate(kept);
    log.buffer(1, 510).exit(510, "f").exit(520, "d").exit(530, "c").exit(540, "b").exit(550, "a");
    let log = open(log.bytes());
    let complete = calls(&log.view()).into_iter().filter(|call| call.ends_with(char::is_numeric));
    assert_eq!(complete.collect::<Vec<_>>(), ["#2 2..540", "#1 1..550"]);
    assert_eq!(log.sources()[0].short_buffers, 1);
}

#[test]
fn a_clock_that_steps_back_gives_no_negative_or_huge_duration() {
    let mut log = Builder::foreign(&["f"]);
    log.thread(1, "").call(1000, 900, "f").call(910, 930, "f");
    let log = open(log.bytes());
    assert_eq!(calls(&log.view()), ["#1 1000..1000", "#1 910..930"]);
    assert_eq!(log.sources()[0].steps_back, 1);
}

#[test]
fn several_logs_are_joined_by_name_and_share_one_clock() {
    let mut first = Builder::ours(&["parse", "send"]);
    first.thread(1, "").call(100, 200, "send");
    let later = Moment { ticks: 50_000, unix_nanos: UNIX_NANOS + 1000 };
    let mut second = Builder::ours_from(later, &["send", "retry"]);
    second.header.frequency *= 2;
    second.thread(1, "").call(50_200, 50_800, "send").call(51_000, 51_002, "retry");
    let log =
        Log::read([second.bytes(), first.bytes()].map(|bytes| Input::from_bytes("log", bytes)))
            .unwrap();
    assert_eq!(calls(&log.view()), ["send 1100..1400", "retry 1500..1501", "send 100..200"]);
    let functions: Vec<_> = log
        .functions()
        .iter()
        .map(|function| (function.id.get(), function.name.as_str()))
        .collect();
    assert_eq!(functions, [(1, "send"), (2, "retry"), (3, "parse")]);
}

#[test]
fn remarks_losses_and_a_missing_end_are_passed_on() {
    let mut log = Builder::ours(&["f"]);
    log.note(1, Note::Remark("only calls over 1ms"))
        .note(1, Note::Loss { cause: Loss::Stalled, records: 1200 });
    let notices = notices(&open(log.unfinished()));
    assert_eq!(
        notices[..2],
        [
            "only calls over 1ms",
            "lost 1,200 records (stalled): the disk, or the command that read them, did not keep up"
        ]
    );
    assert!(notices[2].starts_with("the log has no end"));
}

#[test]
fn a_log_without_calls_says_why() {
    let why = |mut log: Builder| open(log.bytes()).why_no_calls().unwrap();
    assert!(why(Builder::ours(&[])).contains("has no traced function"));
    assert!(why(Builder::ours(&["f"])).contains("no function with #[xray] ran"));
    assert!(why(Builder::foreign(&[])).contains("func_duration_threshold_us=0"));
}

fn nested(depth: usize) -> Builder {
    let mut log = Builder::foreign(&["f", "stray"]);
    log.thread(1, "");
    (0..depth as u64).for_each(|level| _ = log.enter(level + 1, "f"));
    log
}

#[test]
fn deep_stacks_with_stray_exits_take_linear_time_and_no_recursion() {
    const DEPTH: u64 = 100_000;
    let mut log = nested(DEPTH as usize);
    (0..DEPTH).for_each(|step| _ = log.exit(DEPTH + step, "stray").exit(DEPTH + step, "f"));
    let log = open(log.bytes());
    let rows = Account::of(&log.view()).unwrap().rows;
    assert_eq!((rows[0].complete.count, rows[1].cut), (DEPTH, DEPTH));
    let tree = StackTree::of(&log.view()).unwrap();
    assert_eq!(tree.depth_first(&log).iter().map(|node| node.0).max(), Some(DEPTH as usize));
    assert_eq!(log.view().slowest(1, Rank::Duration).unwrap()[0].duration(), 2 * DEPTH - 2);
}

#[test]
fn calls_nest_up_to_the_limit_and_are_refused_past_it() {
    let mut log = nested(MAX_DEPTH);
    let mut deepest = 0;
    open(log.bytes()).view().calls(|call| deepest = deepest.max(call.depth + 1)).unwrap();
    assert_eq!(deepest, MAX_DEPTH);
    let too_deep = open(log.enter(1 << 21, "f").bytes());
    assert!(matches!(Account::of(&too_deep.view()), Err(Error::TooDeep { thread: 1 })));
}

#[test]
fn percentiles_stay_exact_when_durations_are_too_long_to_keep_and_a_thread_is_shared_out() {
    let mut log = Builder::foreign(&["main", "f"]);
    log.thread(1, "").enter(1, "main");
    let duration = |step: u64| (1 << 32) + step * 7919 % 20_000;
    (0..20_000)
        .for_each(|step| _ = log.call((step + 1) << 33, ((step + 1) << 33) + duration(step), "f"));
    let log = open(log.bytes());
    for cores in [1, 3] {
        let Statistics { median, p90, p99, .. } =
            Account::of(&log.view().with_cores(cores)).unwrap().rows[1].complete;
        assert_eq!([median, p90, p99], [10_000, 18_000, 19_800].map(|rank| (1 << 32) + rank));
    }
}
