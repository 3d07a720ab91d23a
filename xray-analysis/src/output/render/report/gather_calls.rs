//! Puts the kept calls of a log into words.

use std::cell::OnceCell;

use super::super::{cause, slowest};
use super::data::{self, Name, Role};
use crate::log::{FunctionIndex, Log};
use crate::output::json;
use crate::output::labels::cut_label;
use crate::output::text::{self, Count, Text};
use crate::reports::{
    CallSite, CauseKind, Ending, Histogram, KeptCall, Lane, Owner, Place, SlowCall, Standing,
    Timeline,
};
use crate::walk::View;

/// A longer text loses its middle, so that none can crowd out the rest of a page.
const LONGEST_TEXT: usize = 8192;
/// The events of a lane share this many bytes, but each may have [`LEAST_EVENT_BYTES`].
const EVENT_BYTES: usize = 128 << 10;
const LEAST_EVENT_BYTES: usize = 100;
const MOST_PLACES: usize = 30;
const MOST_CAUSES: usize = 30;

pub(super) fn clip(text: String) -> String {
    text::clip(text, LONGEST_TEXT)
}

/// Makes the name of each function once.
pub(super) struct Namer<'log> {
    pub(super) log: &'log Log,
    counts_polls: bool,
    names: Vec<OnceCell<Name>>,
}

impl<'log> Namer<'log> {
    pub(super) fn new(view: &View<'log>) -> Self {
        let names = vec![OnceCell::new(); view.log().functions().len()];
        Self { log: view.log(), counts_polls: view.counts_polls(), names }
    }

    pub(super) fn function(&self, function: FunctionIndex) -> Name {
        let name = || clip(self.log.row_label(function, self.counts_polls)).into();
        Name::clone(self.names[function.get()].get_or_init(name))
    }

    fn arguments(&self, site: &CallSite) -> String {
        clip(self.log.arguments_label(site.function, &site.arguments))
    }

    fn nanos(&self, ticks: u64) -> u64 {
        self.log.clock().nanos(ticks)
    }

    pub(super) fn call(&self, call: &KeptCall<'_>) -> data::Call {
        let ending = match call.ending {
            Ending::Complete => None,
            Ending::Cut(cut) => Some(format!("cut: {}", cut_label(cut))),
            Ending::Cancelled => Some("cancelled".to_owned()),
        };
        let result = call.result.as_ref().map(|result| Text(&result.to_string()).to_string());
        let thread = call.thread.map(|thread| clip(self.log.thread_label(thread)));
        let bucket = Histogram::bucket(call.duration.saturating_sub(call.queued));
        data::Call {
            function: self.function(call.site.function),
            arguments: self.arguments(&call.site),
            outcome: clip(Vec::from_iter(result.into_iter().chain(ending)).join(", ")),
            thread: thread.unwrap_or_default().into(),
            start: json::time(self.log, call.start),
            duration: self.nanos(call.duration),
            queued: self.nanos(call.queued),
            bucket: (!matches!(call.ending, Ending::Cut(_))).then_some(bucket),
            role: match call.standing {
                Standing::Outlier(excess) => Role::Outlier(self.nanos(excess)),
                Standing::Unfinished => Role::Unfinished,
                Standing::Slowest => Role::Slowest,
                Standing::Other => Role::Other,
            },
            explanation: call.explanation.as_ref().map(|it| self.explanation(&it.0, &it.1).into()),
        }
    }

