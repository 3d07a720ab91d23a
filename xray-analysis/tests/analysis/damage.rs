//! Logs that are cut short or damaged yield what is intact, and nothing false.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use xray_analysis::Log;

use crate::builder::Builder;
use crate::exercise::exercise;
use crate::model::{Made, models, seeded};
use crate::{calls, notices, open};

/// The thread, start and end of each complete call.
fn complete(log: &Log) -> BTreeSet<(u32, u64, u64)> {
    let mut calls = BTreeSet::new();
    let add = |call: &xray_analysis::Call<'_>| {
        calls.extend(call.cut.is_none().then_some((
            log.thread(call.thread).id,
            call.start,
            call.end,
        )));
    };
    log.view().calls(add).unwrap();
    calls
}

fn expected<'a>(calls: impl Iterator<Item = &'a Made>) -> BTreeSet<(u32, u64, u64)> {
    calls.map(|call| (call.thread, call.start, call.end)).collect()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_log_cut_anywhere_yields_exactly_the_calls_that_ended_before(model in models(), at: Index) {
        let size = model.buffer_offsets[1] + at.index(model.bytes.len() - model.buffer_offsets[1]);
        let log = open(model.bytes[..size].to_vec());
        let before = model.calls.iter().filter(|call| model.buffer_offsets[call.buffers.1] + call.buffers.2 <= size);
        prop_assert_eq!(complete(&log), expected(before));
        prop_assert!(!log.sources()[0].is_intact());
    }

    #[test]
    fn a_wrecked_buffer_head_costs_only_the_calls_that_touch_it(model in models(), which: Index) {
        let buffer = 4 + which.index(model.buffer_offsets.len() - 5);
        let (mut bytes, start) = (model.bytes.clone(), model.buffer_offsets[buffer] - 16);
        bytes[start..start + 40].fill(0xfe);
        let log = open(bytes);
        let untouched = model.calls.iter().filter(|call| call.buffers.1 < buffer || call.buffers.0 > buffer);
        prop_assert_eq!(complete(&log), expected(untouched));
        prop_assert_eq!(log.sources()[0].damage[0].bytes.clone(), start..model.buffer_offsets[buffer + 1] - 16);
    }

    #[test]
    fn a_buffer_size_that_is_too_large_swallows_no_call(model in models(), which: Index, reach: Index, slack in 0..2_usize) {
        let buffer = 1 + which.index(model.buffer_offsets.len() - 2);
        let later = &model.buffer_offsets[buffer + 1..];
        let (mut bytes, start) = (model.bytes.clone(), model.buffer_offsets[buffer]);
        let size = (reach.get(later) - 16 - start + slack * 5) as u64;
        bytes[start - 15..start - 7].copy_from_slice(&size.to_le_bytes());
        let found = complete(&open(bytes));
        let untouched = model.calls.iter().filter(|call| call.buffers.1 <= buffer || call.buffers.0 > buffer);
        prop_assert!(found.is_superset(&expected(untouched)) && found.is_subset(&expected(model.calls.iter())));
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn no_change_of_bytes_makes_a_report_fail(
        model in models(),
        format in 0..4,
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..12),
    ) {
        let mut bytes = Vec::new();
        let log = open(model.bytes.clone());
        match format {
            0 => xray_analysis::export::basic(&mut bytes, &log.view(), true)?,
            1 => xray_analysis::export::yaml(&mut bytes, &log.view(), true)?,
            _ => bytes = model.bytes,
        }
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        exercise(&bytes);
    }
}

#[test]
fn reading_resumes_after_garbage_inside_a_buffer_and_says_where_that_was() {
    let mut log = Builder::foreign(&["main", "f"]);
    log.thread(1, "").enter(10, "main").call(20, 25, "f");
    let offset = log.unfinished().len();
    log.buffers[0].extend([0xff; 21]);
    log.call(30, 37, "f").call(40, 49, "f").exit(50, "main");
    let log = open(log.bytes());
    assert_eq!(
        calls(&log.view()),
        ["#2 20..25", "#1 10..25 lost", "#2 30..37", "#2 40..49", "#1 50..50 start"]
    );
    assert_eq!(
        notices(&log),
        [format!("skipped 21 bytes at byte {offset}: a metadata record has the unknown kind 127")]
    );
}

#[test]
fn zeros_and_empty_buffers_between_buffers_are_no_damage() {
    let mut log = Builder::foreign(&["f"]);
    log.thread(1, "").enter(10, "f");
    log.buffers.push(Vec::new());
    let mut bytes = log.buffer(1, 20).exit(20, "f").bytes();
    bytes.extend([0; 100]);
    let log = open(bytes);
    assert_eq!((calls(&log.view()), notices(&log)), (vec!["#1 10..20".to_owned()], vec![]));
}

#[test]
fn damage_to_one_name_leaves_the_others() {
    let mut bytes =
        Builder::ours(&["f", "g"]).thread(1, "").call(10, 20, "f").call(30, 40, "g").bytes();
    let first_name = bytes.windows(10).position(|bytes| bytes == b"function\t1").unwrap();
    bytes[first_name - 16] = 0xff;
    assert_eq!(calls(&open(bytes).view()), ["#1 10..20", "g 30..40"]);
}
