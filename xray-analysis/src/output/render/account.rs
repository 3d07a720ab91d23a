//! An [`Account`] as a table, as CSV or as JSON. Rows are written in the order that they have.

use std::io::{self, Write};

use serde::Serialize;

use crate::log::{Log, ThreadIndex};
use crate::output::json;
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::output::text::{cell, scientific};
use crate::reports::{Account, AccountRow, Bound, Figure, Statistic, Statistics};

const SPREAD: [Statistic; 5] =
    [Statistic::Min, Statistic::Median, Statistic::P90, Statistic::P99, Statistic::Max];

/// The first line of [`csv()`], with the column of threads if it is `by_thread`.
pub fn csv_heading(log: &Log, by_thread: bool) -> String {
    let cpu = if log.has_cpu_times() { ",total,cpu" } else { "" };
    let failures = if log.has_cpu_times() { ",errors,panics" } else { "" };
    let thread = if by_thread { ",thread" } else { "" };
    format!("funcid,count,min,median,90%ile,99%ile,max,sum,debug,function{cpu}{failures}{thread}")
}

/// Writes a table with readable units.
pub fn table(
    out: &mut dyn Write,
    log: &Log,
    account: &Account,
    palette: &Palette,
) -> io::Result<()> {
    let time = |ticks| log.clock().readable(ticks);
    let mut table = Table::new(
        "total, cpu, self, unknown, busy, calls, errors, panics, cancelled, cut, min, median, p90, p99, max, function",
    );
    for row in &account.rows {
        let AccountRow { times, complete, .. } = row;
        let busy =
            row.polling.as_ref().map(|polling| row.sum_of_polls(polling.busy_time).text(time));
        let sums = [
            row.sum(times.total).text(time),
            row.cpu().map(|cpu| cpu.text(time)).unwrap_or_default(),
            row.sum(times.own).text(time),
            unless_zero(times.unknown, time),
            busy.unwrap_or_default(),
            complete.figure(Statistic::Count).text(count),
            unless_zero(row.failures.errors, |it| row.count_of_failures(it).text(count)),
            unless_zero(row.failures.panics, |it| row.count_of_failures(it).text(count)),
            unless_zero(row.cancelled(), |cancelled| row.sum(cancelled).text(count)),
            unless_zero(row.cut, count),
        ];
        let spread =
            SPREAD.map(|it| unless_zero(complete.count, |_| complete.figure(it).text(time)));
        let name = log.row_label(row.function, account.counts_polls);
        table.row(sums.into_iter().chain(spread).chain([name]));
    }
    table.write(out, 0, palette)
}

/// Writes the complete calls as the rows of `llvm-xray account --format csv`, in seconds. A log
/// that has CPU times adds the table's `total` and `cpu`. With a `thread`, its id is a last column.
pub fn csv(
    out: &mut dyn Write,
    log: &Log,
    account: &Account,
    thread: Option<ThreadIndex>,
) -> io::Result<()> {
    let mut csv = csv_writer();
    let thread = Vec::from_iter(thread.map(|thread| log.thread(thread).id.to_string()));
    csv_rows(&mut csv, log, account, &thread)?;
    csv.flush()?;
    out.write_all(csv.get_ref())
}

/// Each row ends with the cells of `last`.
pub(super) fn csv_rows(
    csv: &mut csv::Writer<Vec<u8>>,
    log: &Log,
    account: &Account,
    last: &[String],
) -> io::Result<()> {
    let seconds = |figure| seconds_cell(log, figure);
    let sums = if log.has_cpu_times() { 2 } else { 0 };
    for row in account.rows.iter().filter(|row| row.complete.count > 0) {
        let function = log.function(row.function);
        let field = |statistic| {
            let figure = row.complete.figure(statistic);
            match statistic {
                Statistic::Count => count_cell(figure),
                _ => seconds(figure),
            }
        };
        let figures =
            [Statistic::Count].into_iter().chain(SPREAD).chain([Statistic::Sum]).map(field);
        let place = match function.file.rsplit('/').next() {
            None | Some("") => "(unknown)".to_owned(),
            Some(file) => format!("{file}:{}:{}", function.line, function.column),
        };
        let fields = [function.id.to_string()].into_iter().chain(figures);
        let name = log.row_name(row.function, account.counts_polls);
        let total_and_cpu = [Some(row.sum(row.times.total)), row.cpu()].into_iter().take(sums);
        let total_and_cpu = total_and_cpu.map(|sum| sum.map(seconds).unwrap_or_default());
        let fields = fields.chain([cell(&place), cell(&name)]).chain(total_and_cpu);
        let failures = log.has_cpu_times().then_some([row.failures.errors, row.failures.panics]);
        let failures =
            failures.into_iter().flatten().map(|it| count_cell(row.count_of_failures(it)));
        let fields = fields.chain(failures);
        csv.write_record(fields.chain(last.iter().cloned()))?;
    }
    Ok(())
}

