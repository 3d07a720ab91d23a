//! The times of a call, or the sums of those of many.

use std::ops::AddAssign;

use crate::log::Clock;

/// The times of a call, or the sums of those of many, in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// The duration, with the callees.
    pub total: u64,
    /// The self time: the part of the duration outside the callees, and outside `unknown`.
    pub own: u64,
    /// The part for which records are missing, and this is the innermost call known to be open.
    pub unknown: u64,
}

impl Times {
    /// The same times in nanoseconds.
    pub fn in_nanos(self, clock: &Clock) -> Self {
        self.combine(self, |ticks, _| clock.nanos(ticks))
    }

    /// The self time and the unknown time together.
    #[inline(always)]
    pub(crate) fn outside_callees(self) -> u64 {
        self.own.saturating_add(self.unknown)
    }

    /// The times that nearly all calls lack, which a hot loop keeps out of its way.
    #[inline(always)]
    pub(crate) fn rare(self) -> Option<Self> {
        Some(Self { total: 0, own: 0, ..self }).filter(|rare| *rare != Self::default())
    }

    #[inline(always)]
    fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            total: with(self.total, other.total),
            own: with(self.own, other.own),
            unknown: with(self.unknown, other.unknown),
        }
    }
}

/// It saturates, since the times in a damaged log can be anything.
impl AddAssign for Times {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}
