//! One series of durations, as the first pass keeps it.

use std::ops::RangeInclusive;

use super::statistics::Statistics;

/// How much of each series is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resolution {
    /// A series up to this long is kept whole.
    whole: usize,
    /// A histogram has `1 << bits` buckets for each power of two.
    bits: u32,
}

impl Resolution {
    /// Every other resolution's buckets are parts of this one's.
    pub(super) const COARSEST: Self = Self { whole: 4, bits: 2 };
    /// Many series get coarse histograms, which leave much to a second pass. They are better kept
    /// whole, if they have few enough values in all.
    const MANY_SERIES: usize = 1000;
    const FEW_VALUES: u64 = 12 << 20;
    /// Otherwise, the cells for all series together.
    const BUDGET: usize = 6 << 20;
    /// The powers of two that the durations of one function commonly span.
    const OCTAVES: usize = 12;

    /// The finest that keeps this many series, with up to this many values, within the budget.
    pub(crate) fn new(series: usize, values: u64) -> Self {
        Self::keeping(series, series >= Self::MANY_SERIES && values <= Self::FEW_VALUES)
    }

    /// The same for values that are costly to come by again, and so are kept whole if they can be.
    pub(crate) fn for_costly(series: usize, values: u64) -> Self {
        Self::keeping(series, values <= Self::FEW_VALUES)
    }

    fn keeping(series: usize, all: bool) -> Self {
        let share = (Self::BUDGET / series.max(1)).max(64);
        let whole = if all { usize::MAX } else { share / 2 };
        Self { whole, bits: (share / Self::OCTAVES).ilog2().clamp(Self::COARSEST.bits, 8) }
    }

    /// One that keeps no series whole.
    pub(crate) const fn of_bits(bits: u32) -> Self {
        Self { whole: 0, bits }
    }

    #[inline(always)]
    pub(crate) const fn bucket(self, value: u64) -> usize {
        let shift = (value | 1 << self.bits).ilog2() - self.bits;
        ((shift as usize) << self.bits) + (value >> shift) as usize
    }

    pub(crate) fn values(self, bucket: usize) -> RangeInclusive<u64> {
        let shift = (bucket >> self.bits).saturating_sub(1);
        let first = ((bucket - (shift << self.bits)) as u64) << shift;
        first..=first + ((1 << shift) - 1)
    }
}

/// Where a percentile is known to be.
#[derive(Clone, Debug)]
pub(super) struct Bracket {
    pub(super) values: RangeInclusive<u64>,
    /// How many members of the series have those values.
    pub(super) count: u64,
    /// Its index among them, when they are sorted.
    pub(super) rank: u64,
}

impl Bracket {
    pub(super) fn exactly(value: u64) -> Self {
        Self { values: value..=value, count: 1, rank: 0 }
    }

