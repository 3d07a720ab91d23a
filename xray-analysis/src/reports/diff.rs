//! Two runs compared by function name, since each build has its own ids.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::account::Account;
use super::stats::{Statistic, Statistics};
use crate::Error;
use crate::log::{BudgetDrop, FunctionIndex, Log};
use crate::walk::View;

/// A smaller rise in the share of cancelled calls can be chance, such as one call at a shutdown.
const LEAST_CANCELLED_RISE: f64 = 0.01;

/// Two runs compared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// What is compared.
    pub statistic: Statistic,
    /// The greatest rise comes first, in time or calls and not in percent. A function that a run
    /// lacks has 0 there.
    pub rows: Vec<DiffRow>,
    /// The row of an async function is about its polls, and not its whole calls.
    pub counts_polls: bool,
}

/// One function in both runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffRow {
    /// Its name.
    pub name: String,
    /// It is an async function.
    pub is_async: bool,
    /// How many of the calls in each run were cancelled.
    pub cancelled: [u64; 2],
    /// The complete calls in the first and the second run, in nanoseconds.
    pub runs: [Statistics; 2],
    /// The function in each log that has such calls.
    pub functions: [Option<FunctionIndex>; 2],
}

/// How much worse the second run may be.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// The greatest rise that passes: 0.1 is 10%.
    pub rise: f64,
    /// A function with fewer calls than this in either run is not judged.
    pub min_calls: u64,
    /// A rise of less time than this passes.
    pub min_change: Duration,
}

/// How a function fares against a [`Limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is within the limit.
    Passes,
    /// The statistic rose by more.
    Rose,
    /// The share of its calls that were cancelled rose by more. Timeouts are such calls, and they
    /// leave a median as it was.
    MoreCancelled,
    /// It may be on either side of the limit, since a threshold dropped calls.
    Undecided,
    /// It is not judged, since the budget dropped its function for a part of a run.
    Partial,
}

/// What a function is matched by: its name, and how many of that name come before it.
pub(crate) type MatchKey<'log> = (&'log str, usize);

/// The keys of a log's functions.
pub(crate) fn match_keys(log: &Log) -> Vec<MatchKey<'_>> {
    log.functions().iter().map(crate::log::Function::match_key).collect()
}

impl Diff {
    /// Compares `statistic` of each function's complete calls.
    pub fn between(views: [&View<'_>; 2], statistic: Statistic) -> Result<Self, Error> {
        let [before, after] =
            views.map(|it| Account::of(it).map(|sums| (it.log(), sums, it.budget_drops())));
        Ok(Self::of_accounts([before?, after?], statistic))
    }

    pub(crate) fn of_accounts(
        runs: [(&Log, Account, Vec<BudgetDrop>); 2],
        statistic: Statistic,
    ) -> Self {
        let mut rows = BTreeMap::new();
        for (run, (log, account, _)) in runs.iter().enumerate() {
            let keys = match_keys(log);
            for own in account.rows.iter().filter(|row| row.complete.count > 0) {
                let row = rows
                    .entry(keys[own.function.get()])
                    .or_insert_with(|| DiffRow::new(log, own.function));
                (row.runs[run], row.cancelled[run]) =
                    (own.complete.in_nanos(log.clock()), own.cancelled());
                row.functions[run] = Some(own.function);
            }
        }
        // A function that was dropped throughout a run is not gone from it.
        for (run, (log, _, drops)) in runs.iter().enumerate() {
            for drop in drops {
                let key = log.function(drop.function).match_key();
                rows.entry(key).and_modify(|row| row.runs[run].dropped.by_budget = true);
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by_key(|row| {
            let [before, after] = row.runs.map(|run| i128::from(run.get(statistic)));
            before - after
        });
        Self { statistic, rows, counts_polls: runs[0].1.counts_polls }
    }

    /// The rows that may have enough calls for `limit`, each with its verdict.
    pub fn judged(&self, limit: Limit) -> impl Iterator<Item = (&DiffRow, Verdict)> {
        let may_have_enough =
            move |run: &Statistics| run.count >= limit.min_calls.max(1) || run.dropped.by_budget;
        self.rows
            .iter()
            .filter(move |row| row.runs.iter().all(may_have_enough))
            .map(move |row| (row, row.verdict(self.statistic, limit)))
    }
}

impl DiffRow {
    fn new(log: &Log, function: FunctionIndex) -> Self {
        let (function, (runs, cancelled, functions)) = (log.function(function), Default::default());
        Self {
            name: function.name.clone(),
            is_async: function.is_async,
            runs,
            cancelled,
            functions,
        }
    }

    /// The least and the greatest that the rise from the first run to the second can be: 0.1 is 10%.
    /// They differ only if calls were dropped. `None` if a run has no call.
    pub fn change(&self, statistic: Statistic) -> Option<RangeInclusive<f64>> {
        let [before, after] = self.runs.map(|run| (run.count > 0).then(|| run.range(statistic)));
        let (before, after) = (before?, after?);
        let rise = |&before: &u64, &after: &u64| relative_change(before as f64, after as f64);
        Some(rise(before.end(), after.start())..=rise(before.start(), after.end()))
    }

    /// Whether the budget dropped its function for a time in either run.
    pub fn is_partial(&self) -> bool {
        self.runs.iter().any(|run| run.dropped.by_budget)
    }

    /// The share of each run's calls that were cancelled.
    pub fn cancelled_shares(&self) -> [f64; 2] {
        [0, 1].map(|run| self.cancelled[run] as f64 / self.runs[run].count.max(1) as f64)
    }

    fn verdict(&self, statistic: Statistic, limit: Limit) -> Verdict {
        let is_over = |&before: &u64, &after: &u64| {
            let is_slight = statistic != Statistic::Count
                && Duration::from_nanos(after.saturating_sub(before)) < limit.min_change;
            !is_slight && relative_change(before as f64, after as f64) > limit.rise
        };
        let ([before, after], [few, more]) =
            (self.runs.map(|run| run.range(statistic)), self.cancelled_shares());
        if self.is_partial() {
            Verdict::Partial
        } else if is_over(before.end(), after.start()) {
            Verdict::Rose
        } else if more - few > LEAST_CANCELLED_RISE && relative_change(few, more) > limit.rise {
            Verdict::MoreCancelled
        } else if is_over(before.start(), after.end()) {
            Verdict::Undecided
        } else {
            Verdict::Passes
        }
    }
}

/// It is infinite for a rise from 0.
pub(crate) fn relative_change(before: f64, after: f64) -> f64 {
    if before == after { 0.0 } else { (after - before) / before }
}
