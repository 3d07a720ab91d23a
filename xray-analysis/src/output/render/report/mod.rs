//! One page of HTML that works offline: functions, a flame graph and the slowest calls.
//!
//! The page has its data as JSON, and its script puts that in text nodes only. Every list and
//! every text has a limit, so the page does not grow with the log.

use std::cmp::Reverse;
use std::io::Write;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::{cause, slowest};
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::output::json;
use crate::output::table::Table;
use crate::output::text::{Count, Text, clip};
use crate::reports::{
    Account, AccountRow, Baselines, CallSite, Histogram, Rank, SlowCall, StackTree, Statistic,
};
use crate::walk::View;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

const MOST_FUNCTIONS: usize = 4000;
const MOST_FLAMES: usize = 6000;
const SLOW_CALLS: usize = 20;
const MOST_INNER_CALLS: usize = 300;
const MOST_OTHER_THREADS: usize = 3;
const MOST_NOTES: usize = 50;
/// A longer name or event loses its middle.
const LONGEST_NAME: usize = 120;
const LONGEST_TEXT: usize = 400;

/// Writes the report of `view`.
pub fn html(out: &mut dyn Write, view: &View<'_>) -> Result<(), Error> {
    let log = view.log();
    let mut account = Account::with_histograms(view)?;
    let baselines = match view.is_filtered() {
        true => Baselines::of(view, Rank::Excess)?,
        false => Baselines::medians(log, &account),
    };
    let slowest = view.slowest_beyond(&baselines, SLOW_CALLS, Rank::Excess)?;
    let flames = StackTree::of(view)?.flames(log, MOST_FLAMES);

    let mut notes = notes(view)?;
    let calls: u64 = account.rows.iter().map(|row| row.complete.count).sum();
    let facts = facts(view, calls, account.rows.len());
    if account.rows.len() > MOST_FUNCTIONS {
        notes.push(format!(
            "The table has only the {} costliest functions. `xray account` lists all.",
            Count(MOST_FUNCTIONS as u64, "")
        ));
    }
    account.rows.sort_by_key(|row| Reverse(row.times.total));
    account.rows.truncate(MOST_FUNCTIONS);

    let mut names = Names {
        log,
        counts_polls: view.counts_polls(),
        places: HashMap::default(),
        names: Vec::new(),
    };
    let functions = Value::from_iter(account.rows.iter().map(|row| function_row(&mut names, row)));
    let flames = flames.iter().map(|flame| {
        let name = flame.function.map(|function| names.place(function));
        json!([flame.depth, name, log.clock().nanos(flame.width), flame.calls])
    });
    let flames: Value = flames.collect();
    let data = json!({
        "title": clip(title(log), LONGEST_NAME),
        "frequency": log.clock().frequency,
        "facts": facts,
        "notes": notes,
        "functions": functions,
        "flames": flames,
        "slowest": slowest.iter().map(|call| slow_call(log, call)).collect::<Value>(),
        "names": names.names,
    });

    let page = PAGE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", SCRIPT);
    let (before, after) = page.split_once("/*DATA*/").expect("the page has a place for its data");
    out.write_all(before.as_bytes())?;
    json::write(out, &data)?;
    Ok(out.write_all(after.as_bytes())?)
}

/// The program's name, or else the file's.
pub fn title(log: &Log) -> String {
    let Some(source) = log.sources().first() else { return String::new() };
    let path = source.recording.as_ref().map_or(source.name(), |recording| &recording.program);
    Text(path.rsplit('/').next().unwrap_or(path)).to_string()
}

fn facts(view: &View<'_>, calls: u64, functions: usize) -> Vec<String> {
    let (log, clock) = (view.log(), view.log().clock());
    let mut facts = match log.sources() {
        [source] => Vec::from_iter(
            source.recording.as_ref().map(|recording| Text(&recording.host).to_string()),
        ),
        several => vec![Count(several.len() as u64, "log").to_string()],
    };
    facts.extend(log.wall_clock_label(clock.covered_from));
    facts.push(clock.readable(clock.covered()));
    let counts =
        [(calls, "call"), (functions as u64, "function"), (view.threads().len() as u64, "thread")];
    facts.extend(counts.map(|(count, noun)| Count(count, noun).to_string()));
    facts
}

