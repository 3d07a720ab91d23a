//! Exact percentiles of many series of durations, in memory that does not grow with their length.
//!
//! A first pass over the log puts each series in a [`Distribution`]. A short series is kept whole.
//! A long one becomes a histogram, which tells which bucket each percentile is in; then [`settle`]
//! reads the log again, and keeps only what falls in those buckets.

mod distribution;
mod settle;

pub(crate) use self::distribution::{Distribution, Resolution};
pub(crate) use self::settle::{Sieve, settle};

/// Statistics of a series of durations, in ticks. All are 0 for an empty series.
///
/// A percentile is a member of the series: the one at index `n × p`, rounded down, when they are
/// sorted. That is how `llvm-xray` takes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

impl Summary {
    const PERCENTILES: [u64; 3] = [50, 90, 99];

    fn percentile_mut(&mut self, which: usize) -> &mut u64 {
        match which {
            0 => &mut self.median,
            1 => &mut self.p90,
            _ => &mut self.p99,
        }
    }
}
