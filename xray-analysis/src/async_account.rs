//! Elapsed and busy time by async function.

use std::collections::BTreeMap;

use crate::stats::{self, Distribution, Resolution, Sieve};
use crate::{AsyncSpan, Error, FunctionIndex, Histogram, Log, Outcome, SortKey, Summary, View};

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
    pub elapsed: Summary,
    /// Its shape, in an account [`AsyncAccount::with_histograms`].
    pub histogram: Histogram,
    /// For the same calls, the time inside polls.
    pub busy: Summary,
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
        let add = |part: &mut BTreeMap<_, Tally>, span: &AsyncSpan| {
            part.entry(span.function).or_default().add(span, resolution)
        };
        let mut tallies = BTreeMap::<_, Vec<Tally>>::new();
        for (function, part) in
            view.async_calls_in_parallel(BTreeMap::new, add)?.into_iter().flatten()
        {
            tallies.entry(function).or_default().push(part);
        }
        let (mut rows, mut distributions) = (Vec::<AsyncRow>::new(), Vec::new());
        for (function, parts) in tallies {
            let sum = |of: fn(&Tally) -> u64| parts.iter().map(of).sum();
            let row = rows.push_mut(AsyncRow {
                function,
                histogram: Histogram::default(),
                elapsed: Summary::default(),
                busy: Summary::default(),
                polls: sum(|part| part.polls),
                lacking_polls: sum(|part| part.lacking_polls),
                cancelled: sum(|part| part.cancelled),
                cut: sum(|part| part.cut),
            });
            let (elapsed, busy): (Vec<_>, _) =
                parts.into_iter().map(|part| (part.elapsed, part.busy)).unzip();
            if has_histograms {
                row.histogram = Histogram::of(&elapsed, resolution);
            }
            distributions.extend([elapsed, busy]);
        }
        let sift = |sieve: &mut Sieve, span: &AsyncSpan| {
            if span.is_complete() {
                let place = rows.partition_point(|row| row.function < span.function);
                sieve.add(2 * place, span.elapsed());
                sieve.add(2 * place + 1, span.busy);
            }
        };
        let summaries = stats::settle(
            distributions,
            resolution,
            view.workers(),
            |_, _| true,
            |sieve| view.async_calls_in_parallel(|| sieve.clone(), sift),
        )?;
        for (row, &[elapsed, busy]) in rows.iter_mut().zip(summaries.as_chunks().0) {
            (row.elapsed, row.busy) = (elapsed, busy);
        }
        Ok(Self { rows })
    }
}

#[derive(Default)]
struct Tally {
    elapsed: Distribution,
    busy: Distribution,
    polls: u64,
    lacking_polls: u64,
    cancelled: u64,
    cut: u64,
}

impl Tally {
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
