//! Perfetto's protobuf trace.
//!
//! Perfetto sorts by time and keeps the order of equal times, so each thread is written in its own
//! order, and calls that begin or end together keep their nesting.

mod messages;
mod packets;
mod threads;
mod tracks;

use std::collections::BTreeSet;
use std::io::Write;

use foldhash::HashMap;

use self::messages::{SEQ_INCREMENTAL_STATE_CLEARED, TracePacket};
use self::packets::Item;
use self::tracks::Tracks;
use crate::Error;
use crate::output::pipeline::Pipe;
use crate::walk::View;

/// Writes a slice for each call and an instant for each event, and each async call on a track of
/// its function that no other is using. Each thread has a track of its states, and arrows lead from
/// spawns and wakes to their polls. Times are on the wall clock if the log is tied to it.
pub fn perfetto(out: &mut dyn Write, view: &View<'_>) -> Result<(), Error> {
    let log = view.log();
    let produce = |pipe: &mut Pipe<'_, _, _>| add_all(&mut Tracks::new(log, pipe), view);
    view.write_each(out, produce, |out, item: &Item<'_>| item.encode(out, log))
}

fn add_all<'log>(tracks: &mut Tracks<'_, '_, 'log>, view: &View<'log>) -> Result<(), Error> {
    let (log, sequence_flags) = (view.log(), SEQ_INCREMENTAL_STATE_CLEARED);
    tracks.packet(TracePacket { sequence_flags, ..TracePacket::default() })?;
    let processes = threads::add(tracks, view)?;

    let mut lanes = HashMap::<_, BTreeSet<_>>::default();
    view.try_async_calls(|span| {
        let any_thread = || log.thread_indexes().find(|&it| log.thread(it).source == span.source);
        let process = span.thread.or_else(any_thread).map_or(0, |it| processes[it.get()]);
        tracks.async_call(span, process, lanes.entry((process, span.function)).or_default())
    })
}
