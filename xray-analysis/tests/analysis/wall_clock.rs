//! Wall-clock times under drift and steps, and what a snapshot covers.

use xray_analysis::render::{Palette, info};
use xray_analysis::{Coverage, Input, Log, When};
use xray_fmt::{Cut, Loss, Moment, Note};

use crate::builder::{Builder, UNIX_NANOS};
use crate::{calls, filter, notices, open};

const SECOND: u64 = 1_000_000_000;
const HOUR: u64 = 3600 * SECOND;
const DAY: u64 = 24 * HOUR;

/// A reading at which the wall clock has gained `gain` on the log's clock.
fn reading(ticks: u64, gain: i64) -> Moment {
    Moment { ticks, unix_nanos: (UNIX_NANOS + ticks).strict_add_signed(gain) }
}

fn gain_at(log: &Log, ticks: u64) -> i64 {
    log.clock().unix_nanos(ticks).unwrap().wrapping_sub(UNIX_NANOS + ticks) as i64
}

/// A snapshot at `end` that has `main` from the start, and all records of the last 12 seconds.
fn snapshot(end: Moment) -> Vec<u8> {
    let (mut log, kept) = (Builder::ours(&["main", "work"]), end.ticks - 12 * SECOND);
    log.note(1, Note::Loss { cause: Loss::Overwritten, records: 1000 });
    log.thread(1, "busy").note(10, Note::Unknown).enter(10, "main").note(kept, Note::Known);
    log.call(kept + 1, kept + 2, "work").cut(end.ticks, Cut::End, "main");
    log.thread(2, "idle").call(kept - 8 * SECOND, kept - 7 * SECOND, "work");
    log.ending_at(end)
}

#[test]
fn a_snapshot_after_days_of_drift_goes_by_its_last_reading_and_its_oldest_call_by_the_first() {
    let log = open(snapshot(reading(10 * DAY, 9 * SECOND as i64)));
    assert_eq!(
        [10, 10 * DAY - 11 * SECOND].map(|time| gain_at(&log, time)),
        [0, 9 * SECOND as i64]
    );
    assert!(log.sources()[0].clock_steps.is_empty());
}

#[test]
fn a_snapshot_after_a_step_goes_by_its_last_reading_and_says_so() {
    for (step, words) in [(HOUR as i64, "forward by 3600 s"), (-2_000_000_000, "back by 2.00 s")] {
        let log = open(snapshot(reading(130 * SECOND, step)));
        assert_eq!([10, 120 * SECOND].map(|time| gain_at(&log, time)), [step; 2]);
        let notice = notices(&log).pop().unwrap();
        assert!(notice.contains(words) && notice.contains("at an unknown time"), "{notice}");
    }
}

#[test]
fn info_says_how_much_of_the_recording_a_snapshot_has() {
    let log = open(snapshot(reading(130 * SECOND, 0)));
    let (coverage, mut text, mut json) = (Coverage::of(&log.view()).unwrap(), vec![], vec![]);
    info::text(&mut text, &log, &coverage, &Palette::default()).unwrap();
    let covers = "the last 12.0 s of the 130 s recorded, from 2027-01-15T08:01:58.000000Z; \
                  some threads go back up to 20.0 s\n";
    assert!(str::from_utf8(&text).unwrap().contains(covers), "{}", text.escape_ascii());
    info::json(&mut json, &log, &coverage).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let times =
        [&json["duration_ns"], &json["from_ns"], &json["to_ns"], &json["threads"][0]["from_ns"]];
    assert_eq!(times, [12, 118, 130, 118].map(|seconds| seconds * SECOND));
}

/// The wall clock gains 100 µs a second, and is set back by 2 seconds after the third.
fn stepped_stream() -> Log {
    let mut log = Builder::ours(&["f"]);
    let gain =
        |second: u64| second as i64 * 100_000 - if second > 3 { 2 * SECOND as i64 } else { 0 };
    for second in 1..=6 {
        log.note(1, Note::Clock(reading(second * SECOND, gain(second))));
    }
    log.thread(1, "");
    for start in (0..6).map(|second| second * SECOND + SECOND / 2) {
        log.call(start, start + 10, "f");
    }
    open(log.ending_at(reading(7 * SECOND, gain(7))))
}

#[test]
fn a_stream_follows_the_drift_between_its_readings_and_says_when_the_clock_was_stepped() {
    let log = stepped_stream();
    let gains = [1, 5, 7, 9].map(|halves| gain_at(&log, halves * SECOND / 2));
    assert_eq!(gains, [50_000, 250_000, 300_000, 450_000 - 2 * SECOND as i64]);
    let notice = "the wall clock was stepped back by 2.00 s, just before 2027-01-15T08:00:02.000400Z; \
                  durations are not affected";
    assert_eq!(notices(&log), [notice]);
}

#[test]
fn the_wall_clock_time_of_any_call_finds_it_again_even_if_the_clock_read_that_twice() {
    let log = stepped_stream();
    for start in (0..6).map(|second| second * SECOND + SECOND / 2) {
        let time = Some(When::WallClock(log.clock().unix_nanos(start + 5).unwrap()));
        let found = calls(&log.filter(&filter(|it| (it.from, it.to) = (time, time))).unwrap());
        assert!(found.contains(&format!("f {start}..{}", start + 10)), "{start}: {found:?}");
        assert_eq!(found.len() == 1, start < 2 * SECOND, "{start}: {found:?}");
    }
}

#[test]
fn snapshots_of_two_machines_line_up_by_their_last_readings() {
    let ends = [
        reading(10 * DAY, 9 * SECOND as i64),
        reading(10 * DAY + 20 * SECOND, -11 * SECOND as i64),
    ];
    let log = Log::read(ends.map(|end| Input::from_bytes("log", snapshot(end)))).unwrap();
    let busy = log.threads().iter().filter(|thread| thread.name == "busy");
    assert_eq!(Vec::from_iter(busy.map(|thread| thread.end)), [10 * DAY; 2]);
}

#[test]
fn the_logs_of_a_run_stay_in_order_when_the_clock_is_set_back_between_them() {
    let process = |start: Moment| {
        let mut log = Builder::ours_from(start, &["f"]);
        log.note(1, Note::Run("id")).thread(1, "").call(start.ticks + 10, start.ticks + 20, "f");
        Input::from_bytes("log", log.bytes())
    };
    let log =
        Log::read([reading(HOUR, 0), reading(HOUR + 100, -(SECOND as i64))].map(process)).unwrap();
    assert_eq!(Vec::from_iter(log.threads().iter().map(|it| it.start - HOUR)), [10, 110]);
    assert_eq!([10, 110].map(|time| gain_at(&log, HOUR + time)), [0, -(SECOND as i64)]);
}
