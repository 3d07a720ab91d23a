//! Exact percentiles of many series of durations, in memory that does not grow with their length.
//!
//! A first pass over the log puts each series in a [`Distribution`]. A short series is kept whole.
//! A long one becomes a histogram, which tells which bucket each percentile is in; then [`settle`]
//! reads the log again, and keeps only what falls in those buckets.

mod distribution;
mod histogram;
mod settle;

pub(crate) use self::distribution::{Distribution, Resolution};
pub use self::histogram::Histogram;
pub(crate) use self::settle::{Sieve, settle};
use crate::Clock;

/// Statistics of a series of durations, in ticks. All are 0 for an empty series.
///
/// A percentile is a member of the series: the one at index `n × p`, rounded down, when they are
/// sorted. That is how `llvm-xray` takes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Summary {
    /// How many there are.
    pub count: u64,
    /// The least.
    pub min: u64,
    /// The 50th percentile.
    pub median: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The greatest.
    pub max: u64,
    /// Their sum.
    pub sum: u64,
}

/// One of the statistics in a [`Summary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the field of its name")]
pub enum Statistic {
    Count,
    Min,
    Median,
    P90,
    P99,
    Max,
    Sum,
}

impl Statistic {
    /// Whether it can take a second pass over the log.
    pub fn is_percentile(self) -> bool {
        matches!(self, Self::Median | Self::P90 | Self::P99)
    }
}

impl Summary {
    const PERCENTILES: [(Statistic, u64); 3] =
        [(Statistic::Median, 50), (Statistic::P90, 90), (Statistic::P99, 99)];

    /// One of the statistics.
    pub fn get(&self, statistic: Statistic) -> u64 {
        match statistic {
            Statistic::Count => self.count,
            Statistic::Min => self.min,
            Statistic::Median => self.median,
            Statistic::P90 => self.p90,
            Statistic::P99 => self.p99,
            Statistic::Max => self.max,
            Statistic::Sum => self.sum,
        }
    }

    /// The same with nanoseconds for ticks.
    pub fn in_nanos(self, clock: &Clock) -> Self {
        let Self { count, min, median, p90, p99, max, sum } = self;
        let [min, median, p90, p99, max, sum] =
            [min, median, p90, p99, max, sum].map(|ticks| clock.nanos(ticks));
        Self { count, min, median, p90, p99, max, sum }
    }

    /// Takes in all but the percentiles of another series.
    pub(crate) fn add_totals(&mut self, other: &Self) {
        if other.count > 0 {
            self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
            self.max = self.max.max(other.max);
            self.sum = self.sum.saturating_add(other.sum);
            self.count += other.count;
        }
    }

    fn percentile_mut(&mut self, which: usize) -> &mut u64 {
        match which {
            0 => &mut self.median,
            1 => &mut self.p90,
            _ => &mut self.p99,
        }
    }
}

/// A number for a call that looks random, but is the same on every run.
#[inline(always)]
pub(crate) fn lot(thread: u32, number: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (number ^ u64::from(thread) << 40).wrapping_add(1).wrapping_mul(ODD);
    (mixed ^ mixed >> 32).wrapping_mul(ODD)
}
