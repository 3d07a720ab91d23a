//! An [`Account`] as a table, as CSV or as JSON. Rows are written in the order that they have.

use std::io::{self, Write};

use serde::Serialize;

use crate::log::{Log, ThreadIndex};
use crate::output::json;
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::output::text::{cell, scientific};
use crate::reports::{Account, AsyncAccount, Statistics};
use crate::walk::Times;

/// The first line of [`csv()`].
pub const CSV_HEADING: &str = "funcid,count,min,median,90%ile,99%ile,max,sum,debug,function";

/// Writes a table with readable units, and below it one of whole async calls if there are any.
pub fn table(
    out: &mut dyn Write,
    log: &Log,
    (account, asyncs): (&Account, &AsyncAccount),
    palette: &Palette,
) -> io::Result<()> {
    let time = |ticks| log.clock().readable(ticks);
    let spread = |Statistics { count, min, median, p90, p99, max, .. }| {
        [min, median, p90, p99, max].map(|ticks| unless_zero(count, |_| time(ticks)))
    };
    let mut table =
        Table::new("total, self, unknown, calls, cut, min, median, p90, p99, max, function");
    for row in &account.rows {
        let sums = [
            time(row.times.total),
            time(row.times.own),
            unless_zero(row.times.unknown, time),
            count(row.complete.count),
            unless_zero(row.cut, count),
        ];
        let polls = if log.function(row.function).is_async { " (polls)" } else { "" };
        let name = log.function_label(row.function) + polls;
        table.row(sums.into_iter().chain(spread(row.complete)).chain([name]));
    }
    table.write(out, 0, palette)?;
    if asyncs.rows.is_empty() {
        return Ok(());
    }

    writeln!(out, "\nWhole async calls, from the first poll to the result:")?;
    let mut table = Table::new(
        "elapsed, busy, polls, calls, cancelled, cut, min, median, p90, p99, max, function",
    );
    for row in &asyncs.rows {
        let at_least = if row.lacking_polls > 0 { "≥ " } else { "" };
        let sums = [
            time(row.elapsed.sum),
            format!("{at_least}{}", time(row.busy.sum)),
            format!("{at_least}{}", count(row.polls)),
            count(row.elapsed.count),
            unless_zero(row.cancelled, count),
            unless_zero(row.cut, count),
        ];
        table.row(
            sums.into_iter().chain(spread(row.elapsed)).chain([log.function_label(row.function)]),
        );
    }
    table.write(out, 0, palette)
}

/// Writes the complete calls as the rows of `llvm-xray account --format csv`, in seconds. With a
/// `thread`, its id is a last column.
pub fn csv(
    out: &mut dyn Write,
    log: &Log,
    account: &Account,
    thread: Option<ThreadIndex>,
) -> io::Result<()> {
    let mut csv =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for row in account.rows.iter().filter(|row| row.complete.count > 0) {
        let function = log.function(row.function);
        let Statistics { count, min, median, p90, p99, max, sum } = row.complete;
        let times =
            [min, median, p90, p99, max, sum].map(|ticks| scientific(log.clock().seconds(ticks)));
        let place = match function.file.rsplit('/').next() {
            None | Some("") => "(unknown)".to_owned(),
            Some(file) => format!("{file}:{}:{}", function.line, function.column),
        };
        let fields = [function.id.to_string(), count.to_string()].into_iter().chain(times);
        let thread = thread.map(|thread| log.thread(thread).id.to_string());
        csv.write_record(fields.chain([cell(&place), cell(&function.name)]).chain(thread))?;
    }
    csv.flush()?;
    out.write_all(csv.get_ref())
}

#[derive(Serialize)]
pub(crate) struct JsonRow<'a> {
    id: u32,
    name: &'a str,
    file: &'a str,
    line: u32,
    #[serde(flatten)]
    times: Times,
    cut: u64,
    complete_ns: Statistics,
    #[serde(rename = "async", skip_serializing_if = "Option::is_none")]
    whole_calls: Option<JsonAsyncRow>,
}

#[derive(Serialize)]
struct JsonAsyncRow {
    elapsed_ns: Statistics,
    busy_ns: Statistics,
    polls: u64,
    lacking_polls: u64,
    cancelled: u64,
    cut: u64,
}

pub(crate) fn json_rows<'a>(
    log: &'a Log,
    (account, asyncs): (&Account, &AsyncAccount),
) -> Vec<JsonRow<'a>> {
    let clock = log.clock();
    let asyncs: foldhash::HashMap<_, _> =
        asyncs.rows.iter().map(|row| (row.function, row)).collect();
    let rows = account.rows.iter().map(|row| {
        let function = log.function(row.function);
        JsonRow {
            id: function.id.get(),
            name: &function.name,
            file: &function.file,
            line: function.line,
            times: row.times.in_nanos(clock),
            cut: row.cut,
            complete_ns: row.complete.in_nanos(clock),
            whole_calls: asyncs.get(&row.function).map(|row| JsonAsyncRow {
                elapsed_ns: row.elapsed.in_nanos(clock),
                busy_ns: row.busy.in_nanos(clock),
                polls: row.polls,
                lacking_polls: row.lacking_polls,
                cancelled: row.cancelled,
                cut: row.cut,
            }),
        }
    });
    rows.collect()
}

/// Writes one line of JSON: an object with the `functions`, and the `thread` if there is one.
pub fn json(
    out: &mut dyn Write,
    log: &Log,
    accounts: (&Account, &AsyncAccount),
    thread: Option<ThreadIndex>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Object<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        thread: Option<serde_json::Value>,
        functions: Vec<JsonRow<'a>>,
    }
    let thread = thread.map(|thread| json::thread(log, thread));
    json::write_line(out, &Object { thread, functions: json_rows(log, accounts) })
}
