//! The tracks of threads: their calls, events and states, and the arrows between them.

use std::collections::hash_map::Entry as Slot;

use foldhash::HashMap;

use super::messages::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::packets::Content;
use super::tracks::Tracks;
use crate::Error;
use crate::log::{Log, ThreadIndex};
use crate::output::export::levels::{Levels, deep_track_name, side_track_name};
use crate::output::export::records::viewer_pids;
use crate::walk::{Call, Callers, Entry, Event, ItemKind, StateSpan, View, Visitor};

/// Adds the threads of `view`, and returns the track of each thread's process.
pub(super) fn add<'log>(
    tracks: &mut Tracks<'_, '_, 'log>,
    view: &View<'log>,
) -> Result<Vec<u64>, Error> {
    let threads = declare(tracks, view.log())?;
    let mut slices = Slices { view, tracks, threads, flows: 0, result: Ok(()) };
    view.visit(&mut slices)?;
    slices.result.map(|()| slices.threads.iter().map(|thread| thread.process).collect())
}

struct ThreadTracks {
    /// Its own track, and then those for its deep calls.
    by_depth: Vec<u64>,
    /// The track of its states, once it has any.
    states: Option<u64>,
    levels: Levels,
    /// The time of its latest packet.
    latest: u64,
    process: u64,
}

fn declare(tracks: &mut Tracks<'_, '_, '_>, log: &Log) -> Result<Vec<ThreadTracks>, Error> {
    let (mut processes, mut threads) = (HashMap::default(), Vec::new());
    for (thread, pid) in log.threads().iter().zip(viewer_pids(log)) {
        let (source, pid) = (&log.sources()[thread.source], pid as i32);
        if let Slot::Vacant(slot) = processes.entry(pid) {
            let process_name = source.recording.as_ref().map_or_else(
                || source.name().to_owned(),
                |recording| format!("{} on {}", recording.program, recording.host),
            );
            let process = Some(ProcessDescriptor { pid, process_name });
            slot.insert(tracks.track(TrackDescriptor { process, ..TrackDescriptor::default() })?);
        }
        let thread =
            Some(ThreadDescriptor { pid, tid: thread.id.into(), thread_name: thread.name.clone() });
        threads.push(ThreadTracks {
            by_depth: vec![tracks.track(TrackDescriptor { thread, ..TrackDescriptor::default() })?],
            states: None,
            levels: Levels::default(),
            latest: 0,
            process: processes[&pid],
        });
    }
    Ok(threads)
}

struct Slices<'a, 'tracks, 'pipe, 'log> {
    view: &'a View<'log>,
    tracks: &'a mut Tracks<'tracks, 'pipe, 'log>,
    threads: Vec<ThreadTracks>,
    /// The id of the latest arrow.
    flows: u64,
    result: Result<(), Error>,
}

impl<'log> Slices<'_, '_, '_, 'log> {
    #[inline(always)]
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Error>) {
        if let Err(error) = write(self) {
            self.result = Err(error);
        }
    }

    /// An entry ends the arrow `flow`, if there is one.
    #[inline]
    fn add_item(
        &mut self,
        index: ThreadIndex,
        time: u64,
        kind: ItemKind<'log>,
        flow: Option<u64>,
    ) -> Result<(), Error> {
        let thread = &mut self.threads[index.get()];
        let track = thread.levels.track_for(&kind);
        if track == thread.by_depth.len() {
            let name = deep_track_name(self.view.log().thread(index), track);
            thread.by_depth.push(self.tracks.named_track(name, thread.process)?);
        }
        // A time that steps back would be sorted out of its order.
        thread.latest = time.max(thread.latest);
        let content = match (kind, flow) {
            (ItemKind::Entry(function, arguments), Some(flow)) => {
                Content::ReadiedPoll { function, arguments, flow }
            }
            (kind, _) => Content::Happened(kind),
        };
        self.tracks.push(thread.by_depth[track], thread.latest, content)
    }

    /// Starts an arrow where the future of `poll` was made or woken, if that thread is in view.
    #[inline]
    fn add_flow(&mut self, poll: &Entry<'_>) -> Result<Option<u64>, Error> {
        let Some(readiness) = poll.readiness() else { return Ok(None) };
        let from = self.view.log().thread_of(readiness, poll.thread);
        let Some(from) = from.filter(|&from| self.view.has_thread(from)) else { return Ok(None) };
        self.flows += 1;
        let content = Content::Readied { is_new: readiness.is_new, flow: self.flows };
        let track = self.threads[from.get()].by_depth[0];
        self.tracks.push(track, readiness.ticks.min(poll.start), content)?;
        Ok(Some(self.flows))
    }

    fn add_state(&mut self, span: &StateSpan<'log>) -> Result<(), Error> {
        let (log, thread) = (self.view.log(), &mut self.threads[span.thread.get()]);
        if !log.is_sampled(span.thread) || !self.view.shows_state(span, thread.levels.is_in_call())
        {
            return Ok(());
        }
        let track = match thread.states {
            Some(track) => track,
            None => {
                let name = side_track_name(log.thread(span.thread), "state");
                *thread.states.insert(self.tracks.named_track(name, thread.by_depth[0])?)
            }
        };
        self.tracks.push(track, span.during.start, Content::StateBegin(Box::new(span.clone())))?;
        self.tracks.push(track, span.during.end, Content::StateEnd)
    }
}

impl<'log> Visitor<'log> for Slices<'_, '_, '_, 'log> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.attempt(|this| {
            let flow = this.add_flow(entry)?;
            this.add_item(entry.thread, entry.start, ItemKind::of_entry(entry), flow)
        });
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        self.attempt(|this| this.add_item(call.thread, call.end, ItemKind::of_exit(call), None));
    }

    fn event(&mut self, event: &Event<'log>, _: Callers<'_>) {
        self.attempt(|this| this.add_item(event.thread, event.time, ItemKind::Event(*event), None));
    }

    fn state(&mut self, span: &StateSpan<'log>, _: Callers<'_>) {
        self.attempt(|this| this.add_state(span));
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.result.is_err()
    }
}
