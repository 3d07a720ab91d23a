//! Why a call was slow, in words and as JSON.

use std::cmp::Reverse;

use serde_json::{Value, json};

use crate::log::{FunctionIndex, Log};
use crate::output::table::{Table, count, unless_zero};
use crate::output::text::{Count, Text};
use crate::reports::{Cause, CauseKind, Holdup, SlowCall};
use crate::walk::SystemCall;

const LISTED_CAUSES: usize = 4;
/// A longer chain is told by its first holdups and its last.
const TOLD_HOLDUPS: usize = 3;
/// Page faults are told if they took a tenth of the time at this cost each, about their least.
const PAGE_FAULT_NANOS: u64 = 1000;

/// The largest cause of `call`, in one sentence.
pub(super) fn sentence(log: &Log, call: &SlowCall<'_>) -> Option<String> {
    let cause = call.causes.first().filter(|_| call.has_causes())?;
    let time = log.clock().readable(cause.time);
    let place = place(log, cause.function);
    let mut text = match cause.kind {
        CauseKind::Cpu => format!("on the CPU for {time}{place}"),
        CauseKind::Preempted => format!("preempted for {time}{place}"),
        CauseKind::Blocked => format!("blocked for {time}{place}{}", sleep(cause.system_call)),
        CauseKind::Waiting => format!("waiting for {time}{place}"),
        CauseKind::Ready => format!("ready but not polled for {time}{place}"),
        CauseKind::Unknown => format!("the log does not say what it did for {time}{place}"),
    };
    if cause.page_faults.saturating_mul(10 * PAGE_FAULT_NANOS)
        >= log.clock().nanos(cause.time).max(1)
    {
        text += &format!(", with {}", Count(cause.page_faults, "page fault"));
    }
    text += match (cause.kind, cause.holdups.as_deref()) {
        (CauseKind::Preempted, _) if cause.is_throttled => {
            ", while its cgroup's CPU quota was throttling it"
        }
        (CauseKind::Preempted, _) => ": it could run, but other threads or processes had the CPU",
        (CauseKind::Blocked, Some([])) if cause.system_call.is_some() => {
            "; what held it up is untraced or unknown"
        }
        (CauseKind::Waiting, Some([])) => ", until a timer, I/O or untraced code woke it",
        _ => "",
    };
    let holdups = cause.holdups.as_deref().unwrap_or_default();
    for (index, holdup) in holdups.iter().enumerate() {
        if index + 1 < TOLD_HOLDUPS || index + 1 == holdups.len() {
            text += if index == 0 { ", held up by " } else { ", held up in turn by " };
            text += &holdup_phrase(log, holdup);
        }
    }
    Some(text)
}

pub(super) fn place(log: &Log, function: Option<FunctionIndex>) -> String {
    function.map(|function| format!(" in {}", log.function_label(function))).unwrap_or_default()
}

pub(super) fn sleep(call: Option<SystemCall<'_>>) -> String {
    match call {
        None => String::new(),
        // Locks, condition variables, channels and joins all sleep on a futex.
        Some(SystemCall { name: "futex", .. }) => " on a lock or channel".to_owned(),
        Some(SystemCall { name: "fault", .. }) => " on a page fault".to_owned(),
        Some(SystemCall { name, detail: "" }) => format!(" on {}", Text(name)),
        Some(SystemCall { name, detail }) => format!(" on {} {}", Text(name), Text(detail)),
    }
}

pub(super) fn holdup_phrase(log: &Log, holdup: &Holdup<'_>) -> String {
    let thread = log.thread_label_in_process(holdup.thread);
    let who = match (holdup.task, holdup.function) {
        (_, None) => format!("untraced code on {thread}"),
        (None, function) => thread + &place(log, function),
        (Some(task), function) => {
            format!(
                "task {}{}",
                log.function_label(task),
                place(log, function.filter(|&it| it != task))
            )
        }
    };
    match holdup.kind {
        CauseKind::Cpu => who + ", which was on the CPU",
        CauseKind::Preempted => who + ", which was preempted",
        CauseKind::Blocked => who + ", which was blocked" + &sleep(holdup.system_call),
        CauseKind::Waiting => who + ", which was waiting",
        CauseKind::Ready => who + ", which was ready but not polled",
        CauseKind::Unknown => who,
    }
}

/// The largest causes, unless the sentence has nearly all of the time.
pub(super) fn table(log: &Log, call: &SlowCall<'_>) -> Table {
    let mut table = Table::new("time, cause");
    let large = call.causes.iter().take_while(|cause| cause.time >= call.duration() / 20);
    let (listed, rest) = call.causes.split_at(large.take(LISTED_CAUSES).count());
    if listed.len() < 2 || !call.has_causes() {
        return table;
    }
    for cause in listed {
        let by =
            cause.by().map(|by| format!(", by {}", log.function_label(by))).unwrap_or_default();
        let faults =
            unless_zero(cause.page_faults, |faults| format!(", {}", Count(faults, "page fault")));
        let text = format!(
            "{}{}{}{by}{faults}",
            cause.kind.name(),
            place(log, cause.function),
            sleep(cause.system_call)
        );
        table.row([log.clock().readable(cause.time), text]);
    }
    if !rest.is_empty() {
        let time = log.clock().readable(rest.iter().map(|cause| cause.time).sum());
        table.row([time, format!("({} more)", count(rest.len() as u64))]);
    }
    table
}

/// The causes of `call`, rounded so that they add up to its duration in nanoseconds too.
pub(super) fn in_nanos<'a, 'log>(
    log: &Log,
    call: &'a SlowCall<'log>,
) -> Vec<(u64, &'a Cause<'log>)> {
    let mut rounded = Vec::from_iter(call.causes.iter().scan(0, |sum, cause| {
        let before = log.clock().nanos(*sum);
        *sum += cause.time;
        Some((log.clock().nanos(*sum) - before, cause))
    }));
    rounded.sort_by_key(|&(nanos, _)| Reverse(nanos));
    rounded
}

pub(super) fn json(log: &Log, call: &SlowCall<'_>) -> Value {
    let name = |function: Option<FunctionIndex>| function.map(|it| &log.function(it).name);
    let object = |(nanos, cause): (u64, &Cause<'_>)| {
        json!({
            "kind": cause.kind.name(),
            "ns": nanos,
            "function": name(cause.function),
            "by": name(cause.by()),
            "page_faults": cause.page_faults,
        })
    };
    in_nanos(log, call).into_iter().map(object).collect()
}
