//! Counts and latencies by function.

mod plain;
mod row;
mod whole_async;

pub use self::row::{AccountRow, Polling};
use super::stats::Statistic;
use crate::Error;
use crate::log::Log;
use crate::walk::View;

/// Counts and latencies by function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// A row for each function that has a call, in the order of [`crate::Log::functions`].
    pub rows: Vec<AccountRow>,
    /// The row of an async function is about its polls, and not its whole calls.
    pub counts_polls: bool,
}

/// What the rows of an [`Account`] can be sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortKey {
    /// The function's id.
    Id,
    /// Its name.
    Name,
    /// [`crate::Times::total`].
    TotalTime,
    /// [`crate::Times::own`].
    SelfTime,
    /// [`AccountRow::cpu`].
    CpuTime,
    /// A statistic of the complete calls.
    Complete(Statistic),
}

impl Account {
    /// The account of all calls in `view`.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        Self::new(view, false)
    }

    /// The same, with a histogram in each row.
    pub fn with_histograms(view: &View<'_>) -> Result<Self, Error> {
        Self::new(view, true)
    }

    fn new(view: &View<'_>, has_histograms: bool) -> Result<Self, Error> {
        let (mut rows, dropped, sleeps) = plain::rows(view, has_histograms)?;
        if !view.counts_polls() {
            whole_async::add(&mut rows, view, &dropped, has_histograms)?;
        }
        for (function, sleeps) in sleeps.finish() {
            rows.entry(function).and_modify(|row| row.add_brief_sleeps(sleeps));
        }
        Ok(Self { rows: rows.into_values().collect(), counts_polls: view.counts_polls() })
    }

    /// Sorts the rows, the least first.
    pub fn sort(&mut self, log: &Log, key: SortKey) {
        self.rows.sort_by_key(|row| match key {
            SortKey::Id => (log.function(row.function).id.into(), ""),
            SortKey::Name => (0, log.function(row.function).name.as_str()),
            SortKey::TotalTime => (row.times.total, ""),
            SortKey::SelfTime => (row.times.own, ""),
            SortKey::CpuTime => (row.cpu().map_or(0, |cpu| cpu.value), ""),
            SortKey::Complete(statistic) => (row.complete.get(statistic), ""),
        });
    }
}
