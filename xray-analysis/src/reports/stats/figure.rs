//! Figures that may be only bounds, since a threshold or the budget has dropped calls.

use serde::{Serialize, Serializer};

/// How a [`Figure`]'s value stands to the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bound {
    /// It is the truth.
    #[default]
    Exact,
    /// The truth is less, and the value is the threshold.
    Below,
    /// The truth is no more.
    AtMost,
    /// The truth is no less.
    AtLeast,
    /// It is true of the calls in the log, and the budget dropped others. The truth can be anything.
    Partial,
}

/// A count or a time. In JSON an exact one is a number, and a bound is such as `{"below": 1000}`,
/// so that no program takes it for exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figure {
    /// The number.
    pub value: u64,
    /// What it says of the truth.
    pub bound: Bound,
}

impl Figure {
    /// An exact figure, unless it `is_partial`.
    pub fn at_least_if(is_partial: bool, value: u64) -> Self {
        Self { value, bound: if is_partial { Bound::AtLeast } else { Bound::Exact } }
    }
}

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let key = match self.bound {
            Bound::Exact => return serializer.serialize_u64(self.value),
            Bound::Below => "below",
            Bound::AtMost => "at_most",
            Bound::AtLeast => "at_least",
            Bound::Partial => "partial",
        };
        serializer.collect_map([(key, self.value)])
    }
}
