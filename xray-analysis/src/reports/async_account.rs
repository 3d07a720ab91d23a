//! Elapsed and busy time by async function.

use std::collections::BTreeMap;

use super::account::SortKey;
use super::stats::{Distribution, Histogram, Resolution, Series, SeriesSieve, Statistics};
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::walk::{AsyncSpan, Outcome, View};

/// Elapsed and busy time by async function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AsyncAccount {
    /// A row for each async function that has a call, in the order of [`crate::Log::functions`].
    pub rows: Vec<AsyncRow>,
}

/// The calls of one async function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AsyncRow {
    /// The function.
    pub function: FunctionIndex,
    /// For the complete calls, the time from the first poll to the result.
    pub elapsed: Statistics,
    /// Its shape, in an account [`AsyncAccount::with_histograms`].
    pub histogram: Histogram,
    /// For the same calls, the time inside polls.
    pub busy: Statistics,
    /// Their polls.
    pub polls: u64,
    /// How many of them lack some polls, which makes `busy` and `polls` lower bounds.
    pub lacking_polls: u64,
    /// Calls whose futures were dropped unfinished.
    pub cancelled: u64,
    /// Other calls, of which the log lacks the start or the end.
    pub cut: u64,
}

impl AsyncAccount {
    /// Sorts the rows, the least first. Elapsed time stands for total time, and busy for self.
    pub fn sort(&mut self, log: &Log, key: SortKey) {
        self.rows.sort_by_key(|row| {
            key.of(log.function(row.function), [row.elapsed.sum, row.busy.sum], &row.elapsed)
        });
    }

    /// The account of all async calls in `view`.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        Self::new(view, false)
    }

    /// The same, with a histogram in each row.
    pub fn with_histograms(view: &View<'_>) -> Result<Self, Error> {
        Self::new(view, true)
    }

    fn new(view: &View<'_>, has_histograms: bool) -> Result<Self, Error> {
        let functions = view.log().functions().iter();
        let series = 2 * functions.filter(|function| function.is_async).count() * view.workers();
        let most_polls =
            view.log().sources().iter().map(|it| it.entries_with_arguments).sum::<u64>();
        let resolution = Resolution::for_costly(series, 2 * most_polls);
        let add = |part: &mut BTreeMap<_, AsyncTally>, span: &AsyncSpan| {
            part.entry(span.function).or_default().add(span, resolution)
        };
        let (mut series, mut rows) = (Series::new(resolution), BTreeMap::new());
        let keys = |function: FunctionIndex| [0, 1].map(|which| 2 * u64::from(function.0) + which);
        for (function, part) in
            view.async_calls_in_parallel(BTreeMap::new, add)?.into_iter().flatten()
        {
            let row = rows.entry(function).or_insert_with(|| AsyncRow::new(function));
            row.polls += part.polls;
            row.lacking_polls += part.lacking_polls;
            row.cancelled += part.cancelled;
            row.cut += part.cut;
            series.add(keys(function)[0], part.elapsed);
            series.add(keys(function)[1], part.busy);
        }
        for row in rows.values_mut().filter(|_| has_histograms) {
            row.histogram = series.histogram(keys(row.function)[0]);
        }
        let sift = |sieve: &mut SeriesSieve<'_>, span: &AsyncSpan| {
            if span.is_complete() {
                sieve.add(keys(span.function)[0], span.elapsed());
                sieve.add(keys(span.function)[1], span.busy);
            }
        };
        let statistics = series.settle(
            view,
            |_, _| true,
            |sieve| view.async_calls_in_parallel(|| sieve.clone(), sift),
        )?;
        for row in rows.values_mut() {
            [row.elapsed, row.busy] = keys(row.function).map(|key| statistics[&key]);
        }
        Ok(Self { rows: rows.into_values().collect() })
    }
}

impl AsyncRow {
    fn new(function: FunctionIndex) -> Self {
        let (elapsed, histogram, busy, polls, lacking_polls, cancelled, cut) = Default::default();
        Self { function, elapsed, histogram, busy, polls, lacking_polls, cancelled, cut }
    }
}

#[derive(Default)]
struct AsyncTally {
    elapsed: Distribution,
    busy: Distribution,
    polls: u64,
    lacking_polls: u64,
    cancelled: u64,
    cut: u64,
}

impl AsyncTally {
    fn add(&mut self, span: &AsyncSpan, resolution: Resolution) {
        if span.is_complete() {
            self.elapsed.add(span.elapsed(), resolution);
            self.busy.add(span.busy, resolution);
            self.polls += span.polls;
            self.lacking_polls += u64::from(span.lacks_polls);
        } else if span.outcome == Outcome::Cancelled {
            self.cancelled += 1;
        } else {
            self.cut += 1;
        }
    }
}
