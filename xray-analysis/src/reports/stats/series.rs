//! Takes a report's series of durations from its first pass to their exact statistics.

use foldhash::HashMap;

use super::distribution::{Distribution, Resolution};
use super::histogram::Histogram;
use super::settle::{self, Sieve};
use super::statistics::{Statistic, Statistics};
use crate::Error;
use crate::sparse::SparseTable;
use crate::walk::{Call, PartVisitor, View, Visitor};

/// The series of a report, each under a key that the report chooses.
pub(crate) struct Series {
    resolution: Resolution,
    /// For each key, 1 + its index in `keys` and `parts`.
    indexes: SparseTable<u32>,
    keys: Vec<u64>,
    /// Each worker of the first pass has made a part of each series.
    parts: Vec<Vec<Distribution>>,
}

impl Series {
    pub(crate) fn new(resolution: Resolution) -> Self {
        Self { resolution, indexes: SparseTable::default(), keys: Vec::new(), parts: Vec::new() }
    }

    /// Takes one worker's part of a series.
    pub(crate) fn add(&mut self, key: u64, part: Distribution) {
        if self.indexes.get(key) == 0 {
            self.keys.push(key);
            self.parts.push(Vec::new());
            self.indexes.set(key, self.keys.len() as u32);
        }
        self.parts[self.indexes.get(key) as usize - 1].push(part);
    }

    pub(crate) fn histogram(&self, key: u64) -> Histogram {
        Histogram::of(&self.parts[self.indexes.get(key) as usize - 1], self.resolution)
    }

    /// The statistics by key, with the percentiles that are `wanted` and 0 for the others. If some
    /// series was too long to keep, `pass` must show all durations again to copies of the sieve.
    pub(crate) fn settle(
        self,
        view: &View<'_>,
        wanted: impl Fn(u64, Statistic) -> bool,
        pass: impl for<'a> Fn(&SeriesSieve<'a>) -> Result<Vec<SeriesSieve<'a>>, Error>,
    ) -> Result<HashMap<u64, Statistics>, Error> {
        let Self { resolution, indexes, keys, parts } = self;
        let wanted = |index: usize, statistic| wanted(keys[index], statistic);
        let pass = |sieve: &Sieve| {
            let copies = pass(&SeriesSieve { sieve: sieve.clone(), indexes: &indexes })?;
            Ok(copies.into_iter().map(|copy| copy.sieve).collect())
        };
        let all = settle::settle(settle::BUDGET, parts, resolution, view.workers(), wanted, pass)?;
        Ok(keys.into_iter().zip(all).collect())
    }
}

/// Keeps the durations that are near the percentiles of their series.
#[derive(Clone)]
pub(crate) struct SeriesSieve<'a> {
    sieve: Sieve,
    indexes: &'a SparseTable<u32>,
}

impl SeriesSieve<'_> {
    #[inline(always)]
    pub(crate) fn add(&mut self, key: u64, duration: u64) {
        self.sieve.add(self.indexes.get(key) as usize - 1, duration);
    }

    /// A pass in which `each` is given every complete call in `view`.
    pub(crate) fn sift_calls(
        &self,
        view: &View<'_>,
        each: impl Fn(&mut Self, &Call<'_>) + Sync,
    ) -> Result<Vec<Self>, Error> {
        let sifters = view.visit_in_parallel(|| Sifter(self.clone(), &each))?;
        Ok(sifters.into_iter().map(|sifter| sifter.0).collect())
    }
}

struct Sifter<S, F>(S, F);

impl<S, F: Fn(&mut S, &Call<'_>)> Visitor<'_> for Sifter<S, F> {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if call.cut.is_none() {
            self.1(&mut self.0, call);
        }
    }
}

impl<S: Send, F: Fn(&mut S, &Call<'_>) + Send> PartVisitor<'_> for Sifter<S, F> {}
