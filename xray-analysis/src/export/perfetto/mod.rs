//! Perfetto's protobuf trace.
//!
//! Perfetto sorts by time and keeps the order of equal times, so each thread is written in its own
//! order, and calls that begin or end together keep their nesting.

mod messages;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry as Slot;
use std::io::{self, Write};

use foldhash::HashMap;
use xray_fmt::{Argument, Cut};

use self::messages::*;
use super::{Output, viewer_pids};
use crate::timeline::What;
use crate::{AsyncSpan, Error, Event, FunctionIndex, Log, Outcome, View};

/// Writes a slice for each call and an instant for each event, and each async call on a track of
/// its function that no other is using. Times are on the wall clock if the log is tied to it.
///
/// ```
/// # use xray_analysis::{Log, export};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let mut out = Vec::new();
/// export::perfetto(&mut out, &log.view())?;
/// // Three calls, but the name is written once.
/// assert_eq!(String::from_utf8_lossy(&out).matches("fixture::leaf").count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn perfetto(out: &mut dyn Write, view: &View<'_>) -> Result<(), Error> {
    let log = view.log();
    let mut trace = Trace {
        log,
        out: Output::new(out),
        tracks: 0,
        is_interned: vec![false; log.functions().len()],
    };
    trace.packet(TracePacket {
        sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED,
        ..TracePacket::default()
    })?;
    let tracks = trace.thread_tracks()?;

    // A time that steps back would be sorted out of its place.
    let mut latest = vec![0; tracks.len()];
    view.timeline(false, |time, happening| {
        let thread = happening.thread.get();
        latest[thread] = time.max(latest[thread]);
        let event = match happening.what {
            What::Entry(function, arguments) => trace.begin(function, &arguments)?,
            What::Exit { cut, .. } => end(cut.map(cut_annotation)),
            What::Event(Event { thread, event_type, payload, size, .. }) => {
                let name = log.event_label(thread, event_type, payload, size);
                TrackEvent { r#type: TYPE_INSTANT, name, ..TrackEvent::default() }
            }
        };
        Ok(trace.event(tracks[thread].own, latest[thread], event)?)
    })?;

    let (mut lanes, mut result) = (HashMap::<_, BTreeSet<_>>::default(), Ok(()));
    view.async_calls(|span| {
        let process = tracks[span.thread.get()].process;
        if result.is_ok() {
            result =
                trace.async_call(span, process, lanes.entry((process, span.function)).or_default());
        }
    })?;
    result?;
    Ok(trace.out.finish()?)
}

struct ThreadTracks {
    own: u64,
    process: u64,
}

struct Trace<'a> {
    log: &'a Log,
    out: Output<'a>,
    tracks: u64,
    is_interned: Vec<bool>,
}

