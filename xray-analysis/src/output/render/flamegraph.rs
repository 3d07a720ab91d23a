//! A [`StackTree`] as a flame graph in SVG, drawn by inferno.

use std::io::{self, Write};

use inferno::flamegraph::color::{BasicPalette, Palette};
use inferno::flamegraph::{self, Options};

use super::stacks::{UNKNOWN_FRAME, frame};
use crate::log::Log;
use crate::output::text::Text;
use crate::reports::{CpuSide, StackTree};

/// More boxes than this make the picture slow, and are too narrow to see.
const MOST_BOXES: usize = 20_000;
/// A deeper frame is left out, like one that is too narrow.
const DEEPEST: usize = 200;

/// Writes a flame graph of time in nanoseconds, which zooms and searches in a browser.
pub fn svg(out: &mut dyn Write, log: &Log, tree: &StackTree, title: &str) -> io::Result<()> {
    // Each line has a stack with its width, less that of the callees that are drawn.
    let (mut lines, mut open) = (Vec::<(String, u64)>::new(), Vec::<usize>::new());
    for flame in tree.flames(log, MOST_BOXES).into_iter().filter(|flame| flame.depth < DEEPEST) {
        let name = flame
            .function
            .map_or_else(|| UNKNOWN_FRAME.to_owned(), |function| frame(log, tree, function));
        open.truncate(flame.depth);
        let stack = open.last().map_or_else(String::new, |&caller| {
            lines[caller].1 = lines[caller].1.saturating_sub(flame.width);
            format!("{};", lines[caller].0)
        });
        open.push(lines.len());
        lines.push((stack + &name, flame.width));
    }
    // inferno sums the widths, and those of a damaged log can be anything.
    let most = u64::MAX / lines.len().max(1) as u64;
    let nanos = lines
        .into_iter()
        .map(|(stack, own)| (stack, log.clock().nanos(own).min(most)))
        .filter(|&(_, nanos)| nanos > 0);
    let mut lines: Vec<_> = nanos.map(|(stack, nanos)| format!("{stack} {nanos}")).collect();
    let (time, colors) = match tree.side {
        None => ("time", BasicPalette::Hot),
        Some(CpuSide::On) => ("on-CPU time", BasicPalette::Hot),
        Some(CpuSide::Off) => ("off-CPU time", BasicPalette::Io),
    };
    // inferno refuses a graph of no width.
    if lines.is_empty() {
        lines.push(format!("(no {time} in calls) 1"));
    }

    let mut options = Options::default();
    options.title = match tree.side {
        None => Text(title).to_string(),
        Some(_) => format!("{}: {time}", Text(title)),
    };
    options.colors = Palette::Basic(colors);
    options.count_name = if log.clock().frequency == 0 { "ticks" } else { "ns" }.to_owned();
    let has_partial = tree.dropped.iter().any(|(_, dropped)| dropped.by_budget);
    let lacking = match (tree.dropped.functions().next().is_some(), has_partial) {
        (false, false) => None,
        (true, false) => Some("below the threshold"),
        (false, true) => Some("that the budget dropped"),
        (true, true) => Some("that the threshold or the budget dropped"),
    };
    options.subtitle =
        lacking.map(|which| format!("calls {which} are drawn as their callers' own time"));
    options.deterministic = true;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}
