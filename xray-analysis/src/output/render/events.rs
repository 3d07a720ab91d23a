//! The events of all threads in the order of time, one to a line.

use std::io::Write;

use crate::Error;
use crate::log::FunctionIndex;
use crate::output::buffer::OutBuffer;
use crate::output::json::JsonEvent;
use crate::output::pipeline::Pipe;
use crate::output::table::Palette;
use crate::walk::{Event, View};

/// Writes each event's time, thread, function and text, and returns their number.
pub fn text(out: &mut dyn Write, view: &View<'_>, palette: &Palette) -> Result<u64, Error> {
    let (log, Palette { name, faint, .. }) = (view.log(), palette);
    write_each(out, view, |out, &Event { thread, time, event_type, payload, size }, function| {
        write!(out, "{faint}{}  {}{faint:#}  ", log.time_label(time), log.thread(thread).id);
        if let Some(function) = function {
            write!(out, "{name}{}{name:#}: ", log.function_label(function));
        }
        out.put(log.event_label(thread, event_type, payload, size));
    })
}

/// Writes a JSON object for each event, and returns their number.
pub fn json(out: &mut dyn Write, view: &View<'_>) -> Result<u64, Error> {
    write_each(out, view, |out, event, function| {
        out.json(&JsonEvent::new(view.log(), event, function));
    })
}

fn write_each(
    out: &mut dyn Write,
    view: &View<'_>,
    write_line: impl Fn(&mut OutBuffer, &Event<'_>, Option<FunctionIndex>) + Sync,
) -> Result<u64, Error> {
    let mut events = 0;
    let produce = |pipe: &mut Pipe<'_, _, _>| {
        view.events_by_time(|&event, function| {
            events += 1;
            pipe.push((event, function), event.payload)
        })
    };
    view.write_each(out, produce, |out, (event, function)| {
        write_line(out, event, *function);
        out.put("\n");
    })?;
    Ok(events)
}
