//! The sums of crates as a table, as CSV or as JSON. Rows are written in the order that they have.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::account::{count_cell, csv_writer, seconds_cell};
use crate::log::Log;
use crate::output::json;
use crate::output::labels::NO_CRATE;
use crate::output::table::{Palette, Table, count};
use crate::output::text::{Text, cell};
use crate::reports::CrateRow;

/// Writes a table with readable units.
pub fn table(
    out: &mut dyn Write,
    log: &Log,
    rows: &[CrateRow<'_>],
    palette: &Palette,
) -> io::Result<()> {
    let time = |ticks| log.clock().readable(ticks);
    let mut table = Table::new("self, self cpu, calls, functions, crate");
    for row in rows {
        table.row([
            row.self_time.text(time),
            row.cpu.map(|cpu| cpu.text(time)).unwrap_or_default(),
            row.calls.text(count),
            row.functions.text(count),
            Text(row.name.unwrap_or(NO_CRATE)).to_string(),
        ]);
    }
    table.write(out, 0, palette)
}

/// Writes a heading and the rows, in seconds.
pub fn csv(out: &mut dyn Write, log: &Log, rows: &[CrateRow<'_>]) -> io::Result<()> {
    writeln!(out, "self,self_cpu,calls,functions,crate")?;
    let mut csv = csv_writer();
    for row in rows {
        csv.write_record([
            seconds_cell(log, row.self_time),
            row.cpu.map(|cpu| seconds_cell(log, cpu)).unwrap_or_default(),
            count_cell(row.calls),
            count_cell(row.functions),
            cell(row.name.unwrap_or_default()),
        ])?;
    }
    csv.flush()?;
    out.write_all(csv.get_ref())
}

/// Writes one line of JSON: an object with the `crates`.
pub fn json(out: &mut dyn Write, log: &Log, rows: &[CrateRow<'_>]) -> io::Result<()> {
    let object = |row: &CrateRow<'_>| {
        json!({
            "name": row.name,
            "self_ns": row.self_time.in_nanos(log.clock()),
            "self_cpu_ns": row.cpu.map(|cpu| cpu.in_nanos(log.clock())),
            "calls": row.calls,
            "functions": row.functions,
        })
    };
    json::write_line(out, &json!({ "crates": rows.iter().map(object).collect::<Value>() }))
}
