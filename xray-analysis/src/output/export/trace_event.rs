//! Chrome's trace event JSON, laid out as `llvm-xray` does, with what that leaves out: thread
//! names, arguments, events and the marks of cuts.

use std::io::{self, Write};

use xray_fmt::Argument;

use super::records::{quoted_names, viewer_pids};
use crate::Error;
use crate::log::{Clock, Log, Thread};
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
    item: TimelineItem<'log>,
}

/// Writes a begin and an end for each call, and an instant for each event.
pub fn trace_event(out: &mut dyn Write, view: &View<'_>, by_time: bool) -> Result<(), Error> {
    let log = view.log();
    let names = quoted_names(log, json::string);
    // llvm-xray quotes these, and Perfetto then takes them for names.
    let ids = |(thread, pid): (&Thread, u32)| format!(r#""tid" : {}, "pid" : {pid}"#, thread.id);
    let ids: Vec<_> = log.threads().iter().zip(viewer_pids(log)).map(ids).collect();

    let (mut text, mut is_first) = (OutBuffer::default(), true);
    text.put("{\n  \"traceEvents\": [");
    for &thread in view.threads().iter().filter(|&&thread| !log.thread(thread).name.is_empty()) {
        begin(&mut text, std::mem::take(&mut is_first)).put(r#""thread_name", "ph" : "M", "#);
        text.put(&ids[thread.get()]).put(r#", "args" : { "name" : "#);
        text.put(json::string(&log.thread(thread).name)).put(" } }");
    }
    text.drain_into(out)?;

    let (mut frames, mut open) = (GrowingTree::default(), vec![Vec::new(); ids.len()]);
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
            let is_first = std::mem::take(&mut is_first);
            pipe.push(Element { is_first, time, frame, item }, payload)
        })
    };
    view.write_each(out, produce, |out, element| element.write(out, log, &names, &ids))?;

    text.put("\n  ],\n  \"displayTimeUnit\": \"ns\",\n  \"stackFrames\": {");
    stack_frames(out, &mut text, &frames.finish(), &names)?;
    Ok(text.put("\n  }\n}\n").drain_into(out)?)
}

#[inline(always)]
fn begin(out: &mut OutBuffer, is_first: bool) -> &mut OutBuffer {
    if !is_first {
        out.put(",");
    }
    out.put("\n    { \"name\" : ")
}

impl Element<'_> {
    /// `names` are by function, and `ids` by thread.
    #[inline]
    fn write(&self, out: &mut OutBuffer, log: &Log, names: &[Vec<u8>], ids: &[String]) {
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
        out.put(&ids[thread.get()]).put(r#", "ts" : ""#);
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
