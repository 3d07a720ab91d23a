//! Two runs compared by function name, since each build has its own ids.

use std::collections::BTreeMap;
use std::time::Duration;

use super::account::Account;
use super::async_account::AsyncAccount;
use super::stats::{Statistic, Statistics};
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::walk::View;

/// Two runs compared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// What is compared.
    pub statistic: Statistic,
    /// The greatest rise comes first, in time or calls and not in percent. A function that a run
    /// lacks has 0 there.
    pub rows: Vec<DiffRow>,
}

/// One function in both runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffRow {
    /// Its name.
    pub name: String,
    /// The durations are those of whole async calls, from the first poll to the result.
    pub is_async: bool,
    /// The complete calls in the first and the second run, in nanoseconds.
    pub runs: [Statistics; 2],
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

/// What a function is matched by: its name, and how many of that name have lower indexes.
pub(crate) type MatchKey<'log> = (&'log str, usize);

/// The keys of a log's functions.
pub(crate) fn match_keys(log: &Log) -> Vec<MatchKey<'_>> {
    let mut seen = foldhash::HashMap::<&str, usize>::default();
    let names = log.functions().iter().map(|function| function.name.as_str());
    names
        .map(|name| (name, *seen.entry(name).and_modify(|earlier| *earlier += 1).or_default()))
        .collect()
}

impl Diff {
    /// Compares `statistic` of each function's complete calls.
    pub fn between(views: [&View<'_>; 2], statistic: Statistic) -> Result<Self, Error> {
        let mut rows = BTreeMap::new();
        for (run, view) in views.into_iter().enumerate() {
            let (log, keys) = (view.log(), match_keys(view.log()));
            let calls = Account::of(view)?.rows.into_iter().map(|row| (row.function, row.complete));
            let calls = calls.filter(|&(function, _)| !log.function(function).is_async);
            let spans =
                AsyncAccount::of(view)?.rows.into_iter().map(|row| (row.function, row.elapsed));
            for (function, summary) in calls.chain(spans).filter(|(_, summary)| summary.count > 0) {
                let row =
                    rows.entry(keys[function.get()]).or_insert_with(|| DiffRow::new(log, function));
                row.runs[run] = summary.in_nanos(log.clock());
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by_key(|row| {
            let [before, after] = row.runs.map(|run| i128::from(run.get(statistic)));
            before - after
        });
        Ok(Self { statistic, rows })
    }

    /// The rows that `limit` judges, each with whether it passes.
    pub fn judged(&self, limit: Limit) -> impl Iterator<Item = (&DiffRow, bool)> {
        let has_enough =
            move |row: &&DiffRow| row.runs.iter().all(|run| run.count >= limit.min_calls.max(1));
        self.rows.iter().filter(has_enough).map(move |row| {
            let [before, after] = row.runs.map(|run| run.get(self.statistic));
            let is_slight = self.statistic != Statistic::Count
                && Duration::from_nanos(after.saturating_sub(before)) < limit.min_change;
            (row, is_slight || row.change(self.statistic).is_none_or(|change| change <= limit.rise))
        })
    }
}

impl DiffRow {
    fn new(log: &Log, function: FunctionIndex) -> Self {
        let function = log.function(function);
        Self { name: function.name.clone(), is_async: function.is_async, runs: Default::default() }
    }

    /// The rise from the first run to the second: 0.1 is 10%. `None` if one has no call.
    pub fn change(&self, statistic: Statistic) -> Option<f64> {
        let [before, after] =
            self.runs.map(|run| (run.count > 0).then(|| run.get(statistic) as f64));
        Some(relative_change(before?, after?))
    }
}

/// It is infinite for a rise from 0.
pub(crate) fn relative_change(before: f64, after: f64) -> f64 {
    if before == after { 0.0 } else { (after - before) / before }
}
