//! A histogram of durations that is fine enough for percentiles, and can be merged.

use std::ops::RangeInclusive;

use crate::reports::{Dropped, Resolution, Statistics};

/// 64 buckets to a power of two, so the middle of a bucket is within 0.8% of all its values.
const BUCKETS: Resolution = Resolution::of_bits(6);

/// A series of durations. Its count, sum, least and greatest are exact.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Sketch {
    /// How many there are.
    #[prost(uint64, tag = "1")]
    pub count: u64,
    /// Their sum.
    #[prost(uint64, tag = "2")]
    pub sum: u64,
    #[prost(uint64, tag = "3")]
    min: u64,
    #[prost(uint64, tag = "4")]
    max: u64,
    #[prost(uint32, tag = "5")]
    first_bucket: u32,
    #[prost(uint64, repeated, tag = "6")]
    buckets: Vec<u64>,
}

impl Sketch {
    #[inline(always)]
    pub(crate) fn add(&mut self, value: u64) {
        let bucket = BUCKETS.bucket(value);
        if bucket.wrapping_sub(self.first_bucket as usize) >= self.buckets.len() {
            self.make_room(value, value);
        }
        self.buckets[bucket - self.first_bucket as usize] += 1;
        (self.count, self.sum) = (self.count + 1, self.sum.saturating_add(value));
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
    }

    /// Adds the durations of `other`.
    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        self.make_room(other.min, other.max);
        let shared = &mut self.buckets[(other.first_bucket - self.first_bucket) as usize..];
        shared.iter_mut().zip(&other.buckets).for_each(|(sum, &it)| *sum = sum.saturating_add(it));
        self.count = self.count.saturating_add(other.count);
        self.sum = self.sum.saturating_add(other.sum);
    }

    /// Widens the buckets, the least and the greatest to take in these values.
    #[cold]
    fn make_room(&mut self, min: u64, max: u64) {
        if self.buckets.is_empty() {
            (self.min, self.first_bucket) = (min, BUCKETS.bucket(min) as u32);
        }
        (self.min, self.max) = (self.min.min(min), self.max.max(max));
        let (first, last) = (BUCKETS.bucket(self.min), BUCKETS.bucket(self.max));
        self.buckets.splice(..0, std::iter::repeat_n(0, self.first_bucket as usize - first));
        self.buckets.resize(last + 1 - first, 0);
        self.first_bucket = first as u32;
    }

    /// Whether its parts fit together, which those from a file may not.
    pub(super) fn is_sound(&self) -> bool {
        let (first, last) = (BUCKETS.bucket(self.min), BUCKETS.bucket(self.max));
        *self == Self::default()
            || self.min <= self.max
                && (self.first_bucket as usize, self.buckets.len()) == (first, last + 1 - first)
    }

    /// Each range that has any durations, with their number. The shortest comes first.
    pub(crate) fn bars(&self) -> impl Iterator<Item = (RangeInclusive<u64>, u64)> {
        let counts = (self.first_bucket as usize..).zip(&self.buckets);
        counts
            .filter(|(_, count)| **count > 0)
            .map(|(bucket, &count)| (BUCKETS.values(bucket), count))
    }

    /// The statistics, if the `dropped` members rank below all these.
    pub(crate) fn statistics(&self, dropped: Dropped) -> Statistics {
        let Self { count, sum, min, max, .. } = *self;
        let [median, p90, p99] = [50, 90, 99].map(|percent| {
            let rank = (u128::from(count) + u128::from(dropped.calls)) * percent / 100;
            rank.checked_sub(dropped.calls.into()).map_or(0, |rank| self.at_rank(rank as u64))
        });
        Statistics { count, min, median, p90, p99, max, sum, ..Statistics::default() }
            .with_dropped(dropped)
    }

    pub(crate) fn median(&self) -> u64 {
        self.at_rank(self.count / 2)
    }

    fn at_rank(&self, rank: u64) -> u64 {
        let mut below = 0u64;
        let has_it = |(_, count): &(_, u64)| {
            below = below.saturating_add(*count);
            below > rank
        };
        match self.bars().find(has_it) {
            _ if rank == 0 => self.min,
            Some((values, _)) if rank + 1 < self.count => {
                values.start().midpoint(*values.end()).clamp(self.min, self.max)
            }
            _ => self.max,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn merged_parts_give_the_wholes_percentiles_within_one_percent(
            parts in prop::collection::vec(prop::collection::vec((any::<u64>(), 8..64u32), 0..200), 1..5),
        ) {
            let (mut merged, mut whole, mut all) = (Sketch::default(), Sketch::default(), Vec::new());
            for part in parts {
                let mut sketch = Sketch::default();
                for value in part.into_iter().map(|(bits, shift)| bits >> shift) {
                    sketch.add(value);
                    whole.add(value);
                    all.push(value);
                }
                merged.merge(&sketch);
            }
            prop_assert!(merged.is_sound());
            prop_assert_eq!(&merged, &whole);
            all.sort_unstable();
            for (rank, &value) in all.iter().enumerate() {
                prop_assert!(merged.at_rank(rank as u64).abs_diff(value) <= value / 100);
            }
        }
    }
}
