//! Turns calls and events into Perfetto's packets.

use xray_fmt::{Argument, Cut};

use super::messages::*;
use crate::log::{FunctionIndex, Log};
use crate::output::buffer::OutBuffer;
use crate::walk::{Event, ItemKind, Outcome, StateSpan, SystemCall, ThreadState};

/// What becomes one packet.
pub(super) enum Item<'log> {
    Packet(Box<TracePacket>),
    Event { track: u64, time: u64, content: Content<'log> },
}

pub(super) enum Content<'log> {
    Happened(ItemKind<'log>),
    AsyncEnd {
        busy: u64,
        polls: u64,
        outcome: Outcome,
        cut: Option<Cut>,
    },
    /// The making or waking of a future, from which the arrow `flow` starts.
    Readied {
        is_new: bool,
        flow: u64,
    },
    /// The beginning of the poll at which that arrow ends.
    ReadiedPoll {
        function: FunctionIndex,
        arguments: Box<[Argument]>,
        flow: u64,
    },
    StateBegin(Box<StateSpan<'log>>),
    StateEnd,
}

/// The number under which a function's name and source are interned.
pub(super) fn iid(function: FunctionIndex) -> u64 {
    function.get() as u64 + 1
}

impl Item<'_> {
    #[inline]
    pub(super) fn encode(&self, out: &mut OutBuffer, log: &Log) {
        let mut encode = |packet| prost::encoding::message::encode(PACKET, packet, &mut out.bytes);
        match *self {
            Self::Packet(ref packet) => encode(&**packet),
            Self::Event { track, time, ref content } => {
                let clock = log.clock();
                let since_start = || clock.nanos(clock.since_start(time));
                encode(&TracePacket {
                    timestamp: Some(clock.steady_unix_nanos(time).unwrap_or_else(since_start)),
                    track_event: Some(TrackEvent { track_uuid: track, ..content.event(log) }),
                    sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE,
                    ..TracePacket::default()
                });
            }
        }
    }
}

impl Content<'_> {
    #[inline]
    fn event(&self, log: &Log) -> TrackEvent {
        match *self {
            Self::Happened(ItemKind::Entry(function, ref arguments)) => {
                begin(log, function, arguments)
            }
            Self::Happened(ItemKind::Exit { cut, .. }) => end(cut.map(cut_annotation)),
            Self::Happened(ItemKind::Event(Event {
                thread, event_type, payload, size, ..
            })) => {
                let name = log.event_label(thread, event_type, payload, size);
                TrackEvent { r#type: TYPE_INSTANT, name, ..TrackEvent::default() }
            }
            Self::AsyncEnd { busy, polls, outcome, cut } => {
                let fate = match outcome {
                    Outcome::Cancelled => Some(annotation("cancelled", Value::Bool(true))),
                    _ => cut.map(cut_annotation),
                };
                let busy = annotation("busy_ns", Value::Uint(log.clock().nanos(busy)));
                end([busy, annotation("polls", Value::Uint(polls))].into_iter().chain(fate))
            }
            Self::Readied { is_new, flow } => {
                let name = if is_new { "spawn" } else { "wake" }.to_owned();
                TrackEvent { r#type: TYPE_INSTANT, name, flow_ids: flow, ..TrackEvent::default() }
            }
            Self::ReadiedPoll { function, ref arguments, flow } => {
                TrackEvent { terminating_flow_ids: flow, ..begin(log, function, arguments) }
            }
            Self::StateBegin(ref span) => begin_state(log, span),
            Self::StateEnd => end([]),
        }
    }
}

#[inline]
fn begin(log: &Log, function: FunctionIndex, arguments: &[Argument]) -> TrackEvent {
    let links = usize::from(matches!(arguments, [Argument::Poll { .. }, ..]));
    let annotate = |(index, argument): (usize, _)| {
        let name = index.checked_sub(links).map(|index| log.argument_name(function, index));
        annotation(name.unwrap_or("poll".into()), value(argument))
    };
    TrackEvent {
        r#type: TYPE_SLICE_BEGIN,
        name_iid: iid(function),
        source_location_iid: if log.function(function).file.is_empty() { 0 } else { iid(function) },
        debug_annotations: xray_fmt::Value::all_in(arguments).enumerate().map(annotate).collect(),
        ..TrackEvent::default()
    }
}

fn begin_state(log: &Log, span: &StateSpan<'_>) -> TrackEvent {
    let (name, detail) = match span.state {
        ThreadState::Running => {
            ("page faults".to_owned(), Some(annotation("count", Value::Uint(span.page_faults))))
        }
        ThreadState::Preempted => {
            let was_throttled = log.was_throttled(span.thread, &span.bounds);
            (
                "preempted".to_owned(),
                was_throttled.then(|| annotation("throttled", Value::Bool(true))),
            )
        }
        ThreadState::Blocked(None) => ("blocked".to_owned(), None),
        ThreadState::Blocked(Some(SystemCall { name, detail })) => (
            format!("blocked in {name}"),
            (!detail.is_empty()).then(|| annotation("on", Value::String(detail.to_owned()))),
        ),
        ThreadState::Unknown => ("unknown".to_owned(), None),
    };
    let debug_annotations = Vec::from_iter(detail);
    TrackEvent { r#type: TYPE_SLICE_BEGIN, name, debug_annotations, ..TrackEvent::default() }
}

#[inline]
fn end(annotations: impl IntoIterator<Item = DebugAnnotation>) -> TrackEvent {
    TrackEvent {
        r#type: TYPE_SLICE_END,
        debug_annotations: annotations.into_iter().collect(),
        ..TrackEvent::default()
    }
}

fn annotation(name: impl Into<String>, value: Value) -> DebugAnnotation {
    DebugAnnotation { name: name.into(), value: Some(value) }
}

fn cut_annotation(cut: Cut) -> DebugAnnotation {
    annotation("cut", Value::String(cut.to_string()))
}

fn value(logged: xray_fmt::Value) -> Value {
    let as_text = || Value::String(crate::output::labels::value_text(logged));
    let xray_fmt::Value::Plain(argument) = logged else { return as_text() };
    match argument {
        Argument::Unsigned(value) | Argument::Length(value) => Value::Uint(value),
        Argument::Signed(value) => Value::Int(value),
        Argument::Float(value) => Value::Double(value),
        Argument::Bool(value) => Value::Bool(value),
        Argument::Char(value) => Value::String(value.into()),
        Argument::Pointer(value) => Value::Pointer(value),
        Argument::Part(_) => as_text(),
        Argument::Poll { number, .. } => Value::Uint(number.into()),
    }
}
