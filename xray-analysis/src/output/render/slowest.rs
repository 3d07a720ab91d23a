//! The slowest calls, as text or as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::cause;
use crate::log::Log;
use crate::output::json::{self, JsonEvent};
use crate::output::labels::{cut_label, partial_mark};
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::output::text::{Count, Text};
use crate::reports::{Bound, CallSite, Concurrent, Ending, Figure, Place, Share, SlowCall};
use crate::walk::Event;

/// The most rows in each part of a call's text. The JSON has all.
const LISTED_PLACES: usize = 6;
const LISTED_INNER_CALLS: usize = 8;
const LISTED_EVENTS: usize = 10;
const LISTED_THREADS: usize = 5;
const LISTED_CALLERS: usize = 8;
const INDENT: usize = 5;
/// Callers that would make a longer line get one each.
const LONGEST_CALLERS: usize = 160;
const CALLER_ON_NEW_LINE: &str = "\n             > ";

const MEANWHILE: &str = "Meanwhile, which may be coincidence";

/// Writes each call with what explains it.
pub fn text(
    out: &mut dyn Write,
    log: &Log,
    calls: &[SlowCall<'_>],
    palette: &Palette,
) -> io::Result<()> {
    for (rank, call) in (1..).zip(calls) {
        let Palette { heading, name, .. } = palette;
        let gap = if rank > 1 { "\n" } else { "" };
        let (site, verdict) = (title(log, call), verdict(log, call));
        write!(out, "{gap}{heading}{rank}.{heading:#} {name}{site}{name:#}  ")?;
        writeln!(out, "{heading}{verdict}{heading:#}")?;
        if let Some(sentence) = cause::sentence(log, call) {
            writeln!(out, "   {heading}{sentence}{heading:#}")?;
        }
        writeln!(out, "   {}", whereabouts(log, call))?;
        let callers = caller_labels(log, call);
        if !callers.is_empty() {
            let is_long = callers.join(" > ").len() > LONGEST_CALLERS;
            let separator = if is_long { CALLER_ON_NEW_LINE } else { " > " };
            writeln!(out, "   called from {}", callers.join(separator))?;
        }
        let tables = [
            ("Its causes", cause::table(log, call)),
            ("Where its time went", places(log, call)),
            ("Its longest calls", inner_calls(log, call)),
            ("Its events", events(log, call)),
            (MEANWHILE, meanwhile(log, call)),
        ];
        for (title, table) in tables.into_iter().filter(|(_, table)| !table.is_empty()) {
            writeln!(out, "   {title}:")?;
            table.write(out, INDENT, palette)?;
        }
    }
    Ok(())
}

fn site(log: &Log, site: &CallSite) -> String {
    log.call_label(site.function, &site.arguments)
}

/// The call with its arguments and its result. Only a whole async call goes under the bare name.
fn title(log: &Log, call: &SlowCall<'_>) -> String {
    let result = call.result.as_ref().map(|it| format!(" [{}]", Text(&it.to_string())));
    site(log, &call.site) + poll_mark(is_poll(log, call)) + &result.unwrap_or_default()
}

fn poll_mark(is_poll: bool) -> &'static str {
    if is_poll { " (one poll)" } else { "" }
}

fn is_poll(log: &Log, call: &SlowCall<'_>) -> bool {
    log.function(call.site.function).is_async && call.busy_and_polls.is_none()
}

fn stack(log: &Log, sites: &[CallSite]) -> String {
    sites.iter().map(|each| site(log, each)).collect::<Vec<_>>().join(" > ")
}

/// How long the call took, and how that compares.
pub(crate) fn verdict(log: &Log, call: &SlowCall<'_>) -> String {
    let duration = log.clock().readable(call.duration());
    let length = match call.ending {
        Ending::Complete => duration,
        Ending::Cut(cut) => format!("at least {duration} (cut: {})", cut_label(cut)),
        Ending::Cancelled => format!("cancelled after {duration}"),
    };
    let Some(typical) = call.typical else { return length + ", with no other call to compare" };
    let ratio = call.duration() as f64 / typical.duration.value.max(1) as f64;
    let ratio = if ratio < 9.95 { format!("{ratio:.1}") } else { count(ratio.round() as u64) };
    let usual = typical.duration.text(|ticks| log.clock().readable(ticks));
    let over = if typical.duration.bound == Bound::Exact { "" } else { "over " };
    let is_partial = log.was_dropped(call.site.function, 0..=u64::MAX);
    let calls = Count(typical.calls, if is_partial { "recorded call" } else { "call" });
    format!("{length}, {over}{ratio}× the typical {usual} of {calls}")
}

pub(crate) fn whereabouts(log: &Log, call: &SlowCall<'_>) -> String {
    let wall_clock =
        log.wall_clock_label(call.start).map(|time| format!(" ({time})")).unwrap_or_default();
    let thread = call.thread.map(|thread| format!(" on {}", log.thread_label(thread)));
    let mut parts = vec![format!(
        "at {}{wall_clock}{}",
        log.time_label(call.start),
        thread.unwrap_or_default()
    )];
    parts.extend(call.busy_and_polls.map(|(busy, polls)| {
        let calls = Figure { value: polls, ..busy }.text(|polls| Count(polls, "poll").to_string());
        match polls {
            0 => "its polls are not in the log".to_owned(),
            _ => format!("{} inside {calls}", busy.text(|ticks| log.clock().readable(ticks))),
        }
    }));
    parts.extend(log.source_label(call.site.function));
    parts.join(", ")
}

