//! A [`Diff`] as a table or as JSON.

use std::io::{self, Write};

use serde_json::json;

use crate::output::json;
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::output::text::{Text, readable_nanos};
use crate::reports::{Diff, DiffRow, Statistic};

/// Such as `+12.5%`; or `new` or `gone`, for a function that only one run has.
pub fn change(row: &DiffRow, statistic: Statistic) -> String {
    match row.change(statistic) {
        Some(change) => format!("{:+.1}%", change * 100.0),
        None if row.runs[0].count == 0 => "new".to_owned(),
        None => "gone".to_owned(),
    }
}

/// Writes a table with readable units.
pub fn table(out: &mut dyn Write, diff: &Diff, palette: &Palette) -> io::Result<()> {
    let name = format!("{:?}", diff.statistic).to_lowercase();
    let headings =
        format!("change, {name} before, {name} after, calls before, calls after, function");
    let mut table = Table::new(&headings);
    for row in &diff.rows {
        let times = row.runs.map(|run| match diff.statistic {
            Statistic::Count => String::new(),
            statistic => unless_zero(run.count, |_| readable_nanos(run.get(statistic) as f64)),
        });
        let name = format!("{}{}", Text(&row.name), if row.is_async { " (async)" } else { "" });
        let calls = row.runs.map(|run| count(run.count));
        table
            .row([change(row, diff.statistic)].into_iter().chain(times).chain(calls).chain([name]));
    }
    table.write(out, 0, palette)
}

/// Writes one line of JSON: an object with the `functions`.
pub fn json(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    let row = |row: &DiffRow| {
        let [before, after] = row.runs.map(|run| (run.count > 0).then_some(run));
        let change = row.change(diff.statistic);
        json!({ "name": row.name, "async": row.is_async, "change": change, "before_ns": before, "after_ns": after })
    };
    json::write_line(out, &json!({ "functions": diff.rows.iter().map(row).collect::<Vec<_>>() }))
}
