//! Counts and latencies by function.

use crate::pairing::PartVisitor;
use crate::stats::{self, Distribution, Resolution, Sieve};
use crate::{
    Call, Callers, Entry, Error, Function, FunctionIndex, Histogram, Log, Statistic, Summary, View,
    Visitor,
};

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
    pub complete: Summary,
    /// Their shape, in an account [`Account::with_histograms`].
    pub histogram: Histogram,
    /// How many calls were cut.
    pub cut: u64,
    /// Time inside the function, with a recursion counted once. It has what was seen of cut calls.
    pub total_time: u64,
    /// The part of that time when it was the innermost call.
    pub self_time: u64,
    /// The part when it was the innermost known call, and records are missing.
    pub unknown_time: u64,
}

/// What the rows of an [`Account`] can be sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortKey {
    /// The function's id.
    Id,
    /// Its name.
    Name,
    /// [`AccountRow::total_time`].
    TotalTime,
    /// [`AccountRow::self_time`].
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
        complete: &Summary,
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
            key.of(log.function(row.function), [row.total_time, row.self_time], &row.complete)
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
        let mut all = ByFunction::<(Times, Vec<Distribution>)>::new(functions);
        for part in view.visit_in_parallel(start)? {
            for (function, tally) in part.tallies.into_values() {
                let (times, durations) = all.get(function);
                times.add(&tally.times);
                durations.push(tally.durations);
            }
        }
        let histogram = |(_, parts): &(_, Vec<_>)| {
            if has_histograms { Histogram::of(parts, resolution) } else { Histogram::default() }
        };
        let histograms: Vec<_> = all.values.iter().map(histogram).collect();
        let durations = all.values.iter_mut().map(|(_, parts)| std::mem::take(parts)).collect();
        let summaries = stats::settle(
            durations,
            resolution,
            view.workers(),
            |_, _| true,
            |sieve| {
                let sifters = view.visit_in_parallel(|| Sifter(sieve.clone(), &all.places))?;
                Ok(sifters.into_iter().map(|sifter| sifter.0).collect())
            },
        )?;
        let rows = all.into_values().zip(summaries.into_iter().zip(histograms));
        let rows = rows.map(|((function, (times, _)), (complete, histogram))| {
            let Times { total_time, self_time, unknown_time, cut } = times;
            AccountRow { function, complete, histogram, cut, total_time, self_time, unknown_time }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| row.function);
        Ok(Self { rows })
    }
}

/// A value for each function that is met. A thread often meets few of a program's functions.
struct ByFunction<T> {
    /// For each function, 1 + its place in `values`, or 0.
    places: Vec<u32>,
    functions: Vec<FunctionIndex>,
    values: Vec<T>,
}

impl<T: Default> ByFunction<T> {
    fn new(functions: usize) -> Self {
        Self { places: vec![0; functions], functions: Vec::new(), values: Vec::new() }
    }

    #[inline(always)]
    fn get(&mut self, function: FunctionIndex) -> &mut T {
        let place = (self.places[function.get()] as usize).wrapping_sub(1);
        if place < self.values.len() { &mut self.values[place] } else { self.add(function) }
    }

    #[cold]
    fn add(&mut self, function: FunctionIndex) -> &mut T {
        self.functions.push(function);
        self.places[function.get()] = self.functions.len() as u32;
        self.values.push_mut(T::default())
    }

    fn into_values(self) -> impl Iterator<Item = (FunctionIndex, T)> {
        self.functions.into_iter().zip(self.values)
    }
}

#[derive(Default)]
struct Times {
    total_time: u64,
    self_time: u64,
    unknown_time: u64,
    cut: u64,
}

impl Times {
    #[inline(always)]
    fn add(&mut self, other: &Self) {
        self.total_time = self.total_time.saturating_add(other.total_time);
        self.self_time = self.self_time.saturating_add(other.self_time);
        if other.unknown_time > 0 || other.cut > 0 {
            self.unknown_time = self.unknown_time.saturating_add(other.unknown_time);
            self.cut += other.cut;
        }
    }
}

#[derive(Default)]
struct Tally {
    durations: Distribution,
    times: Times,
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
        tally.times.add(&Times {
            total_time: if tally.open == 0 { call.duration() } else { 0 },
            self_time: call.self_time,
            unknown_time: call.unknown_time,
            cut: call.cut.is_some().into(),
        });
        if call.cut.is_none() {
            tally.durations.add(call.duration(), self.resolution);
        }
    }
}

impl PartVisitor<'_> for Tallies {
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.tallies.values.iter_mut().for_each(|tally| tally.open = 0);
    }
}

struct Sifter<'a>(Sieve, &'a [u32]);

impl Visitor<'_> for Sifter<'_> {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if call.cut.is_none() {
            self.0.add(self.1[call.function.get()] as usize - 1, call.duration());
        }
    }
}

impl PartVisitor<'_> for Sifter<'_> {}