impl Trace<'_> {
    #[inline]
    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: 1, ..packet };
        prost::encoding::message::encode(PACKET, &packet, &mut self.out.bytes);
        self.out.spill()
    }

    fn track(&mut self, descriptor: TrackDescriptor) -> io::Result<u64> {
        self.tracks += 1;
        let track_descriptor = Some(Box::new(TrackDescriptor { uuid: self.tracks, ..descriptor }));
        self.packet(TracePacket { track_descriptor, ..TracePacket::default() })?;
        Ok(self.tracks)
    }

    fn thread_tracks(&mut self) -> io::Result<Vec<ThreadTracks>> {
        let (mut processes, mut tracks) = (HashMap::default(), Vec::new());
        for (thread, pid) in self.log.threads().iter().zip(viewer_pids(self.log)) {
            let (source, pid) = (&self.log.sources()[thread.source], pid as i32);
            if let Slot::Vacant(slot) = processes.entry(pid) {
                let process_name = source.recording.as_ref().map_or_else(
                    || source.name().to_owned(),
                    |recording| format!("{} on {}", recording.program, recording.host),
                );
                let process = Some(ProcessDescriptor { pid, process_name });
                slot.insert(self.track(TrackDescriptor { process, ..TrackDescriptor::default() })?);
            }
            let process = processes[&pid];
            let thread = Some(ThreadDescriptor {
                pid,
                tid: thread.id.into(),
                thread_name: thread.name.clone(),
            });
            tracks.push(ThreadTracks {
                own: self.track(TrackDescriptor { thread, ..TrackDescriptor::default() })?,
                process,
            });
        }
        Ok(tracks)
    }

    #[inline]
    fn event(&mut self, track_uuid: u64, time: u64, event: TrackEvent) -> io::Result<()> {
        let clock = self.log.clock();
        self.packet(TracePacket {
            timestamp: Some(
                clock.unix_nanos(time).unwrap_or_else(|| clock.nanos(clock.since_start(time))),
            ),
            track_event: Some(TrackEvent { track_uuid, ..event }),
            sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE,
            ..TracePacket::default()
        })
    }

    /// The beginning of a slice. A function's name and source are written once, before its first.
    #[inline]
    fn begin(&mut self, index: FunctionIndex, arguments: &[Argument]) -> io::Result<TrackEvent> {
        let (function, iid) = (self.log.function(index), index.get() as u64 + 1);
        let has_source = !function.file.is_empty();
        if !std::mem::replace(&mut self.is_interned[index.get()], true) {
            let source = || SourceLocation {
                iid,
                file_name: function.file.clone(),
                line_number: function.line,
            };
            let event_names = Some(EventName { iid, name: function.name.clone() });
            let interned_data = Some(Box::new(InternedData {
                event_names,
                source_locations: has_source.then(source),
            }));
            self.packet(TracePacket {
                interned_data,
                sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE,
                ..TracePacket::default()
            })?;
        }
        let links = usize::from(matches!(arguments, [Argument::Poll { .. }, ..]));
        let annotate = |(place, &argument): (usize, _)| {
            let name = place
                .checked_sub(links)
                .map_or_else(|| "poll".to_owned(), |place| self.log.argument_name(index, place));
            annotation(name, value(argument))
        };
        Ok(TrackEvent {
            r#type: TYPE_SLICE_BEGIN,
            name_iid: iid,
            source_location_iid: if has_source { iid } else { 0 },
            debug_annotations: arguments.iter().enumerate().map(annotate).collect(),
            ..TrackEvent::default()
        })
    }

    /// `lanes` has the time from which each track of the span's function is free, and its uuid.
    fn async_call(
        &mut self,
        span: &AsyncSpan,
        parent_uuid: u64,
        lanes: &mut BTreeSet<(u64, u64)>,
    ) -> io::Result<()> {
        let free = lanes.range(..=(span.start, u64::MAX)).next_back().copied();
        let track = match free.and_then(|lane| lanes.take(&lane)) {
            Some((_, track)) => track,
            None => {
                let name = self.log.function(span.function).name.clone();
                self.track(TrackDescriptor { name, parent_uuid, ..TrackDescriptor::default() })?
            }
        };
        lanes.insert((span.end, track));
        let begin = self.begin(span.function, &span.arguments)?;
        self.event(track, span.start, begin)?;
        let fate = match span.outcome {
            Outcome::Cancelled => Some(annotation("cancelled", Value::Bool(true))),
            _ => span.cut().map(cut_annotation),
        };
        let busy = annotation("busy_ns", Value::Uint(self.log.clock().nanos(span.busy)));
        self.event(
            track,
            span.end,
            end([busy, annotation("polls", Value::Uint(span.polls))].into_iter().chain(fate)),
        )
    }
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

fn value(argument: Argument) -> Value {
    match argument {
        Argument::Unsigned(value) | Argument::Length(value) => Value::Uint(value),
        Argument::Signed(value) => Value::Int(value),
        Argument::Float(value) => Value::Double(value),
        Argument::Bool(value) => Value::Bool(value),
        Argument::Char(value) => Value::String(value.into()),
        Argument::Pointer(value) => Value::Pointer(value),
        Argument::Poll { number, .. } => Value::Uint(number.into()),
    }
}
