//! The lines of a replay, as an indented tree.

use std::io::Write;

use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::output::buffer::OutBuffer;
use crate::output::labels::cut_label;
use crate::output::pipeline::Pipe;
use crate::output::table::Palette;
use crate::output::text::{Count, Text};
use crate::reports::{Line, LineKind};
use crate::walk::View;

/// A deeper line has its depth as a number, so that the output does not grow as its square.
const DEEPEST_INDENT: usize = 40;

/// Writes each thread's calls and events, with when they began and how long they took.
pub fn text(
    out: &mut dyn Write,
    view: &View<'_>,
    folds: bool,
    palette: &Palette,
) -> Result<(), Error> {
    let (log, mut thread) = (view.log(), None);
    let produce = |pipe: &mut Pipe<'_, _, _>| {
        view.replay(folds, |line| {
            let payload =
                if let LineKind::Event { payload, .. } = line.kind { payload } else { &[] };
            pipe.push((thread.replace(line.thread), line.clone()), payload)
        })
    };
    let (writer, heading) = (LineWriter::new(log, palette), palette.heading);
    view.write_each(out, produce, |out, (before, line)| {
        if *before != Some(line.thread) {
            let gap = if before.is_some() { "\n" } else { "" };
            writeln!(out, "{gap}{heading}{}{heading:#}", log.thread_label(line.thread));
        }
        writer.write(out, line);
    })
}

/// Has what the lines share, ready to be copied.
struct LineWriter<'a> {
    log: &'a Log,
    /// By function.
    names: Vec<String>,
    /// What begins each style, and what ends it.
    name: [String; 2],
    faint: [String; 2],
}

impl<'a> LineWriter<'a> {
    fn new(log: &'a Log, palette: &Palette) -> Self {
        let functions = (0..log.functions().len() as u32).map(FunctionIndex);
        let names = functions.map(|function| log.function_label(function)).collect();
        let [name, faint] =
            [palette.name, palette.faint].map(|it| [format!("{it}"), format!("{it:#}")]);
        Self { log, names, name, faint }
    }

    fn write(&self, out: &mut OutBuffer, line: &Line<'_>) {
        let Self { log, names, name, faint } = self;
        let is_call = matches!(line.kind, LineKind::Call { .. });
        let duration = if is_call { log.clock().readable(line.total_time) } else { String::new() };
        out.put(&faint[0]).right_aligned(&log.time_label(line.start), 14).put(&faint[1]).put("  ");
        out.right_aligned(&duration, 8).spaces(2 + 2 * line.depth.min(DEEPEST_INDENT));
        if line.depth > DEEPEST_INDENT {
            write!(out, "{}[{}]{} ", faint[0], line.depth, faint[1]);
        }
        match line.kind {
            LineKind::Call { function, ref arguments, .. } => {
                out.put(&name[0]).put(&names[function.get()]);
                out.put(log.arguments_label(function, arguments)).put(&name[1])
            }
            LineKind::Event { event_type, payload, size } => {
                out.put("» ").put(log.event_label(line.thread, event_type, payload, size))
            }
            LineKind::Cancellation(function) => out.put("cancelled ").put(&names[function.get()]),
        };
        self.write_remarks(out, line);
        out.put("\n");
    }

    fn write_remarks(&self, out: &mut OutBuffer, line: &Line<'_>) {
        let mut has_any = false;
        let mut remark = |parts: [&str; 2]| {
            match std::mem::replace(&mut has_any, true) {
                false => out.put("  ").put(&self.faint[0]).put("["),
                true => out.put(", "),
            };
            out.put(parts[0]).put(parts[1]);
        };
        if line.count > 1 {
            let turns = if line.takes_turns { " in turn" } else { "" };
            remark([&format!("×{}", Count(line.count, "")), turns]);
        }
        if let LineKind::Call {
            cut, is_pending, has_unknown_time, spawned_by, awaited_by, ..
        } = line.kind
        {
            if line.count > 1 {
                remark(["longest ", &self.log.clock().readable(line.longest)]);
            }
            if let Some(waiter) = awaited_by {
                remark(["awaited by ", &self.names[waiter.get()]]);
            }
            if let Some(parent) = spawned_by {
                remark(["spawned by ", &self.names[parent.get()]]);
            }
            match cut {
                Some(cut) => remark(["cut: ", cut_label(cut)]),
                None if is_pending => remark(["pending", ""]),
                None => {}
            }
            if has_unknown_time {
                remark(["some records are missing", ""]);
            }
        }
        if let LineKind::Call { result: Some(result), .. } = &line.kind {
            remark([&Text(&result.to_string()).to_string(), ""]);
        }
        if has_any {
            out.put("]").put(&self.faint[1]);
        }
    }
}