    fn explanation(&self, call: &SlowCall<'_>, timeline: &Timeline<'_>) -> data::Explanation {
        let log = self.log;
        let name = |function: Option<FunctionIndex>| function.map(|it| self.function(it));
        let causes = cause::in_nanos(log, call).into_iter().take(MOST_CAUSES).map(|(time, it)| {
            let faults = (it.page_faults > 0).then_some(Count(it.page_faults, "page fault"));
            let faults = faults.map(|faults| format!(", {faults}")).unwrap_or_default();
            let detail = clip(cause::sleep(it.system_call) + &faults);
            data::Cause {
                kind: it.kind,
                time,
                function: name(it.function),
                detail,
                by: name(it.by()),
            }
        });
        let places = call.shares.iter().take(MOST_PLACES).map(|share| data::Place {
            function: name(function_of(share.place)),
            is_partial: function_of(share.place)
                .is_some_and(|it| log.was_dropped(it, call.start..=call.end)),
            is_waiting: matches!(share.place, Place::Waiting(_)),
            time: self.nanos(share.time),
            calls: share.calls,
            typical: slowest::has_typical_places(call)
                .then(|| (self.nanos(share.typical_time), share.typical_calls)),
        });
        let wakes = timeline.wakes.iter().map(|wake| {
            let by = wake.thread.map_or("an untraced thread".to_owned(), |it| log.thread_label(it));
            let text = format!("{} by {by}", if wake.is_spawn { "spawned" } else { "woken" });
            let during = [wake.time, wake.resumed].map(|time| self.offset(call, time));
            data::Wake { during, from: wake.from, to: wake.to, text: clip(text).into() }
        });
        let callers =
            call.callers.iter().map(|it| (self.function(it.function), self.arguments(it)));
        let meanwhile = slowest::meanwhile(log, call).into_rows().into_iter();
        let (sentence, root_cause) = self.cause(call);
        data::Explanation {
            verdict: slowest::verdict(log, call),
            cause: clip(sentence),
            root_cause,
            whereabouts: clip(slowest::whereabouts(log, call)),
            length: self.offset(call, call.end),
            callers: callers.collect(),
            more_callers: call.depth - call.callers.len(),
            causes: causes.filter(|_| call.has_causes()).collect(),
            places: places.collect(),
            meanwhile: meanwhile.map(|row| row.into_iter().map(clip).collect()).collect(),
            lanes: timeline.lanes.iter().map(|lane| self.lane(call, lane)).collect(),
            wakes: wakes.collect(),
        }
    }

    /// The cause of `call` in a sentence, and the end of its chain of holdups as a key. So a call that
    /// held a lock and those that waited for it have the same key.
    fn cause(&self, call: &SlowCall<'_>) -> (String, String) {
        let key = |kind: CauseKind, function: Option<FunctionIndex>| {
            // Preemption is not the fault of the function that it strikes.
            let function = function.filter(|_| kind != CauseKind::Preempted);
            format!("{} {}", kind.name(), function.map(|it| self.function(it)).unwrap_or_default())
        };
        if let Some((sentence, largest)) = cause::sentence(self.log, call).zip(call.causes.first())
        {
            let last = largest.holdups.iter().flatten().last();
            let kind = last.map_or(largest.kind, |holdup| holdup.kind);
            return (sentence, key(kind, largest.by().or(largest.function)));
        }
        let place = call.shares.first().and_then(|it| Some((it.time, function_of(it.place)?)));
        let sentence = place.map_or("the log does not say where its time went".to_owned(), |it| {
            let (time, name) = (self.log.clock().readable(it.0), self.function(it.1));
            format!("{time} in {name}; the log does not say whether it ran or waited")
        });
        (sentence, key(CauseKind::Unknown, place.map(|it| it.1)))
    }

    fn offset(&self, call: &SlowCall<'_>, time: u64) -> u64 {
        self.nanos(time.clamp(call.start, call.end) - call.start)
    }

    fn lane(&self, call: &SlowCall<'_>, lane: &Lane<'_>) -> data::Lane {
        let log = self.log;
        let during = |start, end| [start, end].map(|time| self.offset(call, time));
        let spans = lane.calls.iter().map(|inner| data::Span {
            depth: inner.depth,
            during: during(inner.start, inner.end),
            duration: self.nanos(inner.duration),
            function: self.function(inner.site.function),
            arguments: self.arguments(&inner.site).into(),
        });
        let stretches = lane.stretches.iter().map(|it| data::Stretch {
            kind: it.kind,
            during: during(it.during.start, it.during.end),
            states: it.states,
            detail: clip(cause::place(log, it.function) + &cause::sleep(it.system_call)).into(),
        });
        let room = (EVENT_BYTES / lane.events.len().max(1)).clamp(LEAST_EVENT_BYTES, LONGEST_TEXT);
        let events = lane.events.iter().map(|event| {
            let text = log.event_label(event.thread, event.event_type, event.payload, event.size);
            (self.offset(call, event.time), text::clip(text, room))
        });
        data::Lane {
            title: clip(match lane.owner {
                Owner::Itself => "This call".to_owned(),
                Owner::Holdup(holdup) => {
                    format!("Held up by {}", cause::holdup_phrase(log, &holdup))
                }
                Owner::Bystander(thread) => {
                    format!("Meanwhile on {}, which may be coincidence", log.thread_label(thread))
                }
            }),
            spans: spans.collect(),
            stretches: stretches.collect(),
            events: events.collect(),
            more_events: lane.event_count - lane.events.len() as u64,
            is_partial: lane.is_partial,
        }
    }
}

fn function_of(place: Place) -> Option<FunctionIndex> {
    match place {
        Place::Running(function) | Place::Waiting(function) => Some(function),
        Place::Unknown => None,
    }
}
