//! Makes the plain data of a page from the folders of `xray watch`.

use std::time::Duration;

use super::super::folder::notices;
use super::data::{Call, Chart, Function, Report};
use super::gather;
use super::gather_calls::{Namer, clip};
use crate::Error;
use crate::folder::{Folders, Period};
use crate::output::text::{Count, Text};
use crate::reports::{KeptCall, Rank};
use crate::sums::{Calls, Summary, Window};
use crate::walk::ViewFilter;

/// The kept calls that are read.
const MOST_CALLS: usize = 300;
const CHARTED_FUNCTIONS: usize = 24;
const MOST_SLOTS: u64 = 240;
const LISTED_HOSTS: usize = 3;

/// All that a page can show of `period`: the sums of all calls, and the worst that were kept.
pub fn gather_folders(
    folders: &Folders,
    period: &Period,
    filter: &ViewFilter,
) -> Result<Report, Error> {
    let kept = folders.kept_calls(period, filter, Some((MOST_CALLS, Rank::Excess)))?;
    let (mut report, interval) = (of_sums(kept.summary())?, kept.summary().interval());
    report.notes.push("Only the worst of the calls that were kept can be opened.".to_owned());

    let longest = folders.lengths(period)?.into_iter().max().unwrap_or(1).max(1);
    let step =
        (interval.end.saturating_sub(interval.start) / MOST_SLOTS).max(1).next_multiple_of(longest);
    let (names, windows) = folders.accounts_every(Duration::from_nanos(step), period, filter)?;
    let namer = Namer::new(&names.log().view());
    let chart = |function: &Function| {
        let mut slots = Vec::new();
        for Window { during, account } in &windows {
            let slot =
                (during.start / step).saturating_sub(interval.start / step).min(MOST_SLOTS + 1);
            let row = account.rows.iter().find(|row| namer.function(row.function) == function.name);
            let calls = row.map(|row| row.complete).unwrap_or_default();
            slots.resize(slot as usize, [0; 3]);
            slots.push([calls.count, calls.sum / calls.count.max(1), calls.max]);
        }
        Chart { function: function.name.clone(), start: 0, step: step as f64, slots }
    };
    // The page opens with the first chart, which is that of the worst incident.
    let (survey, kept_namer) = (kept.survey()?, Namer::new(&kept.log().view()));
    let worst =
        Vec::from_iter(survey.calls.iter().map(|call| kept_namer.function(call.site.function)));
    let mut charted = Vec::from_iter(&report.functions);
    charted.sort_by_cached_key(|it| {
        worst.iter().position(|name| *name == it.name).unwrap_or(usize::MAX)
    });
    report.charts = charted.into_iter().take(CHARTED_FUNCTIONS).map(chart).collect();

    // The slots begin at a multiple of their length, and so does the page's time.
    let origin = interval.start / step * step;
    let clock = kept.log().clock();
    let call = |call: &KeptCall<'_>| {
        let start = clock.unix_nanos(call.start).unwrap_or(0).saturating_sub(origin);
        Call { start, ..kept_namer.call(call) }
    };
    let calls = survey.calls.iter().map(call).collect();
    Ok(Report { unix_nanos: Some(origin), calls, ..report })
}

/// A page with no single call.
pub(super) fn of_sums(summary: &Summary) -> Result<Report, Error> {
    let (log, interval, account) = (summary.log(), summary.interval(), summary.account()?);
    let mut hosts =
        Vec::from_iter(interval.programs.iter().map(|it| clip(Text(&it.host).to_string())));
    hosts.sort();
    hosts.dedup();
    let mut facts = match hosts.len() {
        ..=LISTED_HOSTS => hosts,
        more => vec![Count(more as u64, "host").to_string()],
    };
    let calls = account.rows.iter().map(|row| row.complete.count).fold(0, u64::saturating_add);
    facts.extend(log.wall_clock_label(interval.start));
    facts.push(log.clock().readable(log.clock().covered()));
    facts.extend(
        [Count(calls, "call"), Count(account.rows.len() as u64, "function")]
            .map(|it| it.to_string()),
    );
    let mut notes = Vec::from_iter(notices(summary).into_iter().map(clip));
    notes.extend(
        summary.is_filtered().then(|| "Filters limit this report to some functions.".to_owned()),
    );
    Ok(Report {
        facts,
        notes,
        ..gather::sums(Calls::Summed(summary), account, &Namer::new(&log.view()))?
    })
}
