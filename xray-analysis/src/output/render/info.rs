//! What a log covers and what it lost, as text or as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::log::{Log, Source};
use crate::output::json;
use crate::output::labels::{cut_label, wall_clock_label};
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::output::text::{Count, Text};
use crate::reports::{Coverage, ThreadCoverage};

fn format(source: &Source) -> String {
    if source.yaml.is_some() { "YAML trace".to_owned() } else { source.format.to_string() }
}

/// The time for which the log has all threads, and where that lies if it is not the whole recording.
fn covered(log: &Log) -> String {
    let clock = log.clock();
    let length = clock.readable(clock.covered());
    if clock.covered_from <= clock.start {
        return length;
    }
    let recorded = clock.readable(clock.since_start(clock.end));
    let from = log.wall_clock_label(clock.covered_from).unwrap_or_default();
    let mut text = format!("the last {length} of the {recorded} recorded, from {from}");
    let earliest = log.threads().iter().map(|thread| thread.covered_from).min();
    if let Some(earliest) = earliest.filter(|&earliest| earliest < clock.covered_from) {
        text += &format!(
            "; some threads go back up to {}",
            clock.readable(clock.end.saturating_sub(earliest))
        );
    }
    text
}

/// Writes the facts of each file, the sums over all, and a table of the threads.
pub fn text(
    out: &mut dyn Write,
    log: &Log,
    coverage: &Coverage,
    palette: &Palette,
) -> io::Result<()> {
    let (clock, heading) = (log.clock(), palette.heading);
    let mut fact =
        |name: &str, value: String| writeln!(out, "{heading}{name:<10}{heading:#} {value}");
    for source in log.sources() {
        fact("log", format!("{}, {}", Text(source.name()), format(source)))?;
        if let Some(recording) = &source.recording {
            fact("program", format!("{} on {}", Text(&recording.program), Text(&recording.host)))?;
            recording.run.iter().try_for_each(|run| fact("run", Text(run).to_string()))?;
            fact("began", wall_clock_label(recording.start.unix_nanos).unwrap_or_default())?;
        }
        fact("clock", format!("{} a second", Count(source.header.frequency, "tick")))?;
        source.notices().iter().try_for_each(|notice| fact("note", notice.to_string()))?;
    }
    log.view().budget_notice().into_iter().try_for_each(|notice| fact("note", notice))?;
    let total = coverage.total();
    fact("covers", covered(log))?;
    let called = count(log.called_functions() as u64);
    fact("functions", format!("{called} called, of {}", count(log.functions().len() as u64)))?;
    fact("calls", format!("{} complete, {} deep", count(total.calls), count(total.depth as u64)))?;
    for (&cause, &calls) in &total.cut {
        fact("cut", format!("{}: {}", Count(calls, "call"), cut_label(cause)))?;
    }
    if total.unknown_time > 0 {
        fact(
            "unknown",
            format!("{} inside calls has no records", clock.readable(total.unknown_time)),
        )?;
    }
    let truncated =
        unless_zero(total.truncated_events, |events| format!(", {} truncated", count(events)));
    fact("events", count(total.events) + &truncated)?;
    fact("threads", count(coverage.threads.len() as u64))?;

    let mut table = Table::new("pid, from, to, calls, cut, events, unknown, thread");
    for (&index, counts) in &coverage.threads {
        let thread = log.thread(index);
        table.row([
            unless_zero(thread.pid.into(), |pid| pid.to_string()),
            log.time_label(thread.covered_from),
            log.time_label(thread.end),
            count(counts.calls),
            unless_zero(counts.cut.values().sum(), count),
            unless_zero(counts.events, count),
            unless_zero(counts.unknown_time, |ticks| clock.readable(ticks)),
            log.thread_label(index),
        ]);
    }
    writeln!(out)?;
    table.write(out, 0, palette)?;
    drops(out, log, palette)
}

fn drops(out: &mut dyn Write, log: &Log, palette: &Palette) -> io::Result<()> {
    let mut drops = Vec::from_iter(log.budget_drops());
    drops.sort_by_key(|drop| (drop.source, drop.from));
    let mut table = Table::new("from, to, dropped by the budget");
    for drop in drops {
        let mut name = log.function_label(drop.function);
        if log.sources().len() > 1 {
            name += &format!(" in {}", Text(log.sources()[drop.source].name()));
        }
        table.row(log.drop_labels(drop.from, drop.until).into_iter().chain([name]));
    }
    if !table.is_empty() {
        writeln!(out)?;
    }
    table.write(out, 0, palette)
}

/// Writes one line of JSON.
pub fn json(out: &mut dyn Write, log: &Log, coverage: &Coverage) -> io::Result<()> {
    let clock = log.clock();
    let counts = |counts: &ThreadCoverage| {
        json!({
            "calls": counts.calls,
            "cut": counts.cut.iter().map(|(cause, &calls)| (cause.to_string(), calls)).collect::<Value>(),
            "events": counts.events,
            "truncated_events": counts.truncated_events,
            "unknown_ns": clock.nanos(counts.unknown_time),
            "depth": counts.depth,
        })
    };
    let threads = coverage.threads.iter().map(|(&index, coverage)| {
        let mut object = json::thread(log, index);
        object["from_ns"] = json::time(log, log.thread(index).covered_from).into();
        object["to_ns"] = json::time(log, log.thread(index).end).into();
        object["counts"] = counts(coverage);
        object
    });
    let info = json!({
        "logs": log.sources().iter().map(|it| source(log, it)).collect::<Value>(),
        "duration_ns": clock.nanos(clock.covered()),
        "from_ns": json::time(log, clock.covered_from),
        "to_ns": json::time(log, clock.end),
        "functions": log.functions().len(),
        "called_functions": log.called_functions(),
        "counts": counts(&coverage.total()),
        "threads": threads.collect::<Value>(),
    });
    json::write_line(out, &info)
}

fn source(log: &Log, source: &Source) -> Value {
    let recording = source.recording.as_ref();
    let losses = recording.into_iter().flat_map(|recording| &recording.losses);
    let damage = source.damage.iter().map(|damage| {
        json!({ "offset": damage.bytes.start, "bytes": damage.bytes.len(), "fault": damage.fault.to_string() })
    });
    let clock_steps = source.clock_steps.iter().map(
        |step| json!({ "ns": step.nanos, "before": step.unix_nanos.and_then(wall_clock_label) }),
    );
    let drops = source.drops.iter().map(|drop| {
        json!({
            "function": log.function(drop.function).name,
            "from_ns": json::time(log, drop.from),
            "to_ns": drop.until.map(|until| json::time(log, until)),
        })
    });
    json!({
        "file": source.name(),
        "format": format(source),
        "frequency": source.header.frequency,
        "program": recording.map(|recording| &recording.program),
        "host": recording.map(|recording| &recording.host),
        "run": recording.and_then(|recording| recording.run.as_ref()),
        "clock_steps": clock_steps.collect::<Value>(),
        "began": recording.and_then(|recording| wall_clock_label(recording.start.unix_nanos)),
        "losses": losses.map(|(cause, &records)| (cause.to_string(), records)).collect::<Value>(),
        "dropped": drops.collect::<Value>(),
        "damage": damage.collect::<Value>(),
        "notes": source.notices().iter().map(ToString::to_string).collect::<Value>(),
    })
}
