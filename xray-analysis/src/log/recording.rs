//! What one of xray's own logs says about itself in its notes.

use std::collections::BTreeMap;
use std::ops::Range;

use xray_fmt::{Loss, Moment, Note};

/// What only xray's own logs say about themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recording {
    /// The machine that it was made on.
    pub host: String,
    /// The traced program.
    pub program: String,
    /// The id that all the logs of one `xray record` have.
    pub run: Option<String>,
    /// When recording began, on the file's own clock.
    pub start: Moment,
    /// When it ended, unless the log was cut short.
    pub end: Option<Moment>,
    /// The readings of both clocks in between.
    pub readings: Vec<Moment>,
    /// What the recorder wants each report to pass on.
    pub remarks: Vec<String>,
    /// How many entries, exits and events are missing, by cause.
    pub losses: BTreeMap<Loss, u64>,
    /// The names of the types of typed events.
    pub event_types: BTreeMap<u16, String>,
    /// How often threads measured their use of the CPU, in nanoseconds, if they did.
    pub sampling_period: Option<u64>,
    /// When the cgroup's CPU quota was throttling, in order, on the file's own clock.
    pub throttled: Vec<Range<u64>>,
}

impl Recording {
    /// Notes that do not parse are passed over, so that a later version can add keywords.
    pub(super) fn from_notes(payloads: &[&[u8]]) -> Option<Self> {
        let mut notes = payloads.iter().filter_map(|payload| Note::parse(payload).ok());
        let Note::Log { start, host, program } = notes.next()? else { return None };
        let (run, end, readings, remarks, losses, event_types, sampling_period, throttled) =
            Default::default();
        let (host, program) = (host.to_owned(), program.to_owned());
        let mut recording = Self {
            host,
            program,
            run,
            start,
            end,
            readings,
            remarks,
            losses,
            event_types,
            sampling_period,
            throttled,
        };
        for note in notes {
            match note {
                Note::Run(id) => recording.run = Some(id.to_owned()),
                Note::EventType { id, name } => {
                    drop(recording.event_types.insert(id, name.to_owned()))
                }
                Note::Remark(text) => recording.remarks.push(text.to_owned()),
                Note::Loss { cause, records } => {
                    let lost = recording.losses.entry(cause).or_default();
                    *lost = lost.saturating_add(records);
                }
                Note::Clock(moment) => recording.readings.push(moment),
                Note::End(moment) => recording.end = Some(moment),
                Note::Sampled(period) => recording.sampling_period = Some(period),
                Note::Throttled { from, to, .. } => recording.throttled.push(from..to),
                _ => {}
            }
        }
        recording.throttled.sort_by_key(|during| during.start);
        Some(recording)
    }

    /// Whether a flight recorder has written newer records over its first.
    pub(super) fn is_overwritten(&self) -> bool {
        self.losses.get(&Loss::Overwritten).is_some_and(|&records| records > 0)
    }
}
