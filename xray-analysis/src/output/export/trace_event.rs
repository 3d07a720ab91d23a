//! Chrome's trace event JSON, laid out as `llvm-xray` does, with what that leaves out: thread
//! names, arguments, events and the marks of cuts.

use std::collections::BTreeMap;
use std::io::{self, Write};

use xray_fmt::Argument;

use super::levels::{Levels, deep_track_name};
use super::records::{FIRST_SPARE_ID, quoted_names, viewer_pids};
use crate::Error;
use crate::log::{Clock, Log};
use crate::output::buffer::OutBuffer;
use crate::output::json;
use crate::output::pipeline::Pipe;
use crate::reports::{GrowingTree, StackTree};
use crate::walk::{Event, ItemKind, TimelineItem, View};

/// An element of `traceEvents`.
struct Element<'log> {
    is_first: bool,
    time: u64,
    /// Its index in `stackFrames`, unless it is an event.
    frame: Option<u32>,
    /// The made-up thread that it goes on if it is too deep for its own, or else 0.
    spare_thread: u32,
    item: TimelineItem<'log>,
}

/// Writes a begin and an end for each call, and an instant for each event.
pub fn trace_event(out: &mut dyn Write, view: &View<'_>, by_time: bool) -> Result<(), Error> {
    let log = view.log();
    let names = quoted_names(log, json::string);
    let pids = viewer_pids(log);
    let threads = log.threads().iter().zip(&pids);
    let ids: Vec<_> = threads.map(|(thread, &pid)| ids_of(thread.id, pid)).collect();

    let (mut text, mut is_first) = (OutBuffer::default(), true);
    text.put("{\n  \"traceEvents\": [");
    for &thread in view.threads().iter().filter(|&&thread| !log.thread(thread).name.is_empty()) {
        let is_first = std::mem::take(&mut is_first);
        name_thread(&mut text, is_first, &ids[thread.get()], &log.thread(thread).name);
    }
    text.drain_into(out)?;

    let (mut frames, mut open) = (GrowingTree::default(), vec![Vec::new(); ids.len()]);
    let (mut levels, mut spare_threads) = (vec![Levels::default(); ids.len()], BTreeMap::new());
    let produce = |pipe: &mut Pipe<'_, _, _>| {
        view.timeline(by_time, |time, item| {
            let (open, payload) = (&mut open[item.thread.get()], item.kind.payload());
            let frame = match item.kind {
                ItemKind::Entry(function, _) => {
                    Some(*open.push_mut(frames.node(open.last().copied(), function)))
                }
                ItemKind::Exit { .. } => open.pop(),
                ItemKind::Event(_) => None,
            };
            let spare_thread = match levels[item.thread.get()].track_for(&item.kind) {
                0 => 0,
                track => {
                    let next = FIRST_SPARE_ID + spare_threads.len() as u32;
                    *spare_threads.entry((item.thread, track)).or_insert(next)
                }
            };
            let is_first = std::mem::take(&mut is_first);
            pipe.push(Element { is_first, time, frame, spare_thread, item }, payload)
        })
    };
    view.write_each(out, produce, |out, element| element.write(out, log, &names, &ids, &pids))?;
    for ((thread, track), id) in spare_threads {
        let name = deep_track_name(log.thread(thread), track);
        name_thread(&mut text, false, &ids_of(id, pids[thread.get()]), &name);
    }

    text.put("\n  ],\n  \"displayTimeUnit\": \"ns\",\n  \"stackFrames\": {");
    stack_frames(out, &mut text, &frames.finish(), &names)?;
    Ok(text.put("\n  }\n}\n").drain_into(out)?)
}

/// llvm-xray quotes these, and Perfetto then takes them for names.
fn ids_of(thread: u32, pid: u32) -> String {
    format!(r#""tid" : {thread}, "pid" : {pid}"#)
}

fn name_thread(out: &mut OutBuffer, is_first: bool, ids: &str, name: &str) {
    begin(out, is_first).put(r#""thread_name", "ph" : "M", "#).put(ids);
    out.put(r#", "args" : { "name" : "#).put(json::string(name)).put(" } }");
}

#[inline(always)]
fn begin(out: &mut OutBuffer, is_first: bool) -> &mut OutBuffer {
    if !is_first {
        out.put(",");
    }
    out.put("\n    { \"name\" : ")
}

impl Element<'_> {
    /// `names` are by function, and `ids` and `pids` by thread.
    #[inline]
    fn write(
        &self,
        out: &mut OutBuffer,
        log: &Log,
        names: &[Vec<u8>],
        ids: &[String],
        pids: &[u32],
    ) {
        let TimelineItem { thread, ref kind, .. } = self.item;
        begin(out, self.is_first);
        match *kind {
            ItemKind::Entry(function, _) => {
                out.put(&names[function.get()]).put(r#", "ph" : "B", "#)
            }
            ItemKind::Exit { function, .. } => {
                out.put(&names[function.get()]).put(r#", "ph" : "E", "#)
            }
            ItemKind::Event(Event { event_type, payload, size, .. }) => {
                let label = log.event_label(thread, event_type, payload, size);
                out.json(&label).put(r#", "ph" : "i", "s" : "t", "#)
            }
        };
        match self.spare_thread {
            0 => out.put(&ids[thread.get()]),
            spare => out.put(ids_of(spare, pids[thread.get()])),
        };
        out.put(r#", "ts" : ""#);
        microseconds(out, log.clock(), self.time);
        if let Some(frame) = self.frame {
            out.put(r#"", "sf" : ""#).number(frame);
        }
        out.put("\"");
        match kind {
            ItemKind::Entry(function, arguments) => {
                let ([Argument::Poll { .. }, arguments @ ..] | arguments) = &arguments[..];
                if !arguments.is_empty() {
                    out.put(r#", "args" : "#).json(&json::arguments(log, *function, arguments));
                }
            }
            ItemKind::Exit { cut: Some(cut), .. } => {
                write!(out, r#", "args" : {{ "cut" : "{cut}" }}"#)
            }
            _ => {}
        }
        out.put(" }");
    }
}

/// Writes the time to the nanosecond, which an `f64` could not hold.
#[inline]
fn microseconds(out: &mut OutBuffer, clock: &Clock, time: u64) {
    let (seconds, nanos) = clock.seconds_and_nanos(time);
    let digits =
        |number: u32| [number / 100, number / 10 % 10, number % 10].map(|digit| b'0' + digit as u8);
    match seconds {
        0 => out.number(nanos / 1000),
        _ => out.number(seconds).put(digits(nanos / 1_000_000)).put(digits(nanos / 1000 % 1000)),
    };
    out.put(".").put(digits(nanos % 1000));
}

fn stack_frames(
    out: &mut dyn Write,
    text: &mut OutBuffer,
    frames: &StackTree,
    names: &[Vec<u8>],
) -> io::Result<()> {
    for (index, node) in frames.nodes().iter().enumerate() {
        text.put(if index == 0 { "\n    \"" } else { ",\n    \"" }).number(index);
        text.put(r#"" : { "name" : "#).put(&names[node.function.get()]);
        if let Some(caller) = node.caller() {
            text.put(r#", "parent": ""#).number(caller).put("\"");
        }
        text.put(" }").spill_into(out)?;
    }
    Ok(())
}
