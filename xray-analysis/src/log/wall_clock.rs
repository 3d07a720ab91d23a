//! Ties a log's ticks to the wall clock, which drifts against them and can be stepped.

use xray_fmt::Moment;

use super::rate::{Rate, scale, shift};

/// The clocks have been stepped against each other if they part by more than this many nanoseconds,
/// which is longer than a reading of both takes on a busy machine...
const LEAST_STEP: u64 = 10_000_000;
/// ...and by more than one part in this many. ntpd slews by up to half of that.
const GREATEST_DRIFT: u64 = 1000;

/// A jump of the wall clock against the log's clock. It was stepped, or the machine slept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClockStep {
    /// Nanoseconds that it jumped forward, or back if negative.
    pub nanos: i64,
    /// Nanoseconds from 1970 to just after the jump, unless the log does not say when that was.
    pub unix_nanos: Option<u64>,
}

/// The wall clock as a line through some moments, which goes on at the log's own rate at both ends.
/// A step is a stretch of one tick.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct WallClock {
    /// At least one, with rising ticks.
    points: Vec<Moment>,
    rate: Rate,
}

/// What a log says of both clocks.
pub(super) struct Readings<'a> {
    pub(super) start: Moment,
    /// Those of a stream's `clock` notes.
    pub(super) between: &'a [Moment],
    pub(super) end: Option<Moment>,
    /// The time from which a flight recorder has kept its records.
    pub(super) kept_from: u64,
}

impl WallClock {
    pub(super) fn new(readings: Readings<'_>, rate: Rate) -> (Self, Vec<ClockStep>) {
        let Readings { start, between, end, kept_from } = readings;
        let (mut clock, mut steps) = (Self { points: vec![start], rate }, Vec::new());
        if let ([], Some(end)) = (between, end) {
            // A snapshot's records can be days after its first reading, but are close to its last.
            let by_end = |ticks| Moment { ticks, unix_nanos: rate.unix_nanos(end, ticks) };
            if let Some(nanos) = clock.step_before(end) {
                steps.push(ClockStep { nanos, unix_nanos: None });
                clock.points = vec![by_end(start.ticks)];
            }
            clock.extend([by_end(kept_from.min(end.ticks)), end]);
            return (clock, steps);
        }
        for &reading in between.iter().chain(&end) {
            // A stream reads the clocks as soon as it notices a step.
            if let Some(nanos) = clock.step_before(reading) {
                steps.push(ClockStep { nanos, unix_nanos: Some(reading.unix_nanos) });
                clock.extend([clock.moment(reading.ticks - 1)]);
            }
            clock.extend([reading]);
        }
        (clock, steps)
    }

    /// Nanoseconds that the wall clock has jumped between the last point and `reading`.
    fn step_before(&self, reading: Moment) -> Option<i64> {
        let elapsed = reading.ticks.checked_sub(self.last().ticks).filter(|&ticks| ticks > 0)?;
        let step = reading.unix_nanos.wrapping_sub(self.unix_nanos(reading.ticks)) as i64;
        let most_drift = LEAST_STEP + self.rate.nanos(elapsed) / GREATEST_DRIFT;
        (step.unsigned_abs() > most_drift).then_some(step)
    }

    /// Adds those of `moments` that are later than all before them.
    pub(super) fn extend(&mut self, moments: impl IntoIterator<Item = Moment>) {
        for moment in moments {
            if moment.ticks > self.last().ticks {
                self.points.push(moment);
            }
        }
    }

    pub(super) fn points(&self) -> &[Moment] {
        &self.points
    }

    #[inline]
    pub(super) fn last(&self) -> Moment {
        self.points[self.points.len() - 1]
    }

    pub(super) fn moment(&self, ticks: u64) -> Moment {
        Moment { ticks, unix_nanos: self.unix_nanos(ticks) }
    }

    pub(super) fn unix_nanos(&self, time: u64) -> u64 {
        match self.around(self.points.partition_point(|point| point.ticks <= time)) {
            Ok([from, to]) => shift(from.unix_nanos, from.unix_nanos, to.unix_nanos, |nanos| {
                scale(nanos, time - from.ticks, to.ticks - from.ticks)
            }),
            Err(nearest) => self.rate.unix_nanos(nearest, time),
        }
    }

    /// The first time at which the wall clock reads `unix_nanos` or more.
    pub(super) fn first_time_at(&self, unix_nanos: u64) -> u64 {
        let next = self.points.iter().position(|point| point.unix_nanos >= unix_nanos);
        self.time_before_point(next.unwrap_or(self.points.len()), unix_nanos)
    }

    /// The last time at which it reads that or less. After a step back, it reads some times twice.
    pub(super) fn last_time_at(&self, unix_nanos: u64) -> u64 {
        let previous = self.points.iter().rposition(|point| point.unix_nanos <= unix_nanos);
        self.time_before_point(previous.map_or(0, |index| index + 1), unix_nanos)
    }

    /// The time of `unix_nanos`, which the clock rises through just before the point at `next`.
    fn time_before_point(&self, next: usize, unix_nanos: u64) -> u64 {
        match self.around(next) {
            Ok([from, to]) => {
                let (part, whole) = (unix_nanos - from.unix_nanos, to.unix_nanos - from.unix_nanos);
                from.ticks + scale(to.ticks - from.ticks, part, whole)
            }
            Err(nearest) => {
                shift(nearest.ticks, nearest.unix_nanos, unix_nanos, |nanos| self.rate.ticks(nanos))
            }
        }
    }

    /// The point at `next` and the one before it, or the only one of them that there is.
    fn around(&self, next: usize) -> Result<[Moment; 2], Moment> {
        match (self.points[..next].last(), self.points.get(next)) {
            (Some(&from), Some(&to)) => Ok([from, to]),
            (None, _) => Err(self.points[0]),
            (_, None) => Err(self.last()),
        }
    }
}
