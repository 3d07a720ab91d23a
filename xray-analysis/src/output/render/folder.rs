//! What a folder of `xray watch` covers and what it lacks.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::folder::KeptCalls;
use crate::output::json;
use crate::output::labels::wall_clock_label;
use crate::output::notice::Notice;
use crate::output::table::{Palette, count};
use crate::output::text::{Count, Text, readable_nanos};
use crate::sums::{Interval, Summary};

/// More remarks of kept logs than this are not listed.
const MOST_REMARKS: usize = 10;

fn bounds(interval: &Interval) -> [String; 2] {
    [interval.start, interval.end].map(|nanos| wall_clock_label(nanos).unwrap_or_default())
}

/// What limits the sums, as sentences for the user. The first says which time they are of.
pub fn notices(summary: &Summary) -> Vec<String> {
    let interval = summary.interval();
    let ([from, to], length) = (bounds(interval), interval.end.saturating_sub(interval.start));
    let mut covered = format!("the intervals are those from {from} to {to}");
    if interval.watched < length - length / 100 {
        let unwatched = readable_nanos((length - interval.watched) as f64);
        covered += &format!("; for {unwatched} of that time, no watcher ran");
    }
    let threshold = interval.functions.iter().map(|sums| sums.threshold).max().unwrap_or(0);
    let short_calls =
        interval.functions.iter().map(|it| it.short_calls).fold(0, u64::saturating_add);
    let short = (short_calls > 0).then(|| Notice::Threshold(threshold, short_calls).to_string());
    [covered].into_iter().chain(summary.log().view().notices(false)).chain(short).collect()
}

/// The same for a report of kept calls.
pub fn notices_of_kept(kept: &KeptCalls) -> Vec<String> {
    let mut notices = notices(kept.summary());
    notices.push(
        match kept.log().sources().len() {
            0 => "no kept call is among those asked for; `xray account` has the sums of all calls",
            _ => "this has only calls that were kept; `xray account` has the sums of all calls",
        }
        .to_owned(),
    );
    if kept.left_out > 0 {
        let calls = Count(kept.left_out as u64, "quicker kept call");
        notices.push(format!("{calls} were not read; choose a shorter time with --from and --to"));
    }
    let failures = kept.failures.iter().map(|error| Text(&error.to_string()).to_string());
    let remarks = kept.remarks().map(|(log, remark)| format!("{}: {}", Text(log), Text(remark)));
    notices.extend(failures.chain(remarks).take(MOST_REMARKS));
    notices
}

struct Counts {
    calls: u64,
    functions: u64,
    slow: u64,
    failed: u64,
}

fn counts(interval: &Interval) -> Counts {
    let calls = interval.functions.iter().flat_map(|sums| [sums.durations.count, sums.short_calls]);
    let failed = interval.kept.iter().filter(|call| call.is_failed).count() as u64;
    Counts {
        calls: calls.fold(0, u64::saturating_add),
        functions: interval.functions.iter().filter(|sums| sums.has_calls()).count() as u64,
        slow: interval.kept.len() as u64 - failed,
        failed,
    }
}

/// Writes the facts of `summary`, whose intervals have these `lengths`.
pub fn text(
    out: &mut dyn Write,
    summary: &Summary,
    lengths: &[u64],
    palette: &Palette,
) -> io::Result<()> {
    let (interval, heading) = (summary.interval(), palette.heading);
    let mut fact =
        |name: &str, value: String| writeln!(out, "{heading}{name:<10}{heading:#} {value}");
    for program in &interval.programs {
        fact("program", format!("{} on {}", Text(&program.path), Text(&program.host)))?;
    }
    let ([from, to], counts) = (bounds(interval), counts(interval));
    let length = |nanos: Option<&u64>| readable_nanos(nanos.copied().unwrap_or(0) as f64);
    fact("from", from)?;
    fact("to", to)?;
    fact("watched", length(Some(&interval.watched)))?;
    let (shortest, longest) = (length(lengths.iter().min()), length(lengths.iter().max()));
    fact(
        "intervals",
        format!("{}, from {shortest} to {longest} long", count(lengths.len() as u64)),
    )?;
    fact("functions", format!("{} called", count(counts.functions)))?;
    fact("calls", format!("{} complete", count(counts.calls)))?;
    fact("kept", format!("{} slow, {} failed", count(counts.slow), count(counts.failed)))?;
    notices(summary).into_iter().skip(1).try_for_each(|notice| fact("note", notice))
}

/// Writes the same as one line of JSON.
pub fn json(out: &mut dyn Write, summary: &Summary, lengths: &[u64]) -> io::Result<()> {
    let interval = summary.interval();
    let ([from, to], counts) = (bounds(interval), counts(interval));
    let programs =
        interval.programs.iter().map(|it| json!({ "program": it.path, "host": it.host }));
    let info = json!({
        "programs": programs.collect::<Value>(),
        "from": from,
        "to": to,
        "watched_ns": interval.watched,
        "intervals": lengths.len(),
        "shortest_interval_ns": lengths.iter().min(),
        "longest_interval_ns": lengths.iter().max(),
        "called_functions": counts.functions,
        "calls": counts.calls,
        "kept": { "slow": counts.slow, "failed": counts.failed },
        "losses": interval.losses,
        "notes": notices(summary),
    });
    json::write_line(out, &info)
}
