//! Numbers the tracks of a trace, and puts slices on them.

use std::collections::BTreeSet;

use super::messages::*;
use super::packets::{self, Content, Item};
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::output::buffer::OutBuffer;
use crate::output::pipeline::Pipe;
use crate::walk::{AsyncSpan, ItemKind};

pub(super) struct Tracks<'a, 'pipe, 'log> {
    log: &'log Log,
    pipe: &'a mut Pipe<'pipe, Item<'log>, OutBuffer>,
    tracks: u64,
    is_interned: Vec<bool>,
}

impl<'a, 'pipe, 'log> Tracks<'a, 'pipe, 'log> {
    pub(super) fn new(log: &'log Log, pipe: &'a mut Pipe<'pipe, Item<'log>, OutBuffer>) -> Self {
        Self { log, pipe, tracks: 0, is_interned: vec![false; log.functions().len()] }
    }

    pub(super) fn packet(&mut self, packet: TracePacket) -> Result<(), Error> {
        self.pipe.push(Item::Packet(Box::new(packet)), &[])
    }

    pub(super) fn track(&mut self, descriptor: TrackDescriptor) -> Result<u64, Error> {
        self.tracks += 1;
        let track_descriptor = Some(Box::new(TrackDescriptor { uuid: self.tracks, ..descriptor }));
        self.packet(TracePacket { track_descriptor, ..TracePacket::default() })?;
        Ok(self.tracks)
    }

    #[cold]
    pub(super) fn named_track(&mut self, name: String, parent_uuid: u64) -> Result<u64, Error> {
        self.track(TrackDescriptor { name, parent_uuid, ..TrackDescriptor::default() })
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        track: u64,
        time: u64,
        content: Content<'log>,
    ) -> Result<(), Error> {
        if let Content::Happened(ItemKind::Entry(function, _))
        | Content::ReadiedPoll { function, .. } = content
            && !std::mem::replace(&mut self.is_interned[function.get()], true)
        {
            self.intern(function)?;
        }
        let payload = if let Content::Happened(kind) = &content { kind.payload() } else { &[] };
        self.pipe.push(Item::Event { track, time, content }, payload)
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
    pub(super) fn async_call(
        &mut self,
        span: &AsyncSpan,
        parent_uuid: u64,
        lanes: &mut BTreeSet<(u64, u64)>,
    ) -> Result<(), Error> {
        let free = lanes.range(..=(span.start, u64::MAX)).next_back().copied();
        let track = match free.and_then(|lane| lanes.take(&lane)) {
            Some((_, track)) => track,
            None => self.named_track(self.log.function(span.function).name.clone(), parent_uuid)?,
        };
        lanes.insert((span.end, track));
        let entry = ItemKind::Entry(span.function, span.arguments[..].into());
        self.push(track, span.start, Content::Happened(entry))?;
        let &AsyncSpan { busy, polls, outcome, .. } = span;
        let content = Content::AsyncEnd { busy, polls, outcome, cut: span.cut() };
        self.push(track, span.end, content)
    }
}
