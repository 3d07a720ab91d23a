//! A [`Diff`] as a table or as JSON.

use std::io::{self, Write};

use serde_json::json;

use crate::output::json;
use crate::output::labels::polls_mark;
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::output::text::{Text, readable_nanos};
use crate::reports::{Diff, DiffRow, Statistic, Verdict};

/// Such as `+12.5%`, or its bound; or `new` or `gone`, for a function that only one run has.
pub(super) fn change(row: &DiffRow, statistic: Statistic) -> String {
    let percent = |change: &f64| format!("{:+.1}%", change * 100.0);
    match row.change(statistic) {
        Some(change) if change.start() == change.end() => percent(change.start()),
        Some(change) if *change.start() > 0.0 => format!("≥ {}", percent(change.start())),
        Some(change) if *change.end() < 0.0 => format!("≤ {}", percent(change.end())),
        Some(_) => "unknown".to_owned(),
        None if row.is_partial() => "unknown".to_owned(),
        None if row.runs[0].count == 0 => "new".to_owned(),
        None => "gone".to_owned(),
    }
}

fn name(diff: &Diff, row: &DiffRow) -> String {
    row.name.clone() + polls_mark(row.is_async && diff.counts_polls)
}

/// The function of `row`, and the figures behind its verdict.
pub fn reason(diff: &Diff, row: &DiffRow, verdict: Verdict) -> String {
    let [before, after] = row.cancelled_shares().map(|share| share * 100.0);
    let figures = match verdict {
        Verdict::Passes | Verdict::Rose => change(row, diff.statistic),
        Verdict::MoreCancelled => {
            format!("{after:.1}% of its calls were cancelled, up from {before:.1}%")
        }
        Verdict::Undecided => "a threshold dropped the calls that would tell".to_owned(),
        Verdict::Partial => "the budget dropped it for a time; record with --budget off".to_owned(),
    };
    format!("{}: {figures}", Text(&name(diff, row)))
}

/// Writes a table with readable units.
pub fn table(out: &mut dyn Write, diff: &Diff, palette: &Palette) -> io::Result<()> {
    let statistic = format!("{:?}", diff.statistic).to_lowercase();
    let pairs = [&statistic, "calls", "cancelled"].map(|it| format!("{it} before, {it} after"));
    let mut table = Table::new(&format!("change, {}, function", pairs.join(", ")));
    for row in &diff.rows {
        let times = row.runs.map(|run| match diff.statistic {
            Statistic::Count => String::new(),
            statistic => unless_zero(run.count, |_| {
                run.figure(statistic).text(|it| readable_nanos(it as f64))
            }),
        });
        let calls = row.runs.map(|run| run.figure(Statistic::Count).text(count));
        let cancelled =
            row.cancelled.map(|calls| unless_zero(row.cancelled.iter().sum(), |_| count(calls)));
        let figures = [times, calls, cancelled].into_iter().flatten();
        table.row(
            [change(row, diff.statistic)]
                .into_iter()
                .chain(figures)
                .chain([Text(&name(diff, row)).to_string()]),
        );
    }
    table.write(out, 0, palette)
}

/// Writes one line of JSON: an object with the `functions`.
pub fn json(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    let row = |row: &DiffRow| {
        let [before, after] = row.runs.map(|run| (run.count > 0).then_some(run));
        let change = row.change(diff.statistic).map(|change| match change.into_inner() {
            (least, most) if least == most => json!(least),
            (least, most) => json!({ "at_least": least, "at_most": most }),
        });
        json!({
            "name": name(diff, row),
            "async": row.is_async,
            "partial": row.is_partial(),
            "change": change,
            "before_ns": before,
            "after_ns": after,
            "cancelled_before": row.cancelled[0],
            "cancelled_after": row.cancelled[1],
        })
    };
    json::write_line(out, &json!({ "functions": diff.rows.iter().map(row).collect::<Vec<_>>() }))
}
