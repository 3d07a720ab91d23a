//! Counts and latencies by function.

use std::collections::BTreeMap;

use super::stats::{Distribution, Histogram, Resolution, Series, Statistic, Statistics};
use crate::Error;
use crate::log::{Function, FunctionIndex, Log};
use crate::walk::{Call, Callers, Entry, PartVisitor, Times, View, Visitor};

/// Counts and latencies by function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// A row for each function that has a call, in the order of [`crate::Log::functions`].
    pub rows: Vec<AccountRow>,
}

/// The calls of one function. For an async function, they are its polls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccountRow {
    /// The function.
    pub function: FunctionIndex,
    /// The durations of the complete calls. Each level of a recursion counts.
    pub complete: Statistics,
    /// Their shape, in an account [`Account::with_histograms`].
    pub histogram: Histogram,
    /// How many calls were cut.
    pub cut: u64,
    /// The sums of the calls' times, with a recursion counted once. They have what was seen of cut
    /// calls.
    pub times: Times,
}

/// What the rows of an [`Account`] can be sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortKey {
    /// The function's id.
    Id,
    /// Its name.
    Name,
    /// [`Times::total`].
    TotalTime,
    /// [`Times::own`].
    SelfTime,
    /// A statistic of the complete calls.
    Complete(Statistic),
}

impl SortKey {
    /// What to sort `function` by, which has these times and complete calls.
    pub(crate) fn of<'a>(
        self,
        function: &'a Function,
        [total, own]: [u64; 2],
        complete: &Statistics,
    ) -> (u64, &'a str) {
        match self {
            Self::Id => (function.id.get().into(), ""),
            Self::Name => (0, &function.name),
            Self::TotalTime => (total, ""),
            Self::SelfTime => (own, ""),
            Self::Complete(statistic) => (complete.get(statistic), ""),
        }
    }
}

impl Account {
    /// Sorts the rows, the least first.
    pub fn sort(&mut self, log: &Log, key: SortKey) {
        self.rows.sort_by_key(|row| {
            key.of(log.function(row.function), [row.times.total, row.times.own], &row.complete)
        });
    }

    /// The account of all calls in `view`.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        Self::new(view, false)
    }

    /// The same, with a histogram in each row.
    pub fn with_histograms(view: &View<'_>) -> Result<Self, Error> {
        Self::new(view, true)
    }

    fn new(view: &View<'_>, has_histograms: bool) -> Result<Self, Error> {
        let functions = view.log().functions().len();
        let resolution =
            Resolution::new(view.log().called_functions() * view.workers(), view.most_calls());
        let start = || Tallies { tallies: ByFunction::new(functions), resolution };
        let (mut series, mut rows) = (Series::new(resolution), BTreeMap::new());
        for part in view.visit_in_parallel(start)? {
            for (function, tally) in part.tallies.into_values() {
                let row = rows.entry(function).or_insert_with(|| AccountRow::new(function));
                row.times += tally.times;
                row.cut += tally.cut;
                series.add(function.0.into(), tally.durations);
            }
        }
        for row in rows.values_mut().filter(|_| has_histograms) {
            row.histogram = series.histogram(row.function.0.into());
        }
        let statistics = series.settle(
            view,
            |_, _| true,
            |sieve| {
                sieve.sift_calls(view, |sieve, call| {
                    sieve.add(call.function.0.into(), call.duration())
                })
            },
        )?;
        let settled =
            |row: AccountRow| AccountRow { complete: statistics[&row.function.0.into()], ..row };
        Ok(Self { rows: rows.into_values().map(settled).collect() })
    }
}

impl AccountRow {
    fn new(function: FunctionIndex) -> Self {
        let (complete, histogram, times) = Default::default();
        Self { function, complete, histogram, cut: 0, times }
    }
}

/// A value for each function that is met. A thread often meets few of a program's functions.
struct ByFunction<T> {
    /// For each function, 1 + its index in `values`, or 0.
    indexes: Vec<u32>,
    functions: Vec<FunctionIndex>,
    values: Vec<T>,
}

impl<T: Default> ByFunction<T> {
    fn new(functions: usize) -> Self {
        Self { indexes: vec![0; functions], functions: Vec::new(), values: Vec::new() }
    }

    #[inline(always)]
    fn get(&mut self, function: FunctionIndex) -> &mut T {
        let index = (self.indexes[function.get()] as usize).wrapping_sub(1);
        if index < self.values.len() { &mut self.values[index] } else { self.add(function) }
    }

    #[cold]
    fn add(&mut self, function: FunctionIndex) -> &mut T {
        self.functions.push(function);
        self.indexes[function.get()] = self.functions.len() as u32;
        self.values.push_mut(T::default())
    }

    fn into_values(self) -> impl Iterator<Item = (FunctionIndex, T)> {
        self.functions.into_iter().zip(self.values)
    }
}

#[derive(Default)]
struct Tally {
    durations: Distribution,
    times: Times,
    cut: u64,
    /// How many of its calls are open.
    open: u32,
}

struct Tallies {
    tallies: ByFunction<Tally>,
    resolution: Resolution,
}

impl Visitor<'_> for Tallies {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.tallies.get(entry.function).open += 1;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let tally = self.tallies.get(call.function);
        tally.open -= 1;
        tally.times +=
            Times { total: if tally.open == 0 { call.duration() } else { 0 }, ..call.times };
        match call.cut {
            None => tally.durations.add(call.duration(), self.resolution),
            Some(_) => tally.cut += 1,
        }
    }
}

impl PartVisitor<'_> for Tallies {
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.tallies.values.iter_mut().for_each(|tally| tally.open = 0);
    }
}
