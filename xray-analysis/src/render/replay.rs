//! The lines of a replay, as an indented tree.

use std::io::{self, Write};

use super::labels::cut_label;
use super::{Count, Palette};
use crate::{Error, Line, LineKind, Log, View};

/// A deeper line has its depth as a number, so that the output does not grow as its square.
const DEEPEST_INDENT: usize = 40;

/// Writes each thread's calls and events, with when they began and how long they took.
///
/// ```
/// # use xray_analysis::{Log, render, render::Palette};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let mut out = Vec::new();
/// render::replay::text(&mut out, &log.view(), true, &Palette::default())?;
/// assert!(String::from_utf8(out)?.contains("60 ns    fixture::leaf  [×3, longest 40 ns]\n"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn text(
    out: &mut dyn Write,
    view: &View<'_>,
    folds: bool,
    palette: &Palette,
) -> Result<(), Error> {
    let (log, heading) = (view.log(), palette.heading);
    let mut thread = None;
    view.replay(folds, |line| {
        let before = thread.replace(line.thread);
        if before != thread {
            let gap = if before.is_some() { "\n" } else { "" };
            writeln!(out, "{gap}{heading}{}{heading:#}", log.thread_label(line.thread))?;
        }
        Ok(write_line(out, log, line, palette)?)
    })
}

fn write_line(
    out: &mut dyn Write,
    log: &Log,
    line: &Line<'_>,
    palette: &Palette,
) -> io::Result<()> {
    let Palette { name, faint, .. } = palette;
    let is_call = matches!(line.kind, LineKind::Call { .. });
    let duration = if is_call { log.clock().readable(line.total_time) } else { String::new() };
    let indent = 2 * line.depth.min(DEEPEST_INDENT);
    write!(
        out,
        "{faint}{:>14}{faint:#}  {duration:>8}  {:indent$}",
        log.time_label(line.start),
        ""
    )?;
    if line.depth > DEEPEST_INDENT {
        write!(out, "{faint}[{}]{faint:#} ", line.depth)?;
    }

    let mut remarks = Vec::new();
    if line.count > 1 {
        remarks.push(format!(
            "×{}{}",
            Count(line.count, ""),
            if line.takes_turns { " in turn" } else { "" }
        ));
        remarks.extend(is_call.then(|| format!("longest {}", log.clock().readable(line.longest))));
    }
    match line.kind {
        LineKind::Call { function, ref arguments, cut, is_pending, has_unknown_time } => {
            write!(out, "{name}{}{name:#}", log.call_label(function, arguments))?;
            remarks.extend(cut.map(|cut| format!("cut: {}", cut_label(cut))));
            remarks.extend((is_pending && cut.is_none()).then(|| "pending".to_owned()));
            remarks.extend(has_unknown_time.then(|| "some records are missing".to_owned()));
        }
        LineKind::Event { event_type, payload, size } => {
            write!(out, "» {}", log.event_label(line.thread, event_type, payload, size))?;
        }
        LineKind::Cancellation(function) => {
            write!(out, "cancelled {}", log.function_label(function))?
        }
    }
    if !remarks.is_empty() {
        write!(out, "  {faint}[{}]{faint:#}", remarks.join(", "))?;
    }
    writeln!(out)
}
