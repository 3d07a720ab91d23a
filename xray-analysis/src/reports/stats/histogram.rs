//! The shape of a series of durations, for drawing.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::distribution::{Distribution, Resolution};

/// How many durations fall in each of some ranges, of which there are four to a power of two.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: BTreeMap<usize, u64>,
}

impl Histogram {
    /// Each range that has any durations, in ticks, with their number. The shortest comes first.
    pub fn bars(&self) -> impl Iterator<Item = (RangeInclusive<u64>, u64)> {
        self.counts.iter().map(|(&bucket, &count)| (Resolution::COARSEST.values(bucket), count))
    }

    /// The number of the range that `ticks` is in.
    pub(crate) const fn bucket(ticks: u64) -> usize {
        Resolution::COARSEST.bucket(ticks)
    }

    /// The least duration in the range of this number.
    pub(crate) fn start_of(bucket: usize) -> u64 {
        *Resolution::COARSEST.values(bucket).start()
    }

    /// The histogram of some durations, each with its count.
    pub(crate) fn of_counts(durations: impl Iterator<Item = (u64, u64)>) -> Self {
        let mut counts = BTreeMap::<usize, u64>::new();
        for (ticks, count) in durations {
            let sum = counts.entry(Self::bucket(ticks)).or_default();
            *sum = sum.saturating_add(count);
        }
        Self { counts }
    }

    /// The histogram of a series that is in `parts`, which were kept at `resolution`.
    pub(crate) fn of(parts: &[Distribution], resolution: Resolution) -> Self {
        let mut counts = [0; Self::bucket(u64::MAX) + 1];
        for part in parts {
            part.for_each(resolution, |value, count| counts[Self::bucket(value)] += count);
        }
        Self { counts: counts.into_iter().enumerate().filter(|&(_, count)| count > 0).collect() }
    }
}