fn notes(view: &View<'_>) -> Result<Vec<String>, Error> {
    let notices = view.notices(false).into_iter();
    let mut notes: Vec<_> =
        notices.take(MOST_NOTES).map(|notice| clip(notice, LONGEST_TEXT)).collect();
    notes.extend(
        view.is_filtered().then(|| "Filters limit this report to a part of the log.".to_owned()),
    );
    notes.extend(view.why_no_calls()?.map(str::to_owned));
    Ok(notes)
}

/// The names that the page uses, each stored once.
struct Names<'a> {
    log: &'a Log,
    counts_polls: bool,
    places: HashMap<FunctionIndex, usize>,
    names: Vec<String>,
}

impl Names<'_> {
    fn place(&mut self, function: FunctionIndex) -> usize {
        *self.places.entry(function).or_insert_with(|| {
            self.names.push(clip(self.log.row_label(function, self.counts_polls), LONGEST_NAME));
            self.names.len() - 1
        })
    }
}

fn function_row(names: &mut Names<'_>, row: &AccountRow) -> Value {
    let (log, clock) = (names.log, names.log.clock());
    let kind = if row.polling.is_some() { "async" } else { "" };
    let source = log.source_label(row.function).map(|source| clip(source, LONGEST_NAME / 2));
    let [total, own] = [row.times.total, row.times.own].map(|it| row.sum(it).in_nanos(clock));
    let complete = row.complete.in_nanos(clock);
    let [calls, median, p90, p99, max] =
        [Statistic::Count, Statistic::Median, Statistic::P90, Statistic::P99, Statistic::Max]
            .map(|statistic| complete.figure(statistic));
    // A bar is its step from the bar before, in quarters of a power of two, and its count.
    let mut before = 0;
    let bars = row.histogram.bars().flat_map(|(ticks, count)| {
        let bucket = Histogram::bucket(*ticks.start());
        [(bucket - std::mem::replace(&mut before, bucket)) as u64, count]
    });
    let figures = json!([calls, row.cancelled(), row.cut, total, own, median, p90, p99, max]);
    json!([names.place(row.function), kind, source, figures, bars.collect::<Value>()])
}

fn slow_call(log: &Log, call: &SlowCall<'_>) -> Value {
    let nanos = |ticks| log.clock().nanos(ticks);
    let offset = |time: u64| nanos(time.saturating_sub(call.start));
    let label =
        |site: &CallSite| clip(log.call_label(site.function, &site.arguments), LONGEST_NAME);
    let table = |table: Table| -> Value {
        let cells = |row: Vec<String>| {
            row.into_iter().map(|cell| clip(cell, LONGEST_TEXT)).collect::<Value>()
        };
        table.into_rows().into_iter().map(cells).collect()
    };
    let mut inner_calls: Vec<_> = call.inner_calls.iter().collect();
    inner_calls.sort_by_key(|inner| (Reverse(inner.end - inner.start), inner.depth));
    let inner_calls = inner_calls.into_iter().take(MOST_INNER_CALLS);
    let events = call.events.iter().map(|event| {
        let text = log.event_label(event.thread, event.event_type, event.payload, event.size);
        json!([offset(event.time), clip(text, LONGEST_NAME)])
    });
    let others = slowest::other_threads(call).iter().filter_map(|other| {
        let long = other.long_call.as_ref()?;
        let text = format!("{} on {}", label(long.stack.last()?), log.thread_label(other.thread));
        Some(json!([offset(long.start), nanos(long.overlap), clip(text, LONGEST_TEXT)]))
    });
    json!({
        "others": others.take(MOST_OTHER_THREADS).collect::<Value>(),
        "label": clip(slowest::title(log, call), LONGEST_NAME),
        "duration": nanos(call.end - call.start),
        "isAsync": call.busy_and_polls.is_some(),
        "verdict": slowest::verdict(log, call),
        "cause": cause::sentence(log, call).map(|cause| clip(cause, LONGEST_TEXT)),
        "where": clip(slowest::whereabouts(log, call), LONGEST_TEXT),
        "callers": slowest::callers(log, call).map(|callers| clip(callers, LONGEST_TEXT)),
        "calls": inner_calls.map(|inner| json!([inner.depth, offset(inner.start), nanos(inner.end - inner.start), label(&inner.site)])).collect::<Value>(),
        "events": events.collect::<Value>(),
        "tables": [
            ["Its causes", table(cause::table(log, call))],
            ["Where its time went", table(slowest::places(log, call))],
            ["Events", table(slowest::events(log, call))],
            [slowest::MEANWHILE, table(slowest::meanwhile(log, call))],
        ],
    })
}
