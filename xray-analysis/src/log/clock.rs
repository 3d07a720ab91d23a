//! Turns ticks into time.

use std::time::Duration;

use xray_fmt::Moment;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// The clock of a [`crate::Log`]. All times and durations in this crate are in its ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// Ticks in a second, or 0 if the log does not say.
    pub frequency: u64,
    /// When the log begins. Relative times count from here.
    pub start: u64,
    /// When it ends.
    pub end: u64,
    /// Ties the ticks to the wall clock. Only xray's own logs have it.
    pub anchor: Option<Moment>,
}

impl Clock {
    /// `ticks` in seconds. Without a frequency they stay ticks, as in `llvm-xray`.
    pub fn seconds(&self, ticks: u64) -> f64 {
        ticks as f64 / self.frequency.max(1) as f64
    }

    /// `ticks` to the nearest nanosecond. Without a frequency, a tick counts as one.
    #[inline]
    pub fn nanos(&self, ticks: u64) -> u64 {
        let halves = u128::from(ticks) * u128::from(2 * NANOS_PER_SECOND) / u128::from(self.rate());
        halves.div_ceil(2).try_into().unwrap_or(u64::MAX)
    }

    /// The same, rounded down, in two parts that cannot overflow.
    #[inline]
    pub(crate) fn seconds_and_nanos(&self, ticks: u64) -> (u64, u32) {
        (ticks / self.rate(), scale(ticks % self.rate(), NANOS_PER_SECOND, self.rate()) as u32)
    }

    /// `nanos` in ticks, rounded down. Without a frequency, a tick counts as one.
    pub fn ticks(&self, nanos: u64) -> u64 {
        scale(nanos, self.rate(), NANOS_PER_SECOND)
    }

    /// The same for a `Duration`.
    pub fn ticks_in(&self, duration: Duration) -> u64 {
        self.ticks(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    /// Ticks from the start of the log to `time`.
    #[inline]
    pub fn since_start(&self, time: u64) -> u64 {
        time.saturating_sub(self.start)
    }

    /// Nanoseconds from 1970 to `time`, if the log is tied to the wall clock.
    pub fn unix_nanos(&self, time: u64) -> Option<u64> {
        let Moment { ticks, unix_nanos } = self.anchor?;
        Some(shift(unix_nanos, ticks, time, |ticks| self.nanos(ticks)))
    }

    /// The time at `unix_nanos` from 1970, if the log is tied to the wall clock.
    pub fn time_at(&self, unix_nanos: u64) -> Option<u64> {
        let anchor = self.anchor?;
        Some(shift(anchor.ticks, anchor.unix_nanos, unix_nanos, |nanos| self.ticks(nanos)))
    }

    #[inline]
    fn rate(&self) -> u64 {
        if self.frequency == 0 { NANOS_PER_SECOND } else { self.frequency }
    }
}

/// Moves the times of one log onto the clock of another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rebase {
    from: u64,
    to: u64,
    /// New ticks in an old one, with [`Rebase::FRACTION_BITS`] binary places.
    ratio: u64,
}

impl Rebase {
    const FRACTION_BITS: u32 = 44;

    /// `None` if the times can stay as they are. Logs that are not tied to the wall clock are
    /// taken to count from the same moment, as those of one machine do.
    pub(crate) fn between(old: &Clock, new: &Clock) -> Option<Self> {
        let (from, to) = old
            .anchor
            .and_then(|anchor| Some((anchor.ticks, new.time_at(anchor.unix_nanos)?)))
            .unwrap_or((0, 0));
        let ratio = scale(1 << Self::FRACTION_BITS, new.rate(), old.rate());
        (from != to || old.rate() != new.rate()).then_some(Self { from, to, ratio })
    }

    #[inline]
    pub(crate) fn apply(&self, time: u64) -> u64 {
        shift(self.to, self.from, time, |ticks| scale(ticks, self.ratio, 1 << Self::FRACTION_BITS))
    }
}

/// `base`, moved by the converted distance from `from` to `to`.
#[inline]
fn shift(base: u64, from: u64, to: u64, convert: impl Fn(u64) -> u64) -> u64 {
    let distance = convert(to.abs_diff(from));
    if to >= from { base.saturating_add(distance) } else { base.saturating_sub(distance) }
}

#[inline]
fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let scaled = u128::from(value) * u128::from(numerator) / u128::from(denominator);
    scaled.try_into().unwrap_or(u64::MAX)
}