fn caller_labels(log: &Log, call: &SlowCall<'_>) -> Vec<String> {
    let listed = &call.callers[call.callers.len().saturating_sub(LISTED_CALLERS)..];
    let more = (call.depth - listed.len()) as u64;
    let more = (more > 0).then(|| format!("({} more)", count(more)));
    more.into_iter().chain(listed.iter().map(|caller| site(log, caller))).collect()
}

/// The log has nothing of a typical call if a threshold dropped it, or if it is a kept log.
pub(crate) fn has_typical_places(call: &SlowCall<'_>) -> bool {
    call.typical.is_some_and(|typical| typical.duration.bound != Bound::Below)
        && call.shares.iter().any(|share| share.typical_time > 0 || share.typical_calls > 0.0)
}

fn places(log: &Log, call: &SlowCall<'_>) -> Table {
    let time = |ticks| log.clock().readable(ticks);
    let if_typical = |text: String| if has_typical_places(call) { text } else { String::new() };
    let name = |function| {
        log.function_label(function)
            + partial_mark(log.was_dropped(function, call.start..=call.end))
    };
    let mut table = Table::new("time, typical, calls, typical, spent in");
    let (listed, rest) = call.shares.split_at(call.shares.len().min(LISTED_PLACES));
    for share in listed {
        let typical_calls = format!("{:.1}", share.typical_calls).trim_end_matches(".0").to_owned();
        table.row([
            time(share.time),
            if_typical(time(share.typical_time)),
            unless_zero(share.calls, count),
            if_typical(unless_zero(share.calls, |_| typical_calls)),
            match share.place {
                Place::Running(function) if log.function(function).is_async => {
                    name(function) + " (in polls)"
                }
                Place::Running(function) => name(function),
                Place::Waiting(function) => name(function) + " (waiting)",
                Place::Unknown => "(unknown: no records)".to_owned(),
            },
        ]);
    }
    if !rest.is_empty() {
        let sum = |of: fn(&Share) -> u64| time(rest.iter().map(of).fold(0, u64::saturating_add));
        let (own, typical) = (sum(|share| share.time), if_typical(sum(|share| share.typical_time)));
        table.row([own, typical, String::new(), String::new(), format!("({} more)", rest.len())]);
    }
    table
}

fn offset(log: &Log, call: &SlowCall<'_>, time: u64) -> String {
    let sign = if time < call.start { '-' } else { '+' };
    format!("{sign}{}", log.clock().readable(time.abs_diff(call.start)))
}

fn inner_calls(log: &Log, call: &SlowCall<'_>) -> Table {
    let mut longest = Vec::from_iter(&call.inner_calls);
    longest.retain(|inner| inner.duration >= call.duration() / 20);
    longest.sort_by_key(|inner| (std::cmp::Reverse(inner.duration), inner.depth));
    longest.truncate(LISTED_INNER_CALLS);
    longest.sort_by_key(|inner| (inner.start, inner.depth));
    let outermost = longest.iter().map(|inner| inner.depth).min().unwrap_or(0);
    let mut table = Table::new("at, took, call");
    for inner in longest {
        let name = "  ".repeat(inner.depth - outermost)
            + &site(log, &inner.site)
            + poll_mark(log.function(inner.site.function).is_async);
        let took = log.clock().readable(inner.duration);
        table.row([offset(log, call, inner.start), took, name]);
    }
    table
}

fn events(log: &Log, call: &SlowCall<'_>) -> Table {
    let row = |&Event { thread, time, event_type, payload, size }: &Event<'_>| {
        [offset(log, call, time), log.event_label(thread, event_type, payload, size)]
    };
    let (first, rest) = call.events.split_at(call.events.len().min(LISTED_EVENTS / 2));
    let last = &rest[rest.len().saturating_sub(LISTED_EVENTS / 2)..];
    let skipped = call.event_count - (first.len() + last.len()) as u64;
    let gap = (skipped > 0).then(|| [String::new(), format!("({} more)", count(skipped))]);
    let mut table = Table::new("at, event");
    first.iter().map(row).chain(gap).chain(last.iter().map(row)).for_each(|row| table.row(row));
    table
}

