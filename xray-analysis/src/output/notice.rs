//! What a reader of any report should know about the log behind it.

use std::fmt;

use xray_fmt::Loss;

use super::labels::wall_clock_label;
use super::text::{Count, Text, readable_nanos};
use crate::Error;
use crate::log::{ClockStep, Damage, Log, MapMismatch, NamingProblem, Source};
use crate::walk::View;

/// Stretches of damage that get a notice each.
const LISTED_DAMAGE: usize = 5;
/// Steps of the wall clock that do.
const LISTED_STEPS: usize = 3;
/// Stalls get a notice if they take this many nanoseconds, and a hundredth of the log.
const LEAST_STALLS: u64 = 10_000_000;

/// Something that limits what a log can show. Its `Display` is a sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice<'log> {
    /// The recorder's own words.
    Remark(&'log str),
    /// The recorder lost this many entries, exits and events.
    Loss(Loss, u64),
    /// A threshold of this many nanoseconds dropped this many calls.
    Threshold(u64, u64),
    /// The tracer stalled threads for this many nanoseconds in all.
    Stalls(u64),
    /// The log lacks its last note.
    Unfinished,
    /// Bytes were skipped.
    Damage(&'log Damage),
    /// A YAML trace was read only up to this offset, for this reason.
    YamlDamage(usize, &'log str),
    /// This many further stretches were skipped, with this many bytes.
    MoreDamage(usize, usize),
    /// See [`Source::repeated_buffers`].
    RepeatedBuffers(u64),
    /// See [`Source::short_buffers`].
    ShortBuffers(u64),
    /// See [`Source::steps_back`].
    StepsBack(u64),
    /// The header's frequency is 0.
    NoFrequency,
    /// The map seems to be of another build.
    OtherBuild(&'log MapMismatch),
    /// See [`NamingProblem::NoMap`].
    NoMap(u32),
    /// See [`NamingProblem::WhichMap`].
    WhichMap(u32, &'log [String]),
    /// The wall clock jumped.
    ClockStep(ClockStep),
    /// It did so this many more times.
    MoreClockSteps(usize),
}

impl Source {
    /// Whether the file has all that its recorder meant to write, undamaged.
    pub fn is_intact(&self) -> bool {
        let has_end = self.recording.as_ref().is_none_or(|recording| recording.end.is_some());
        has_end && self.damage.is_empty() && self.yaml_damage().is_none() && self.short_buffers == 0
    }

    fn yaml_damage(&self) -> Option<&(usize, String)> {
        self.yaml.as_ref()?.damage.as_ref()
    }

    /// What limits this file.
    pub fn notices(&self) -> Vec<Notice<'_>> {
        let mut notices = Vec::new();
        if let Some(recording) = &self.recording {
            notices.extend(recording.remarks.iter().map(|remark| Notice::Remark(remark)));
            let losses = recording.losses.iter().filter(|(_, records)| **records > 0);
            notices.extend(losses.map(|(&cause, &records)| Notice::Loss(cause, records)));
            notices.extend(recording.end.is_none().then_some(Notice::Unfinished));
        }
        notices.extend(self.naming_problems.iter().map(|problem| match problem {
            NamingProblem::OtherBuild(mismatch) => Notice::OtherBuild(mismatch),
            NamingProblem::NoMap(object) => Notice::NoMap(*object),
            NamingProblem::WhichMap(object, maps) => Notice::WhichMap(*object, maps),
        }));
        notices.extend(self.clock_steps.iter().take(LISTED_STEPS).copied().map(Notice::ClockStep));
        let more_steps = self.clock_steps.len().saturating_sub(LISTED_STEPS);
        notices.extend((more_steps > 0).then_some(Notice::MoreClockSteps(more_steps)));
        notices
            .extend(self.yaml_damage().map(|(offset, fault)| Notice::YamlDamage(*offset, fault)));
        let (listed, more) = self.damage.split_at(self.damage.len().min(LISTED_DAMAGE));
        notices.extend(listed.iter().map(Notice::Damage));
        let more_bytes = more.iter().map(|damage| damage.bytes.len()).sum();
        let (overhead, clock) = (self.overhead, &self.clock);
        let stalled = clock.nanos(overhead.stalled);
        let stalls_matter =
            stalled >= LEAST_STALLS && overhead.stalled >= (clock.end - clock.start) / 100;
        let conditional = [
            (
                overhead.short_calls > 0,
                Notice::Threshold(clock.nanos(overhead.threshold), overhead.short_calls),
            ),
            (stalls_matter, Notice::Stalls(stalled)),
            (!more.is_empty(), Notice::MoreDamage(more.len(), more_bytes)),
            (self.repeated_buffers > 0, Notice::RepeatedBuffers(self.repeated_buffers)),
            (self.short_buffers > 0, Notice::ShortBuffers(self.short_buffers)),
            (self.steps_back > 0, Notice::StepsBack(self.steps_back)),
            (self.header.frequency == 0, Notice::NoFrequency),
        ];
        notices
            .extend(conditional.into_iter().filter_map(|(holds, notice)| holds.then_some(notice)));
        notices
    }
}

impl View<'_> {
    /// Why there are no calls in view, or `None` if there are some.
    pub fn why_no_calls(&self) -> Result<Option<&'static str>, Error> {
        if let Some(reason) = self.log().why_no_calls() {
            return Ok(Some(reason));
        }
        let mut has_calls = !self.is_filtered() || self.has_calls()?;
        if !has_calls {
            self.async_calls(|_| has_calls = true)?;
        }
        Ok((!has_calls).then_some("no call passes the filters"))
    }
}

impl Log {
    /// Why the log has no calls at all, or `None` if it has some.
    pub fn why_no_calls(&self) -> Option<&'static str> {
        if self.called_functions() > 0 {
            return None;
        }
        let sources = self.sources().iter();
        Some(if sources.clone().any(|source| !source.damage.is_empty()) {
            "no calls are in the intact part of the log"
        } else if sources.clone().all(|source| source.recording.is_none()) {
            "the log has no calls; clang's runtime leaves out those under 5 µs, unless \
             func_duration_threshold_us=0 is set"
        } else if self.remarks().next().is_some()
            || !self.losses().is_empty()
            || self.budget_drops().next().is_some()
        {
            "the log has no calls; see the notes above"
        } else if self.functions().is_empty() {
            "the log has no calls, since the program has no traced function: put #[xray] on some"
        } else {
            "the log has no calls: no function with #[xray] ran while it was patched and recorded"
        })
    }
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Remark(text) => Text(text).fmt(f),
            Self::Loss(cause, records) => {
                write!(f, "lost {} ({cause}): {}", Count(records, "record"), explain(cause))
            }
            Self::Threshold(nanos, calls) => write!(
                f,
                "a threshold of {} dropped {}; they are counted, but their time is in their \
                 callers' self time, and figures marked <, ≤ or ≥ are bounds",
                readable_nanos(nanos as f64),
                Count(calls, "call"),
            ),
            Self::Stalls(nanos) => write!(
                f,
                "the tracer itself stalled threads for {}; no call's duration includes that",
                readable_nanos(nanos as f64),
            ),
            Self::Unfinished => f.write_str(
                "the log has no end: it is still being written, or was cut short; \
                 calls that were open are shown as cut",
            ),
            Self::Damage(Damage { bytes, fault }) if bytes.is_empty() => {
                write!(f, "at byte {}, {fault}", bytes.start)
            }
            Self::Damage(Damage { bytes, fault }) => {
                let size = Count(bytes.len() as u64, "byte");
                write!(f, "skipped {size} at byte {}: {fault}", bytes.start)
            }
            Self::YamlDamage(offset, fault) => {
                write!(f, "skipped all from byte {offset} on: {}", Text(fault))
            }
            Self::MoreDamage(places, bytes) => write!(
                f,
                "skipped {} in {}; `xray fdr-dump` lists them",
                Count(bytes as u64, "byte"),
                Count(places as u64, "more place"),
            ),
            Self::RepeatedBuffers(buffers) => {
                write!(f, "ignored {} that the log has twice", Count(buffers, "buffer"))
            }
            Self::ShortBuffers(buffers) => write!(
                f,
                "clang's runtime cut 16 bytes for each typed event off the end of {}; \
                 calls that may have ended there are shown as cut",
                Count(buffers, "buffer"),
            ),
            Self::StepsBack(steps) => write!(
                f,
                "the clock went backwards {}; calls across such a step seem shorter than they were",
                Count(steps, "time"),
            ),
            Self::OtherBuild(MapMismatch { map, function, problem }) => write!(
                f,
                "`{}` seems to be from another build, so names may be wrong: function {function} \
                 {problem}; give -m the very binary that wrote the log",
                Text(map),
            ),
            Self::NoMap(0) => f.write_str(
                "the program's own functions have no names; give the program with another -m",
            ),
            Self::NoMap(library) => write!(
                f,
                "the functions of shared library {library} have no names; give the library with another -m"
            ),
            Self::WhichMap(object, maps) => write!(
                f,
                "the functions of object {object} have no names, since the log does not show which of `{}` it is, \
                 if any; say so with -m {object}=FILE (the program is 0, and its libraries count from 1 in \
                 the order of their initialisation, which LD_DEBUG=files shows)",
                Text(&maps.join("`, `")),
            ),
            Self::ClockStep(ClockStep { nanos, unix_nanos }) => {
                let size = readable_nanos(nanos.unsigned_abs() as f64);
                match nanos {
                    ..0 => write!(f, "the wall clock was stepped back by {size}")?,
                    _ => write!(
                        f,
                        "the wall clock was stepped forward by {size}, or the machine slept"
                    )?,
                }
                match unix_nanos.and_then(wall_clock_label) {
                    Some(time) => write!(f, ", just before {time}; durations are not affected"),
                    None => f.write_str(
                        ", at an unknown time; wall-clock times go by the clock as it was at the log's end",
                    ),
                }
            }
            Self::MoreClockSteps(steps) => write!(
                f,
                "the wall clock jumped {}; `xray info -f json` lists them",
                Count(steps as u64, "more time"),
            ),
            Self::NoFrequency => {
                f.write_str("the log does not give its clock's frequency, so times are in ticks")
            }
        }
    }
}

fn explain(cause: Loss) -> &'static str {
    match cause {
        Loss::Overwritten => "the flight recorder keeps only the recent past",
        Loss::Stalled => "the disk, or the command that read them, did not keep up",
        Loss::SizeLimit => "the log reached its size limit",
        Loss::Reentered => "a signal handler interrupted the recording of another record",
        Loss::TooDeep => "calls were nested deeper than the recorder's limit",
        Loss::NoBuffer => "there were too many threads, or a thread had all but ended",
    }
}
