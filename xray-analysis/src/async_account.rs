//! Elapsed and busy time by async function.

use std::collections::BTreeMap;

use crate::stats::{self, Distribution, Resolution};
use crate::{Error, FunctionIndex, Log, Outcome, SortKey, Summary, View};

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
        let functions = view.log().functions().iter();
        let resolution =
            Resolution::for_series(2 * functions.filter(|function| function.is_async).count());
        let mut tallies = BTreeMap::new();
        view.async_calls(|span| {
            let (row, [elapsed, busy]) = tallies
                .entry(span.function)
                .or_insert_with(|| (AsyncRow::new(span.function), <[Distribution; 2]>::default()));
            if span.is_complete() {
                elapsed.add(span.elapsed(), resolution);
                busy.add(span.busy, resolution);
                row.polls += span.polls;
                row.lacking_polls += u64::from(span.lacks_polls);
            } else if span.outcome == Outcome::Cancelled {
                row.cancelled += 1;
            } else {
                row.cut += 1;
            }
        })?;
        let (mut rows, distributions): (Vec<_>, Vec<_>) = tallies.into_values().unzip();
        let summaries =
            stats::settle(distributions.into_iter().flatten(), resolution, 1, |sieve| {
                let mut sieve = sieve.clone();
                view.async_calls(|span| {
                    if span.is_complete() {
                        let place = rows.partition_point(|row| row.function < span.function);
                        sieve.add(2 * place, span.elapsed());
                        sieve.add(2 * place + 1, span.busy);
                    }
                })?;
                Ok(vec![sieve])
            })?;
        for (row, &[elapsed, busy]) in rows.iter_mut().zip(summaries.as_chunks().0) {
            (row.elapsed, row.busy) = (elapsed, busy);
        }
        Ok(Self { rows })
    }
}

impl AsyncRow {
    fn new(function: FunctionIndex) -> Self {
        let [elapsed, busy] = [Summary::default(); 2];
        Self { function, elapsed, busy, polls: 0, lacking_polls: 0, cancelled: 0, cut: 0 }
    }
}
