//! What a report says of a series of durations.

use std::ops::RangeInclusive;

use serde::{Serialize, Serializer};

use super::dropped::Dropped;
use super::figure::{Bound, Figure};
use crate::log::Clock;

/// Statistics of a series of durations, in ticks. All are 0 for an empty series.
///
/// A percentile is a member of the series: the one at index `n × p`, rounded down, when they are
/// sorted. That is how `llvm-xray` takes them.
///
/// If the recorder has dropped members, some fields are only bounds; [`Statistics::figure`] tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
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
    /// The members that a threshold dropped. They are in the count, and rank below all others.
    pub dropped: Dropped,
}

/// One of the statistics in a [`Statistics`].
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

impl Statistics {
    pub(super) const PERCENTILES: [(Statistic, u64); 3] =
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

    /// One of the statistics, with what it says of the truth.
    pub fn figure(&self, statistic: Statistic) -> Figure {
        let (value, Dropped { threshold, may_be_more, by_budget, .. }) =
            (self.get(statistic), self.dropped);
        match statistic {
            Statistic::Count => Figure::at_least_if(self.dropped.is_uncounted(), value),
            Statistic::Sum => Figure::at_least_if(self.dropped.is_any(), value),
            Statistic::Max if by_budget => Figure { value, bound: Bound::AtLeast },
            Statistic::Min if by_budget && value >= threshold => {
                Figure { value, bound: Bound::AtMost }
            }
            _ if by_budget && statistic.is_percentile() => Figure { value, bound: Bound::Partial },
            _ if self.dropped.is_any() && value < threshold => {
                Figure { value: threshold, bound: Bound::Below }
            }
            _ if may_be_more && statistic != Statistic::Max => {
                Figure { value, bound: Bound::AtMost }
            }
            _ => Figure { value, bound: Bound::Exact },
        }
    }

    /// The values that a statistic can truly have.
    pub(crate) fn range(&self, statistic: Statistic) -> RangeInclusive<u64> {
        let (Figure { value, bound }, dropped) = (self.figure(statistic), self.dropped);
        match bound {
            Bound::Exact => value..=value,
            Bound::Below | Bound::AtMost => 0..=value,
            Bound::Partial => 0..=u64::MAX,
            Bound::AtLeast if dropped.is_uncounted() => value..=u64::MAX,
            Bound::AtLeast => {
                value..=value.saturating_add(dropped.calls.saturating_mul(dropped.threshold))
            }
        }
    }

    /// Counts in the dropped members. The percentiles must already allow for them.
    pub(crate) fn with_dropped(self, dropped: Dropped) -> Self {
        let min = if dropped.calls > 0 { 0 } else { self.min };
        Self { count: self.count.saturating_add(dropped.calls), min, dropped, ..self }
    }

    /// The same with nanoseconds for ticks.
    pub fn in_nanos(self, clock: &Clock) -> Self {
        let Self { count, min, median, p90, p99, max, sum, dropped } = self;
        let [min, median, p90, p99, max, sum] =
            [min, median, p90, p99, max, sum].map(|ticks| clock.nanos(ticks));
        let dropped = Dropped { threshold: clock.nanos(dropped.threshold), ..dropped };
        Self { count, min, median, p90, p99, max, sum, dropped }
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

    pub(super) fn percentile_mut(&mut self, which: usize) -> &mut u64 {
        match which {
            0 => &mut self.median,
            1 => &mut self.p90,
            _ => &mut self.p99,
        }
    }
}

impl Serialize for Statistics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use Statistic::*;
        let names = ["count", "min", "median", "p90", "p99", "max", "sum"];
        let figures = [Count, Min, Median, P90, P99, Max, Sum].map(|it| self.figure(it));
        serializer.collect_map(names.into_iter().zip(figures))
    }
}
