//! What the notes about the whole log have said so far.

use std::collections::{BTreeMap, VecDeque};

use xray_fmt::{FunctionId, Moment, Note};

use crate::log::Clock;
use crate::sums::Interval;

/// The recorder notes throttling about ten times a second at most.
const KEPT_THROTTLINGS: usize = 1024;

pub(super) struct LogNotes {
    pub(super) pid: u32,
    /// The latest reading of both clocks.
    reading: Moment,
    /// The latest `throttled` notes.
    pub(super) throttled: VecDeque<Note<'static>>,
    /// For each function that the budget has unpatched in the open interval: since when, and until when.
    pub(super) dropped: BTreeMap<FunctionId, (u64, Option<u64>)>,
    /// The `except` of the `compiled` note, if there is one.
    pub(super) annotated: Option<String>,
    /// The remarks of the whole log, and the losses of the open interval.
    pub(super) interval: Interval,
}

impl LogNotes {
    pub(super) fn new(pid: u32) -> Self {
        let (throttled, dropped, annotated, interval) = Default::default();
        let reading = Moment { ticks: 0, unix_nanos: 0 };
        Self { pid, reading, throttled, dropped, annotated, interval }
    }

    pub(super) fn add(&mut self, note: Note<'_>) {
        match note {
            Note::Log { start: moment, .. } | Note::Clock(moment) | Note::End(moment) => {
                self.reading = moment;
            }
            Note::Compiled { except } => self.annotated = Some(except.to_owned()),
            Note::Remark(text) => self.interval.remark(text),
            Note::Loss { cause, records } => {
                let lost = self.interval.losses.entry(cause.to_string()).or_default();
                *lost = lost.saturating_add(records);
            }
            Note::Throttled { from, to, nanos } => {
                self.throttled.push_back(Note::Throttled { from, to, nanos });
                self.throttled.drain(..self.throttled.len().saturating_sub(KEPT_THROTTLINGS));
            }
            Note::Dropped { function, from, until } => {
                _ = self.dropped.insert(function, (from, until))
            }
            _ => {}
        }
    }

    /// Ends the interval, and returns its remarks and losses.
    pub(super) fn take(&mut self) -> Interval {
        self.dropped.retain(|_, (_, until)| until.is_none());
        let next = Interval { remarks: self.interval.remarks.clone(), ..Interval::default() };
        std::mem::replace(&mut self.interval, next)
    }

    pub(super) fn moment(&self, clock: &Clock, ticks: u64) -> Moment {
        let (known, distance) =
            (self.reading.unix_nanos, clock.nanos(ticks.abs_diff(self.reading.ticks)));
        let unix_nanos = match ticks >= self.reading.ticks {
            true => known.saturating_add(distance),
            false => known.saturating_sub(distance),
        };
        Moment { ticks, unix_nanos }
    }
}
