//! Perfetto's protobuf trace.
//!
//! Perfetto sorts by time and keeps the order of equal times, so each thread is written in its own
//! order, and calls that begin or end together keep their nesting.

mod messages;
mod packets;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry as Slot;
use std::io::Write;

use foldhash::HashMap;

use self::messages::*;
use self::packets::{Content, Item};
use super::levels::{Levels, deep_track_name};
use super::records::viewer_pids;
use crate::Error;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::output::buffer::OutBuffer;
use crate::output::pipeline::Pipe;
use crate::walk::{AsyncSpan, ItemKind, View};

/// Writes a slice for each call and an instant for each event, and each async call on a track of
/// its function that no other is using. Times are on the wall clock if the log is tied to it.
pub fn perfetto(out: &mut dyn Write, view: &View<'_>) -> Result<(), Error> {
    let log = view.log();
    let produce = |pipe: &mut Pipe<'_, _, _>| {
        let is_interned = vec![false; log.functions().len()];
        Tracks { log, pipe, tracks: 0, is_interned }.add(view)
    };
    view.write_each(out, produce, |out, item: &Item<'_>| item.encode(out, log))
}

struct ThreadTracks {
    /// Its own track, and then those for its deep calls.
    by_depth: Vec<u64>,
    levels: Levels,
    /// The time of its latest packet.
    latest: u64,
    process: u64,
}

/// Decides on the tracks, and on the order of the packets.
struct Tracks<'a, 'pipe, 'log> {
    log: &'log Log,
    pipe: &'a mut Pipe<'pipe, Item<'log>, OutBuffer>,
    tracks: u64,
    is_interned: Vec<bool>,
}

impl<'log> Tracks<'_, '_, 'log> {
    fn add(&mut self, view: &View<'log>) -> Result<(), Error> {
        let sequence_flags = SEQ_INCREMENTAL_STATE_CLEARED;
        self.packet(TracePacket { sequence_flags, ..TracePacket::default() })?;
        let mut tracks = self.thread_tracks()?;
        view.timeline(false, |time, item| {
            let thread = &mut tracks[item.thread.get()];
            let track = thread.levels.track_for(&item.kind);
            if track == thread.by_depth.len() {
                thread.by_depth.push(self.deep_track(item.thread, track, thread.process)?);
            }
            // A time that steps back would be sorted out of its order.
            thread.latest = time.max(thread.latest);
            self.happened(thread.by_depth[track], thread.latest, item.kind)
        })?;

        let mut lanes = HashMap::<_, BTreeSet<_>>::default();
        view.try_async_calls(|span| {
            let log = self.log;
            let any_thread =
                || log.thread_indexes().find(|&it| log.thread(it).source == span.source);
            let process = span.thread.or_else(any_thread).map_or(0, |it| tracks[it.get()].process);
            self.async_call(span, process, lanes.entry((process, span.function)).or_default())
        })
    }

    fn packet(&mut self, packet: TracePacket) -> Result<(), Error> {
        self.pipe.push(Item::Packet(Box::new(packet)), &[])
    }

    fn track(&mut self, descriptor: TrackDescriptor) -> Result<u64, Error> {
        self.tracks += 1;
        let track_descriptor = Some(Box::new(TrackDescriptor { uuid: self.tracks, ..descriptor }));
        self.packet(TracePacket { track_descriptor, ..TracePacket::default() })?;
        Ok(self.tracks)
    }

    fn thread_tracks(&mut self) -> Result<Vec<ThreadTracks>, Error> {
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
                by_depth: vec![
                    self.track(TrackDescriptor { thread, ..TrackDescriptor::default() })?,
                ],
                levels: Levels::default(),
                latest: 0,
                process,
            });
        }
        Ok(tracks)
    }

    #[cold]
    fn deep_track(
        &mut self,
        thread: ThreadIndex,
        number: usize,
        parent_uuid: u64,
    ) -> Result<u64, Error> {
        let name = deep_track_name(self.log.thread(thread), number);
        self.track(TrackDescriptor { name, parent_uuid, ..TrackDescriptor::default() })
    }

    #[inline]
    fn happened(&mut self, track: u64, time: u64, kind: ItemKind<'log>) -> Result<(), Error> {
        if let ItemKind::Entry(function, _) = kind
            && !std::mem::replace(&mut self.is_interned[function.get()], true)
        {
            self.intern(function)?;
        }
        let payload = kind.payload();
        self.pipe.push(Item::Event { track, time, content: Content::Happened(kind) }, payload)
    }

    /// A function's name and source are written once, before its first slice.
    #[cold]
    fn intern(&mut self, index: FunctionIndex) -> Result<(), Error> {
        let (function, iid) = (self.log.function(index), packets::iid(index));
        let source =
            || SourceLocation { iid, file_name: function.file.clone(), line_number: function.line };
        let interned_data = Some(Box::new(InternedData {
            event_names: Some(EventName { iid, name: function.name.clone() }),
            source_locations: (!function.file.is_empty()).then(source),
        }));
        let sequence_flags = SEQ_NEEDS_INCREMENTAL_STATE;
        self.packet(TracePacket { interned_data, sequence_flags, ..TracePacket::default() })
    }

    /// `lanes` has the time from which each track of the span's function is free, and its uuid.
    fn async_call(
        &mut self,
        span: &AsyncSpan,
        parent_uuid: u64,
        lanes: &mut BTreeSet<(u64, u64)>,
    ) -> Result<(), Error> {
        let free = lanes.range(..=(span.start, u64::MAX)).next_back().copied();
        let track = match free.and_then(|lane| lanes.take(&lane)) {
            Some((_, track)) => track,
            None => {
                let name = self.log.function(span.function).name.clone();
                self.track(TrackDescriptor { name, parent_uuid, ..TrackDescriptor::default() })?
            }
        };
        lanes.insert((span.end, track));
        self.happened(
            track,
            span.start,
            ItemKind::Entry(span.function, span.arguments[..].into()),
        )?;
        let &AsyncSpan { busy, polls, outcome, .. } = span;
        let content = Content::AsyncEnd { busy, polls, outcome, cut: span.cut() };
        self.pipe.push(Item::Event { track, time: span.end, content }, &[])
    }
}
