//! A point in a log's time, as a user writes it.

use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use xray_fmt::parse_duration;

use crate::Error;
use crate::log::Clock;

/// A point in a log's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Written as `1.5s`.
    AfterStart(Duration),
    /// Written as `-200ms`.
    BeforeEnd(Duration),
    /// Nanoseconds since 1970. Written as `2027-01-02T07:43:21.5Z`, or with no offset for the
    /// local time zone.
    WallClock(u64),
}

/// Why text is not a [`When`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "expected a time after the log's start (1.5s), before its end (-200ms), \
     or on the wall clock (2027-01-02T07:43:21.5Z)"
)]
pub struct WhenError;

impl FromStr for When {
    type Err = WhenError;

    fn from_str(text: &str) -> Result<Self, WhenError> {
        if let Some(Ok(offset)) = text.strip_prefix('-').map(parse_duration) {
            return Ok(Self::BeforeEnd(offset));
        }
        if let Ok(offset) = parse_duration(text.strip_prefix('+').unwrap_or(text)) {
            return Ok(Self::AfterStart(offset));
        }
        let local = |_| TimeZone::system().to_timestamp(text.parse::<civil::DateTime>()?);
        let nanos =
            text.parse::<Timestamp>().or_else(local).map_err(|_| WhenError)?.as_nanosecond();
        Ok(Self::WallClock(nanos.clamp(0, u64::MAX.into()) as u64))
    }
}

impl When {
    /// The same as [`When::time`], but the later time where the wall clock has read this one twice.
    pub(super) fn last_time(self, clock: &Clock) -> Result<u64, Error> {
        let Self::WallClock(nanos) = self else { return self.time(clock) };
        clock.last_time_at(nanos).ok_or(Error::NoWallClock)
    }

    pub(super) fn time(self, clock: &Clock) -> Result<u64, Error> {
        match self {
            Self::AfterStart(offset) => Ok(clock.start.saturating_add(clock.ticks_in(offset))),
            Self::BeforeEnd(offset) => Ok(clock.end.saturating_sub(clock.ticks_in(offset))),
            Self::WallClock(nanos) => clock.time_at(nanos).ok_or(Error::NoWallClock),
        }
    }
}
