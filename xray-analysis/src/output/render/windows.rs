//! Accounts over time, as a table, as CSV or as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::account::{JsonRow, csv_heading, csv_rows, csv_writer};
use crate::log::Log;
use crate::output::json;
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::reports::Statistic;
use crate::sums::Window;

/// The start and the end of `window`, in a form that a time filter takes.
fn bounds(log: &Log, window: &Window) -> [String; 2] {
    [window.during.start, window.during.end].map(|time| {
        // A window's bounds are round on the wall clock, but for the drift of the log's clock.
        let millis =
            log.clock().unix_nanos(time).map(|nanos| nanos.saturating_add(500_000) / 1_000_000);
        let wall_clock = millis.and_then(|it| jiff::Timestamp::from_millisecond(it as i64).ok());
        wall_clock.map_or_else(|| log.time_label(time), |it| it.to_string())
    })
}

/// Writes one table, with a row for each function in each window.
pub fn table(
    out: &mut dyn Write,
    log: &Log,
    windows: &[Window],
    palette: &Palette,
) -> io::Result<()> {
    use Statistic::{Count, Max, Median, P90, P99};
    let time = |ticks| log.clock().readable(ticks);
    let mut table =
        Table::new("from, for, total, calls, errors, panics, cut, median, p90, p99, max, function");
    for window @ Window { during, account } in windows {
        let [from, _] = bounds(log, window);
        let length = time(during.end.saturating_sub(during.start));
        for row in &account.rows {
            let failures = |it| unless_zero(it, |it| row.count_of_failures(it).text(count));
            let figure =
                |it| unless_zero(row.complete.count, |_| row.complete.figure(it).text(time));
            let sums = [
                from.clone(),
                length.clone(),
                row.sum(row.times.total).text(time),
                row.complete.figure(Count).text(count),
                failures(row.failures.errors),
                failures(row.failures.panics),
                unless_zero(row.cut, count),
            ];
            let name = log.row_label(row.function, account.counts_polls);
            table.row(sums.into_iter().chain([Median, P90, P99, Max].map(figure)).chain([name]));
        }
    }
    table.write(out, 0, palette)
}

/// Writes a heading and the rows of an account, each with the bounds of its window at its end.
pub fn csv(out: &mut dyn Write, log: &Log, windows: &[Window]) -> io::Result<()> {
    writeln!(out, "{},from,to", csv_heading(log, false))?;
    let mut csv = csv_writer();
    windows.iter().try_for_each(|it| csv_rows(&mut csv, log, &it.account, &bounds(log, it)))?;
    csv.flush()?;
    out.write_all(csv.get_ref())
}

/// Writes a line of JSON for each window: an object with `from`, `to` and the `functions`.
pub fn json(out: &mut dyn Write, log: &Log, windows: &[Window]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Object<'a> {
        from: String,
        to: String,
        functions: Vec<JsonRow<'a>>,
    }
    windows.iter().try_for_each(|window @ Window { account, .. }| {
        let [from, to] = bounds(log, window);
        let rows = account.rows.iter().map(|row| JsonRow::new(log, row, account.counts_polls));
        json::write_line(out, &Object { from, to, functions: rows.collect() })
    })
}
