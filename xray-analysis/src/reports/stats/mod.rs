//! Exact percentiles of many series of durations, in memory that does not grow with their length.
//!
//! A first pass over the log puts each series in a [`Distribution`]. A short series is kept whole.
//! A long one becomes a histogram, which tells which bucket each percentile is in; then [`Series`]
//! reads the log again, and keeps only what falls in those buckets.

mod distribution;
mod dropped;
mod figure;
mod histogram;
mod series;
mod settle;
mod statistics;

pub(crate) use self::distribution::{Distribution, Resolution};
pub use self::dropped::Dropped;
pub(crate) use self::dropped::DroppedCalls;
pub use self::figure::{Bound, Figure};
pub use self::histogram::Histogram;
pub(crate) use self::series::{Series, SeriesSieve};
pub use self::statistics::{Statistic, Statistics};