pub(super) fn csv_writer() -> csv::Writer<Vec<u8>> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new())
}

pub(super) fn count_cell(Figure { value, bound }: Figure) -> String {
    format!("{}{value}", sign(bound))
}

pub(super) fn seconds_cell(log: &Log, Figure { value, bound }: Figure) -> String {
    sign(bound).to_owned() + &scientific(log.clock().seconds(value))
}

fn sign(bound: Bound) -> &'static str {
    match bound {
        Bound::Exact => "",
        Bound::Below => "<",
        Bound::AtMost => "<=",
        Bound::AtLeast => ">=",
        Bound::Partial => "~",
    }
}

#[derive(Serialize)]
pub(super) struct JsonRow<'a> {
    id: u32,
    name: String,
    #[serde(rename = "crate")]
    crate_name: Option<&'a str>,
    file: &'a str,
    line: u32,
    total_ns: Figure,
    cpu_ns: Option<Figure>,
    preempted_ns: Option<Figure>,
    blocked_ns: Option<Figure>,
    page_faults: Option<Figure>,
    self_ns: Figure,
    unknown_ns: u64,
    cut: u64,
    errors: Figure,
    panics: Figure,
    below_threshold: u64,
    partial: bool,
    complete_ns: Statistics,
    #[serde(rename = "async", skip_serializing_if = "Option::is_none")]
    polling: Option<JsonPolling>,
}

#[derive(Serialize)]
struct JsonPolling {
    elapsed_ns: Statistics,
    busy_total_ns: Figure,
    busy_ns: Statistics,
    polls: Figure,
    lacking_polls: u64,
    cancelled: Figure,
}

impl<'a> JsonRow<'a> {
    pub(super) fn new(log: &'a Log, row: &AccountRow, counts_polls: bool) -> Self {
        let (clock, function) = (log.clock(), log.function(row.function));
        let times = row.times.in_nanos(clock);
        let nanos = |ticks: Figure| Figure { value: clock.nanos(ticks.value), ..ticks };
        Self {
            id: function.id.get(),
            name: log.row_name(row.function, counts_polls),
            crate_name: function.crate_name(),
            file: &function.file,
            line: function.line,
            total_ns: row.sum(times.total),
            cpu_ns: row.cpu().map(nanos),
            preempted_ns: row.sampled_sum(|states| states.preempted).map(nanos),
            blocked_ns: row.sampled_sum(|states| states.blocked).map(nanos),
            page_faults: row.sampled_sum(|states| states.page_faults),
            self_ns: row.sum(times.own),
            unknown_ns: times.unknown,
            cut: row.cut,
            errors: row.count_of_failures(row.failures.errors),
            panics: row.count_of_failures(row.failures.panics),
            below_threshold: row.complete.dropped.calls,
            partial: row.complete.dropped.by_budget,
            complete_ns: row.complete.in_nanos(clock),
            polling: row.polling.as_ref().map(|polling| JsonPolling {
                elapsed_ns: row.complete.in_nanos(clock),
                busy_total_ns: row.sum_of_polls(clock.nanos(polling.busy_time)),
                busy_ns: polling.busy.in_nanos(clock),
                polls: row.sum_of_polls(polling.polls),
                lacking_polls: polling.lacking_polls,
                cancelled: row.sum(polling.cancelled),
            }),
        }
    }
}

/// Writes one line of JSON: an object with the `functions`, and the `thread` if there is one.
pub fn json(
    out: &mut dyn Write,
    log: &Log,
    account: &Account,
    thread: Option<ThreadIndex>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Object<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        thread: Option<serde_json::Value>,
        functions: Vec<JsonRow<'a>>,
    }
    let row = |row| JsonRow::new(log, row, account.counts_polls);
    let thread = thread.map(|thread| json::thread(log, thread));
    json::write_line(out, &Object { thread, functions: account.rows.iter().map(row).collect() })
}