    /// Finds the member at `rank` in a histogram, where `values` gives the range of a bucket.
    pub(super) fn in_histogram(
        counts: &[impl Copy + Into<u64>],
        mut rank: u64,
        values: impl Fn(usize) -> RangeInclusive<u64>,
    ) -> Self {
        for (bucket, count) in counts.iter().map(|&count| count.into()).enumerate() {
            if rank < count {
                return Self { values: values(bucket), count, rank };
            }
            rank -= count;
        }
        Self::exactly(*values(0).start())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Distribution {
    count: u64,
    sum: u64,
    min: u64,
    max: u64,
    /// The durations; or the counts of the buckets from `first_bucket` on.
    cells: Vec<u32>,
    first_bucket: u32,
    is_histogram: bool,
}

impl Default for Distribution {
    fn default() -> Self {
        let (count, sum, max, cells, first_bucket, is_histogram) = Default::default();
        Self { count, sum, min: u64::MAX, max, cells, first_bucket, is_histogram }
    }
}

impl Distribution {
    #[inline(always)]
    pub(crate) fn add(&mut self, value: u64, resolution: Resolution) {
        self.add_to_totals(value);
        self.keep(value, resolution);
    }

    /// Enough for a series whose percentiles are not wanted.
    #[inline(always)]
    pub(crate) fn add_to_totals(&mut self, value: u64) {
        self.count += 1;
        self.sum = self.sum.saturating_add(value);
        self.min = self.min.min(value);
        self.max = self.max.max(value);
    }

    #[inline(always)]
    fn keep(&mut self, value: u64, resolution: Resolution) {
        match u32::try_from(value) {
            _ if self.is_histogram => self.count_in(resolution.bucket(value), 1),
            Ok(short) if self.cells.len() < self.cells.capacity() => self.cells.push(short),
            _ => self.make_room_for(value, resolution),
        }
    }

    #[cold]
    fn make_room_for(&mut self, value: u64, resolution: Resolution) {
        let len = self.cells.len();
        if len < resolution.whole && value <= u32::MAX.into() {
            // Thousands of short lists that double spend much of the time in the allocator.
            let more = if len < 64 { 7 * len } else { len / 2 };
            self.cells.reserve_exact(more.clamp(1, resolution.whole - len));
        } else {
            self.become_histogram(resolution);
        }
        self.keep(value, resolution);
    }

    #[inline(always)]
    fn count_in(&mut self, bucket: usize, count: u32) {
        match self.cells.get_mut(bucket.wrapping_sub(self.first_bucket as usize)) {
            Some(cell) => *cell = cell.wrapping_add(count),
            None => self.widen_to(bucket, count),
        }
    }

    #[cold]
    fn widen_to(&mut self, bucket: usize, count: u32) {
        let old_first = self.first_bucket as usize;
        let first = old_first.min(bucket);
        let mut cells = vec![0; (old_first + self.cells.len()).max(bucket + 1) - first];
        cells[old_first - first..][..self.cells.len()].copy_from_slice(&self.cells);
        cells[bucket - first] = count;
        (self.cells, self.first_bucket) = (cells, first as u32);
    }

    #[cold]
    fn become_histogram(&mut self, resolution: Resolution) {
        let (first, last) = (resolution.bucket(self.min), resolution.bucket(self.max));
        let values = std::mem::replace(&mut self.cells, vec![0; last - first + 1]);
        (self.first_bucket, self.is_histogram) = (first as u32, true);
        values.into_iter().for_each(|value| self.count_in(resolution.bucket(value.into()), 1));
    }

    /// Adds another part of the same series.
    pub(super) fn merge(&mut self, other: Self, resolution: Resolution) {
        if self.count == 0 {
            *self = other;
            return;
        }
        self.count += other.count;
        self.sum = self.sum.saturating_add(other.sum);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        if !other.is_histogram && !self.is_histogram {
            return self.cells.extend(other.cells);
        }
        if !other.is_histogram {
            return other.cells.into_iter().for_each(|value| self.keep(value.into(), resolution));
        }
        if !self.is_histogram {
            self.become_histogram(resolution);
        }
        for (bucket, count) in
            (other.first_bucket as usize..).zip(other.cells).filter(|cell| cell.1 > 0)
        {
            self.count_in(bucket, count);
        }
    }

    /// Gives `each` every duration with 1, or the first value of every bucket with its count.
    pub(super) fn for_each(&self, resolution: Resolution, mut each: impl FnMut(u64, u64)) {
        for (bucket, &cell) in (self.first_bucket as usize..).zip(&self.cells) {
            if self.is_histogram {
                each(*resolution.values(bucket).start(), cell.into())
            } else {
                each(cell.into(), 1)
            }
        }
    }

    /// All but the percentiles.
    pub(super) fn totals(&self) -> Statistics {
        let Self { count, sum, max, .. } = *self;
        Statistics { count, sum, min: self.min.min(max), max, ..Statistics::default() }
    }

    /// Where the percentiles are, if `dropped` more members rank below these. One that falls among
    /// those is 0.
    pub(super) fn brackets(mut self, resolution: Resolution, dropped: u64) -> [Bracket; 3] {
        // Selecting one percentile leaves the higher ones to its right.
        let mut settled = 0;
        Statistics::PERCENTILES.map(|(_, percentile)| {
            let rank =
                (u128::from(self.count) + u128::from(dropped)) * u128::from(percentile) / 100;
            let Some(rank) = rank.checked_sub(dropped.into()).map(|rank| rank as u64) else {
                return Bracket::exactly(0);
            };
            if self.is_histogram && self.count > u32::MAX.into() {
                // A bucket's count may have wrapped.
                Bracket { values: self.min..=self.max, count: self.count, rank }
            } else if self.is_histogram {
                Bracket::in_histogram(&self.cells, rank, |cell| {
                    let values = resolution.values(cell + self.first_bucket as usize);
                    self.min.max(*values.start())..=self.max.min(*values.end())
                })
            } else if self.cells.is_empty() {
                Bracket::exactly(0)
            } else {
                let first = std::mem::replace(&mut settled, rank as usize);
                Bracket::exactly(
                    (*self.cells[first..].select_nth_unstable(settled - first).1).into(),
                )
            }
        })
    }
}