fn percentage(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Threads that were in the same functions share a row, since a pool's idle workers are many.
pub(crate) fn meanwhile(log: &Log, call: &SlowCall<'_>) -> Table {
    let function = |other: &Concurrent| {
        let long_call = other.long_call.as_ref().and_then(|call| call.stack.last());
        (long_call.map(|site| site.function), other.functions.first().map(|first| first.0))
    };
    let mut groups = Vec::<(&Concurrent, u64)>::new();
    let mut unlisted = call.unlisted_threads;
    for other in call.bystanders() {
        match groups.iter().position(|(first, _)| function(first) == function(other)) {
            Some(place) => groups[place].1 += 1,
            None if groups.len() < LISTED_THREADS => groups.push((other, 0)),
            None => unlisted += 1,
        }
    }
    let mut table = Table::new("at, took, overlap, call");
    for (other, alike) in groups {
        let alike = unless_zero(alike, |alike| format!(" and {} more", count(alike)));
        let figures = other.long_call.as_ref().map(|long| {
            let overlap = percentage(long.overlap as f64 / (call.end - call.start) as f64);
            [offset(log, call, long.start), log.clock().readable(long.duration), overlap]
        });
        let mut parts =
            Vec::from_iter(other.long_call.as_ref().map(|long| stack(log, &long.stack)));
        let (long_function, commonest) = function(other);
        if long_function != commonest {
            let share = |&(function, share)| {
                format!("{} in {}", percentage(share), log.function_label(function))
            };
            parts.extend(other.functions.iter().take(2).map(share));
        }
        let text = format!("{}{alike}: {}", log.thread_label(other.thread), parts.join(", "));
        table.row(figures.unwrap_or_default().into_iter().chain([text]));
    }
    if unlisted > 0 && !table.is_empty() {
        table.remark(format!("({})", Count(unlisted, "more thread")));
    }
    table
}

/// Writes one line of JSON: an object with the `calls`.
pub fn json(out: &mut dyn Write, log: &Log, calls: &[SlowCall<'_>]) -> io::Result<()> {
    // One call at a time, since a thousand of them as values would take far more memory than as text.
    out.write_all(br#"{"calls":["#)?;
    for (index, call) in calls.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        json::write(out, &call_json(log, call))?;
    }
    writeln!(out, "]}}")
}

fn call_json(log: &Log, call: &SlowCall<'_>) -> Value {
    let nanos = |ticks| log.clock().nanos(ticks);
    let name = |function| &log.function(function).name;
    let site = |site: &CallSite| json!({ "function": name(site.function), "arguments": json::arguments(log, site.function, &site.arguments) });
    let span = |mut object: Value, start, duration| {
        object["start_ns"] = json::time(log, start).into();
        object["duration_ns"] = nanos(duration).into();
        object
    };
    let shares = call.shares.iter().map(|share| {
        let (kind, function) = match share.place {
            Place::Running(function) => ("running", Some(function)),
            Place::Waiting(function) => ("waiting", Some(function)),
            Place::Unknown => ("unknown", None),
        };
        let is_partial = function.is_some_and(|it| log.was_dropped(it, call.start..=call.end));
        let sum = |value| Figure::at_least_if(is_partial, value);
        json!({
            "kind": kind,
            "function": function.map(name),
            "time_ns": sum(nanos(share.time)),
            "calls": sum(share.calls),
            "typical_ns": has_typical_places(call).then(|| nanos(share.typical_time)),
            "typical_calls": has_typical_places(call).then_some(share.typical_calls),
        })
    });
    let inner_calls = call.inner_calls.iter().map(|inner| {
        span(
            json!({ "call": site(&inner.site), "depth": inner.depth }),
            inner.start,
            inner.duration,
        )
    });
    let meanwhile = call.meanwhile.iter().map(|other| {
        let long_call = other.long_call.as_ref().map(|long| {
            let stack: Value = long.stack.iter().map(site).collect();
            span(json!({ "stack": stack, "overlap_ns": nanos(long.overlap) }), long.start, long.duration)
        });
        let share = |&(function, share)| json!({ "function": name(function), "share": share });
        let functions: Value = other.functions.iter().map(share).collect();
        json!({ "thread": json::thread(log, other.thread), "long_call": long_call, "functions": functions })
    });
    let object = json!({
        "call": site(&call.site),
        "thread": call.thread.map(|thread| json::thread(log, thread)),
        "wall_clock": log.wall_clock_label(call.start),
        "cut": if let Ending::Cut(cut) = call.ending { Some(cut.to_string()) } else { None },
        "result": call.result,
        "cancelled": call.ending == Ending::Cancelled,
        "busy_ns": call.busy_and_polls.map(|(busy, _)| busy.in_nanos(log.clock())),
        "polls": call.busy_and_polls.map(|(busy, polls)| Figure { value: polls, ..busy }),
        "typical_ns": call.typical.map(|typical| typical.duration.in_nanos(log.clock())),
        "is_poll": is_poll(log, call),
        "stalled_ns": nanos(call.stalled),
        "depth": call.depth,
        "callers": call.callers.iter().map(site).collect::<Value>(),
        "cause": cause::sentence(log, call),
        "causes": cause::json(log, call),
        "places": shares.collect::<Value>(),
        "inner_calls": inner_calls.collect::<Value>(),
        "event_count": call.event_count,
        "events": call.events.iter().map(|event| JsonEvent::new(log, event, None)).collect::<Vec<_>>(),
        "meanwhile": meanwhile.collect::<Value>(),
        "unlisted_threads": call.unlisted_threads,
    });
    span(object, call.start, call.duration())
}
