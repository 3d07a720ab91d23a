//! The events of all threads in the order of time, one to a line.

use std::io::Write;

use super::Palette;
use super::json::{self, JsonEvent};
use crate::{Error, Event, View};

/// Writes each event's time, thread, function and text, and returns their number.
///
/// ```
/// # use xray_analysis::{Log, render, render::Palette};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let mut out = Vec::new();
/// assert_eq!(render::events::text(&mut out, &log.view(), &Palette::default())?, 3);
/// assert!(String::from_utf8(out)?.starts_with("0.014855830s  12092  fixture::request: id -7\n"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
///
/// ```
/// # use xray_analysis::{Log, render};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let mut out = Vec::new();
/// assert_eq!(render::events::json(&mut out, &log.view())?, 3);
/// let text = String::from_utf8(out)?;
/// assert!(text.ends_with("\"type_name\":\"sql\",\"size\":6,\"text\":\"select\"}\n"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn json(out: &mut dyn Write, view: &View<'_>) -> Result<u64, Error> {
    let mut events = 0;
    view.events_by_time(|event, function| {
        events += 1;
        Ok(json::write_line(out, &JsonEvent::new(view.log(), event, function))?)
    })?;
    Ok(events)
}
