//! Arithmetic on ticks that neither overflows nor loses precision.

use xray_fmt::Moment;

pub(super) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Ticks in a second, which is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rate(u64);

impl Rate {
    /// Without a frequency, a tick counts as a nanosecond.
    #[inline]
    pub(super) fn new(frequency: u64) -> Self {
        Self(if frequency == 0 { NANOS_PER_SECOND } else { frequency })
    }

    #[inline]
    pub(super) fn get(self) -> u64 {
        self.0
    }

    /// `ticks` to the nearest nanosecond.
    #[inline]
    pub(super) fn nanos(self, ticks: u64) -> u64 {
        let halves = u128::from(ticks) * u128::from(2 * NANOS_PER_SECOND) / u128::from(self.0);
        halves.div_ceil(2).try_into().unwrap_or(u64::MAX)
    }

    /// `nanos` in ticks, rounded down.
    pub(super) fn ticks(self, nanos: u64) -> u64 {
        scale(nanos, self.0, NANOS_PER_SECOND)
    }

    /// The wall clock at `time`, if it kept to this rate between then and `known`.
    #[inline]
    pub(super) fn unix_nanos(self, known: Moment, time: u64) -> u64 {
        shift(known.unix_nanos, known.ticks, time, |ticks| self.nanos(ticks))
    }
}

/// `base`, moved by the converted distance from `from` to `to`.
#[inline]
pub(super) fn shift(base: u64, from: u64, to: u64, convert: impl Fn(u64) -> u64) -> u64 {
    let distance = convert(to.abs_diff(from));
    if to >= from { base.saturating_add(distance) } else { base.saturating_sub(distance) }
}

#[inline]
pub(super) fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let scaled = u128::from(value) * u128::from(numerator) / u128::from(denominator);
    scaled.try_into().unwrap_or(u64::MAX)
}
