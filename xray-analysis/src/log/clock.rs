//! Turns ticks into time.

use std::time::Duration;

use super::rate::{NANOS_PER_SECOND, Rate, scale, shift};
use super::wall_clock::WallClock;

/// The clock of a [`crate::Log`]. All times and durations in this crate are in its ticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clock {
    /// Ticks in a second, or 0 if the log does not say.
    pub frequency: u64,
    /// When recording began. Relative times count from here.
    pub start: u64,
    /// From when the log has the records of all threads. It is later than `start` once a flight
    /// recorder has overwritten some.
    pub covered_from: u64,
    /// When the log ends.
    pub end: u64,
    /// Only xray's own logs are tied to the wall clock.
    pub(super) wall: Option<WallClock>,
}

impl Clock {
    /// `ticks` in seconds. Without a frequency they stay ticks, as in `llvm-xray`.
    pub fn seconds(&self, ticks: u64) -> f64 {
        ticks as f64 / self.frequency.max(1) as f64
    }

    /// `ticks` to the nearest nanosecond. Without a frequency, a tick counts as one.
    #[inline]
    pub fn nanos(&self, ticks: u64) -> u64 {
        self.rate().nanos(ticks)
    }

    /// The same, rounded down, in two parts that cannot overflow.
    #[inline]
    pub(crate) fn seconds_and_nanos(&self, ticks: u64) -> (u64, u32) {
        let rate = self.rate().get();
        (ticks / rate, scale(ticks % rate, NANOS_PER_SECOND, rate) as u32)
    }

    /// `nanos` in ticks, rounded down. Without a frequency, a tick counts as one.
    pub fn ticks(&self, nanos: u64) -> u64 {
        self.rate().ticks(nanos)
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

    /// Ticks for which the log has the records of all threads.
    pub fn covered(&self) -> u64 {
        self.end.saturating_sub(self.covered_from)
    }

    /// What the wall clock read at `time`, in nanoseconds from 1970, if the log is tied to it.
    pub fn unix_nanos(&self, time: u64) -> Option<u64> {
        Some(self.wall.as_ref()?.unix_nanos(time))
    }

    /// The same by the wall clock as it was last read, for timelines: it never goes back, and
    /// keeps durations as they are.
    #[inline]
    pub(crate) fn steady_unix_nanos(&self, time: u64) -> Option<u64> {
        Some(self.rate().unix_nanos(self.wall.as_ref()?.last(), time))
    }

    /// The first time at which the wall clock reached `unix_nanos`, if the log is tied to it.
    pub fn time_at(&self, unix_nanos: u64) -> Option<u64> {
        Some(self.wall.as_ref()?.first_time_at(unix_nanos))
    }

    /// The last time at which it had not passed that. The two differ after a step back.
    pub fn last_time_at(&self, unix_nanos: u64) -> Option<u64> {
        Some(self.wall.as_ref()?.last_time_at(unix_nanos))
    }

    #[inline]
    fn rate(&self) -> Rate {
        Rate::new(self.frequency)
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
        let to = old.unix_nanos(old.covered_from).and_then(|unix_nanos| new.time_at(unix_nanos));
        let (from, to) = to.map_or((0, 0), |to| (old.covered_from, to));
        let ratio = scale(1 << Self::FRACTION_BITS, new.rate().get(), old.rate().get());
        (from != to || old.rate() != new.rate()).then_some(Self { from, to, ratio })
    }

    #[inline]
    pub(crate) fn apply(&self, time: u64) -> u64 {
        shift(self.to, self.from, time, |ticks| scale(ticks, self.ratio, 1 << Self::FRACTION_BITS))
    }
}
