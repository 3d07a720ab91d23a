//! Counts and latencies by function.

use crate::stats::{self, Distribution, Resolution, Sieve};
use crate::{Call, Entry, Error, FunctionIndex, Summary, ThreadIndex, View, Visitor};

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
    /// Their thread, in an account by thread.
    pub thread: Option<ThreadIndex>,
    /// The durations of the complete calls. Each level of a recursion counts.
    pub complete: Summary,
    /// How many calls were cut.
    pub cut: u64,
    /// Time inside the function, with a recursion counted once. It has what was seen of cut calls.
    pub total_time: u64,
    /// The part of that time when it was the innermost call.
    pub self_time: u64,
    /// The part when it was the innermost known call, and records are missing.
    pub unknown_time: u64,
}

impl Account {
    /// The account of all calls in `view`.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        let functions = view.log().functions();
        let called = functions.iter().filter(|function| function.is_called).count();
        let resolution = Resolution::for_series(called * view.workers());
        let start = || Tallies { resolution, tallies: vec![Tally::default(); functions.len()] };
        let mut tallies = vec![Tally::default(); functions.len()];
        for part in view.visit_in_parallel(start)? {
            tallies.iter_mut().zip(part.tallies).for_each(|(sum, add)| sum.merge(add, resolution));
        }
        let durations = tallies.iter_mut().map(|tally| std::mem::take(&mut tally.durations));
        let summaries = stats::settle(durations, resolution, view.workers(), |sieve| {
            let sifters = view.visit_in_parallel(|| Sifter(sieve.clone()))?;
            Ok(sifters.into_iter().map(|sifter| sifter.0).collect())
        })?;
        let rows = (0..).zip(tallies).zip(summaries).map(|((index, tally), complete)| AccountRow {
            function: FunctionIndex(index),
            thread: None,
            complete,
            cut: tally.cut,
            total_time: tally.total_time,
            self_time: tally.self_time,
            unknown_time: tally.unknown_time,
        });
        Ok(Self { rows: rows.filter(|row| row.complete.count + row.cut > 0).collect() })
    }
}

#[derive(Clone, Debug, Default)]
struct Tally {
    durations: Distribution,
    total_time: u64,
    self_time: u64,
    unknown_time: u64,
    cut: u64,
    open: u32,
}

impl Tally {
    fn merge(&mut self, other: Self, resolution: Resolution) {
        self.durations.merge(other.durations, resolution);
        self.total_time = self.total_time.saturating_add(other.total_time);
        self.self_time = self.self_time.saturating_add(other.self_time);
        self.unknown_time = self.unknown_time.saturating_add(other.unknown_time);
        self.cut += other.cut;
    }
}

struct Tallies {
    resolution: Resolution,
    tallies: Vec<Tally>,
}

impl Visitor<'_> for Tallies {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.tallies[entry.function.get()].open += 1;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let tally = &mut self.tallies[call.function.get()];
        tally.open -= 1;
        let outermost_time = if tally.open == 0 { call.duration() } else { 0 };
        tally.total_time = tally.total_time.saturating_add(outermost_time);
        tally.self_time = tally.self_time.saturating_add(call.self_time);
        tally.unknown_time = tally.unknown_time.saturating_add(call.unknown_time);
        match call.cut {
            None => tally.durations.add(call.duration(), self.resolution),
            Some(_) => tally.cut += 1,
        }
    }
}

struct Sifter(Sieve);

impl Visitor<'_> for Sifter {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if call.cut.is_none() {
            self.0.add(call.function.get(), call.duration());
        }
    }
}
