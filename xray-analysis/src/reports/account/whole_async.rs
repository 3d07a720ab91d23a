//! The rows of whole async calls.

use std::collections::BTreeMap;

use super::row::{AccountRow, Polling, Rows};
use crate::Error;
use crate::log::FunctionIndex;
use crate::reports::stats::{Distribution, DroppedCalls, Resolution, Series, SeriesSieve};
use crate::walk::{AsyncSpan, Failures, Outcome, StateTimes, Times, View};

/// Adds the async calls in `view` to `rows`.
pub(super) fn add(
    rows: &mut Rows,
    view: &View<'_>,
    dropped: &DroppedCalls,
    has_histograms: bool,
) -> Result<(), Error> {
    let resolution = Series::async_resolution(view, 2);
    let tally = |part: &mut BTreeMap<_, AsyncTally>, span: &AsyncSpan| {
        let is_sampled = view.log().sources()[span.source].is_sampled();
        part.entry(span.function).or_default().add(span, is_sampled, resolution)
    };
    let mut series = Series::new(resolution);
    for (function, part) in
        view.async_calls_in_parallel(BTreeMap::new, tally)?.into_iter().flatten()
    {
        let row = rows.entry(function).or_insert_with(|| AccountRow::new(function));
        row.times += part.times;
        row.on_thread = row.on_thread.saturating_add(part.polling.busy_time);
        row.states += part.states;
        row.cut += part.cut;
        row.failures += part.failures;
        let polling = row.polling.get_or_insert_default();
        polling.busy_time = polling.busy_time.saturating_add(part.polling.busy_time);
        polling.polls += part.polling.polls;
        polling.lacking_polls += part.polling.lacking_polls;
        polling.cancelled += part.polling.cancelled;
        series.add(elapsed_key(function), part.elapsed);
        series.add(elapsed_key(function) + 1, part.busy);
    }
    for row in rows.values_mut().filter(|row| row.polling.is_some()) {
        series.set_dropped(elapsed_key(row.function), dropped.get(row.function));
        series.set_dropped(elapsed_key(row.function) + 1, dropped.get(row.function));
        if has_histograms {
            row.histogram = series.histogram(elapsed_key(row.function));
        }
    }
    let sift = |sieve: &mut SeriesSieve<'_>, span: &AsyncSpan| {
        if span.cut().is_none() {
            sieve.add(elapsed_key(span.function), span.elapsed());
            sieve.add(elapsed_key(span.function) + 1, span.busy);
        }
    };
    let statistics = series.settle(
        view,
        |_, _| true,
        |sieve| view.async_calls_in_parallel(|| sieve.clone(), sift),
    )?;
    for row in rows.values_mut() {
        if let Some(polling) = &mut row.polling {
            // The levels of a recursion can wait at the same time, and that counts once too.
            row.times.own = row.times.own.min(row.times.total);
            row.complete = statistics[&elapsed_key(row.function)];
            polling.busy = statistics[&(elapsed_key(row.function) + 1)];
        }
    }
    Ok(())
}

/// The key after it is that of the busy times.
fn elapsed_key(function: FunctionIndex) -> u64 {
    2 * u64::from(function.0)
}

#[derive(Default)]
struct AsyncTally {
    elapsed: Distribution,
    busy: Distribution,
    times: Times,
    states: StateTimes,
    cut: u64,
    failures: Failures,
    polling: Polling,
}

impl AsyncTally {
    fn add(&mut self, span: &AsyncSpan, is_sampled: bool, resolution: Resolution) {
        let once = |time| if span.position.is_recursive { 0 } else { time };
        self.times += Times { total: once(span.elapsed()), ..span.times };
        self.polling.busy_time = self.polling.busy_time.saturating_add(once(span.busy));
        if !span.position.is_recursive {
            self.states +=
                if is_sampled { span.states } else { StateTimes::all_unknown(span.busy) };
        }
        self.failures.count(span.result.as_deref());
        self.polling.polls += span.polls;
        self.polling.lacking_polls += u64::from(span.lacks_polls);
        if span.cut().is_some() {
            self.cut += 1;
        } else {
            self.polling.cancelled += u64::from(span.outcome == Outcome::Cancelled);
            self.elapsed.add(span.elapsed(), resolution);
            self.busy.add(span.busy, resolution);
        }
    }
}
