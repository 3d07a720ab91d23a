//! Chrome's trace event JSON, laid out as `llvm-xray` does, with what that leaves out: thread
//! names, arguments, events and the marks of cuts.

use std::io::{self, Write};

use xray_fmt::Argument;

use super::{Output, quoted_names, viewer_pids};
use crate::render::json;
use crate::timeline::What;
use crate::{Clock, Error, Event, StackTree, Thread, View};

/// Writes a begin and an end for each call, and an instant for each event.
///
/// ```
/// # use xray_analysis::{Log, export};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let mut out = Vec::new();
/// export::trace_event(&mut out, &log.view(), true)?;
/// let trace: serde_json::Value = serde_json::from_slice(&out)?;
/// let begin = trace["traceEvents"].as_array().unwrap().iter().find(|it| it["ph"] == "B").unwrap();
/// assert_eq!(begin["name"], "fixture::request");
/// assert_eq!(begin["args"]["id"], -7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn trace_event(out: &mut dyn Write, view: &View<'_>, by_time: bool) -> Result<(), Error> {
    let (log, mut out) = (view.log(), Output::new(out));
    let names = quoted_names(log, json::string);
    // llvm-xray quotes these, and Perfetto then takes them for names.
    let ids = |(thread, pid): (&Thread, u32)| format!(r#""tid" : {}, "pid" : {pid}"#, thread.id);
    let ids: Vec<_> = log.threads().iter().zip(viewer_pids(log)).map(ids).collect();
    let mut separator = "\n    { \"name\" : ";
    let mut begin = |out: &mut Output<'_>| {
        _ = out.put(std::mem::replace(&mut separator, ",\n    { \"name\" : "))
    };

    out.put("{\n  \"traceEvents\": [");
    for &thread in view.threads().iter().filter(|&&thread| !log.thread(thread).name.is_empty()) {
        begin(&mut out);
        out.put(r#""thread_name", "ph" : "M", "#)
            .put(&ids[thread.get()])
            .put(r#", "args" : { "name" : "#);
        out.put(json::string(&log.thread(thread).name)).put(" } }");
    }
    let (mut frames, mut open) = (StackTree::default(), vec![Vec::new(); ids.len()]);
    view.timeline(by_time, |time, happening| {
        let open = &mut open[happening.thread.get()];
        begin(&mut out);
        let frame = match happening.what {
            What::Entry(function, _) => {
                out.put(&names[function.get()]).put(r#", "ph" : "B", "#);
                Some(*open.push_mut(frames.place(open.last().copied(), function)))
            }
            What::Exit { function, .. } => {
                out.put(&names[function.get()]).put(r#", "ph" : "E", "#);
                open.pop()
            }
            What::Event(Event { thread, event_type, payload, size, .. }) => {
                json::write(&mut out.bytes, &log.event_label(thread, event_type, payload, size))?;
                out.put(r#", "ph" : "i", "s" : "t", "#);
                None
            }
        };
        out.put(&ids[happening.thread.get()]).put(r#", "ts" : ""#);
        microseconds(&mut out, log.clock(), time);
        if let Some(frame) = frame {
            out.put(r#"", "sf" : ""#).number(frame);
        }
        out.put("\"");
        match &happening.what {
            What::Entry(function, arguments) => {
                let ([Argument::Poll { .. }, arguments @ ..] | arguments) = &arguments[..];
                if !arguments.is_empty() {
                    json::write(
                        &mut out.put(r#", "args" : "#).bytes,
                        &json::arguments(log, *function, arguments),
                    )?;
                }
            }
            What::Exit { cut: Some(cut), .. } => {
                write!(out.bytes, r#", "args" : {{ "cut" : "{cut}" }}"#)?
            }
            _ => {}
        }
        Ok(out.put(" }").spill()?)
    })?;
    out.put("\n  ],\n  \"displayTimeUnit\": \"ns\",\n  \"stackFrames\": {");
    stack_frames(&mut out, &frames, &names)?;
    Ok(out.put("\n  }\n}\n").finish()?)
}

/// Writes the time to the nanosecond, which an `f64` could not hold.
#[inline]
fn microseconds(out: &mut Output<'_>, clock: &Clock, time: u64) {
    let (seconds, nanos) = clock.seconds_and_nanos(time);
    let digits =
        |number: u32| [number / 100, number / 10 % 10, number % 10].map(|digit| b'0' + digit as u8);
    match seconds {
        0 => out.number(nanos / 1000),
        _ => out.number(seconds).put(digits(nanos / 1_000_000)).put(digits(nanos / 1000 % 1000)),
    };
    out.put(".").put(digits(nanos % 1000));
}

fn stack_frames(out: &mut Output<'_>, frames: &StackTree, names: &[Vec<u8>]) -> io::Result<()> {
    for (place, node) in frames.nodes().iter().enumerate() {
        out.put(if place == 0 { "\n    \"" } else { ",\n    \"" }).number(place);
        out.put(r#"" : { "name" : "#).put(&names[node.function.get()]);
        if let Some(caller) = node.caller() {
            out.put(r#", "parent": ""#).number(caller).put("\"");
        }
        out.put(" }").spill()?;
    }
    Ok(())
}
