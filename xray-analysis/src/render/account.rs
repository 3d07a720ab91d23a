//! An [`Account`] as a table or as CSV.

use std::io::{self, Write};

use super::table::{Table, unless_zero};
use super::text::{cell, scientific};
use super::{Count, Palette, Text};
use crate::{Account, Log, Summary};

/// Writes the rows in their order, with readable units.
pub fn table(
    out: &mut dyn Write,
    log: &Log,
    account: &Account,
    palette: &Palette,
) -> io::Result<()> {
    let time = |ticks| log.clock().readable(ticks);
    let mut table = Table::new(&[
        "total", "self", "unknown", "calls", "cut", "min", "median", "p90", "p99", "max",
        "function",
    ]);
    for row in &account.rows {
        let Summary { count, min, median, p90, p99, max, .. } = row.complete;
        let sums = [
            time(row.total_time),
            time(row.self_time),
            unless_zero(row.unknown_time, time),
            Count(count, "").to_string(),
            unless_zero(row.cut, |cut| Count(cut, "").to_string()),
        ];
        let spread = [min, median, p90, p99, max].map(|ticks| unless_zero(count, |_| time(ticks)));
        let name = Text(&log.function(row.function).name).to_string();
        table.row(sums.into_iter().chain(spread).chain([name]));
    }
    table.write(out, 0, palette)
}

/// Writes the complete calls in the columns of `llvm-xray account --format csv`, in seconds.
pub fn csv(out: &mut dyn Write, log: &Log, account: &Account) -> io::Result<()> {
    writeln!(out, "funcid,count,min,median,90%ile,99%ile,max,sum,debug,function")?;
    let mut csv =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    for row in account.rows.iter().filter(|row| row.complete.count > 0) {
        let function = log.function(row.function);
        let Summary { count, min, median, p90, p99, max, sum } = row.complete;
        let times =
            [min, median, p90, p99, max, sum].map(|ticks| scientific(log.clock().seconds(ticks)));
        let place = match function.file.as_str() {
            "" => "(unknown)".to_owned(),
            file => format!("{file}:{}:{}", function.line, function.column),
        };
        let fields = [function.id.to_string(), count.to_string()].into_iter().chain(times);
        csv.write_record(fields.chain([cell(&place), cell(&function.name)]))?;
    }
    csv.flush()
}
