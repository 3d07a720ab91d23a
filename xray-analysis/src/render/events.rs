//! The events of all threads in the order of time, one to a line.

use std::io::Write;

use super::Palette;
use super::json::{self, JsonEvent};
use crate::{Error, Event, View};

/// Writes each event's time, thread, function and text, and returns their number.
pub fn text(out: &mut dyn Write, view: &View<'_>, palette: &Palette) -> Result<u64, Error> {
    let (log, Palette { name, faint, .. }) = (view.log(), palette);
    let mut events = 0;
    view.events_by_time(|&Event { thread, time, event_type, payload, size }, function| {
        events += 1;
        write!(out, "{faint}{}  {}{faint:#}  ", log.time_label(time), log.thread(thread).id)?;
        if let Some(function) = function {
            write!(out, "{name}{}{name:#}: ", log.function_label(function))?;
        }
        Ok(writeln!(out, "{}", log.event_label(thread, event_type, payload, size))?)
    })?;
    Ok(events)
}

/// Writes a JSON object for each event, and returns their number.
pub fn json(out: &mut dyn Write, view: &View<'_>) -> Result<u64, Error> {
    let mut events = 0;
    view.events_by_time(|event, function| {
        events += 1;
        Ok(json::write_line(out, &JsonEvent::new(view.log(), event, function))?)
    })?;
    Ok(events)
}
