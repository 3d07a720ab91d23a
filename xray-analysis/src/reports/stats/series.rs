//! Takes a report's series of durations from its first pass to their exact statistics.

use foldhash::HashMap;

use super::distribution::{Distribution, Resolution};
use super::dropped::Dropped;
use super::histogram::Histogram;
use super::settle::{self, Sieve};
use super::statistics::{Statistic, Statistics};
use crate::Error;
use crate::sparse::SparseTable;
use crate::walk::{Call, PartVisitor, Role, Roles, View, Visitor};

/// The series of a report, each under a key that the report chooses.
pub(crate) struct Series {
    resolution: Resolution,
    /// For each key, 1 + its index in `keys` and `parts`.
    indexes: SparseTable<u32>,
    keys: Vec<u64>,
    /// Each worker of the first pass has made a part of each series.
    parts: Vec<(Vec<Distribution>, Dropped)>,
}

impl Series {
    pub(crate) fn new(resolution: Resolution) -> Self {
        Self { resolution, indexes: SparseTable::default(), keys: Vec::new(), parts: Vec::new() }
    }

    /// The resolution for this many series of each async function, on each worker. Linking polls
    /// again is slow, so their durations are kept whole if they can be.
    pub(crate) fn async_resolution(view: &View<'_>, per_function: usize) -> Resolution {
        let functions = view.log().functions().iter().filter(|function| function.is_async).count();
        let most_polls: u64 = view.log().sources().iter().map(|it| it.entries_with_arguments).sum();
        Resolution::for_costly(
            per_function * functions * view.workers(),
            per_function as u64 * most_polls,
        )
    }

    /// Takes one worker's part of a series.
    pub(crate) fn add(&mut self, key: u64, part: Distribution) {
        self.entry(key).0.push(part);
    }

    pub(crate) fn set_dropped(&mut self, key: u64, dropped: Dropped) {
        self.entry(key).1 = dropped;
    }

    fn entry(&mut self, key: u64) -> &mut (Vec<Distribution>, Dropped) {
        if self.indexes.get(key) == 0 {
            self.keys.push(key);
            self.parts.push(Default::default());
            self.indexes.set(key, self.keys.len() as u32);
        }
        &mut self.parts[self.indexes.get(key) as usize - 1]
    }

    pub(crate) fn histogram(&self, key: u64) -> Histogram {
        Histogram::of(&self.parts[self.indexes.get(key) as usize - 1].0, self.resolution)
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

    /// A pass in which `each` is given every complete call in `view`, but no whole async call.
    pub(crate) fn sift_calls(
        &self,
        view: &View<'_>,
        each: impl Fn(&mut Self, &Call<'_>) + Copy + Send + Sync,
    ) -> Result<Vec<Self>, Error> {
        let roles = Roles::of(view);
        let sifters = view.visit_in_parallel(|| Sifter(self.clone(), each, &roles))?;
        Ok(sifters.into_iter().map(|sifter| sifter.0).collect())
    }
}

struct Sifter<'a, S, F>(S, F, &'a Roles);

impl<S, F: Fn(&mut S, &Call<'_>)> Visitor<'_> for Sifter<'_, S, F> {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if self.2.of_call(call) == Role::Complete {
            self.1(&mut self.0, call);
        }
    }
}

impl<S: Send, F: Fn(&mut S, &Call<'_>) + Send> PartVisitor<'_> for Sifter<'_, S, F> {}
