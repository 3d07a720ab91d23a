//! A [`StackTree`] as its top stacks, or as the folded stacks that flame graph tools read.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::log::{FunctionIndex, Log};
use crate::output::labels::partial_mark;
use crate::output::table::{Palette, Table, count, unless_zero};
use crate::output::text::Count;
use crate::reports::{Figure, StackNode, StackTree};

/// The frames that are listed of one stack, from the innermost.
const LISTED_FRAMES: usize = 40;

pub(super) const UNKNOWN_FRAME: &str = "[unknown]";

/// What a folded stack is weighed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Self time, in ticks. Unknown time is that of a callee named `[unknown]`.
    SelfTime,
    /// Complete calls. Those that a threshold dropped have a caller named `[below threshold]`.
    Calls,
}

impl Weight {
    fn of(self, node: &StackNode) -> u64 {
        match self {
            Self::SelfTime => node.times.own,
            Self::Calls => node.calls,
        }
    }
}

/// Writes the `top` stacks by self time, and then by calls.
pub fn top(
    out: &mut dyn Write,
    log: &Log,
    tree: &StackTree,
    top: usize,
    palette: &Palette,
) -> io::Result<()> {
    let nodes = tree.nodes();
    let mut indexes: Vec<_> =
        (0..nodes.len()).filter(|&index| nodes[index].calls + nodes[index].cut > 0).collect();
    writeln!(out, "{}", Count(indexes.len() as u64, "distinct stack"))?;
    let top = top.min(indexes.len());
    if top == 0 {
        return Ok(());
    }
    for (weight, title) in [(Weight::SelfTime, "self time"), (Weight::Calls, "calls")] {
        let heading = palette.heading;
        writeln!(out, "\n{heading}Top {top} by {title}{heading:#}")?;
        let key = |&index: &usize| {
            let node = &nodes[index];
            (Reverse((weight.of(node), node.times.total)), node.function)
        };
        indexes.select_nth_unstable_by_key(top - 1, key);
        indexes[..top].sort_by_key(key);
        for &index in &indexes[..top] {
            writeln!(out)?;
            stack(out, log, tree, index, palette)?;
        }
    }
    Ok(())
}

fn stack(
    out: &mut dyn Write,
    log: &Log,
    tree: &StackTree,
    index: usize,
    palette: &Palette,
) -> io::Result<()> {
    let time = |ticks| log.clock().readable(ticks);
    let frames: Vec<_> = tree.stack(index).collect();
    let mut table = Table::new("level, calls, cut, total, self, function");
    let first_partial = frames.iter().rev().position(|node| tree.is_partial(node.function));
    for (level, node) in
        frames.iter().rev().enumerate().skip(frames.len().saturating_sub(LISTED_FRAMES))
    {
        let &&StackNode { function, calls, cut, times, .. } = node;
        let lacks_calls = tree.dropped.get(function).is_any()
            || first_partial.is_some_and(|first| first <= level);
        let sum = |value| Figure::at_least_if(lacks_calls, value);
        let (total, own) = (sum(times.total).text(time), sum(times.own).text(time));
        let figures = [sum(calls).text(count), unless_zero(cut, count), total, own];
        // A caller that the filter hides has no figures.
        let figures = figures.map(|figure| unless_zero(calls + cut, |_| figure));
        let name = log.row_label(function, tree.counts_polls);
        table.row([level.to_string()].into_iter().chain(figures).chain([name]));
    }
    table.write(out, 0, palette)
}

/// Writes a line for each stack that has any weight: `prefix`, its frames, and that weight.
pub fn folded(
    out: &mut dyn Write,
    log: &Log,
    tree: &StackTree,
    prefix: &str,
    weight: Weight,
) -> io::Result<()> {
    let (mut line, mut ends) = (prefix.to_owned(), vec![prefix.len()]);
    let mut frames = foldhash::HashMap::default();
    for (depth, index) in tree.depth_first(log) {
        let node = &tree.nodes()[index];
        ends.truncate(depth + 1);
        line.truncate(ends[depth]);
        line +=
            frames.entry(node.function).or_insert_with(|| frame(log, tree, node.function) + ";");
        ends.push(line.len());
        // llvm-xray leaves the last `;` in, which flame graph tools take for one more frame.
        let own = if weight == Weight::SelfTime { node.own_width() } else { node.calls };
        if own > 0 {
            writeln!(out, "{} {own}", &line[..line.len() - 1])?;
        }
        if weight == Weight::SelfTime && node.times.unknown > 0 {
            writeln!(out, "{line}{UNKNOWN_FRAME} {}", node.times.unknown)?;
        }
    }
    for function in tree.dropped.functions().filter(|_| weight == Weight::Calls) {
        let (frame, calls) = (frame(log, tree, function), tree.dropped.get(function).calls);
        writeln!(out, "{prefix}[below threshold];{frame} {calls}")?;
    }
    Ok(())
}

/// A function's name in a folded stack. The format has no escapes: so `;`, which Rust's array types
/// have, is replaced, and so is a space that would make the last word pass for a weight or the line
/// for a comment. Its readers trim lines, and drop a stack with no name.
pub(super) fn frame(log: &Log, tree: &StackTree, function: FunctionIndex) -> String {
    let name = match tree.is_by_crate {
        true => log.crate_label(function),
        false => log.row_label(function, tree.counts_polls),
    };
    let name = name + partial_mark(tree.is_partial(function));
    let name = name.trim().replace(';', ",").replace("# ", "#\u{a0}");
    match name.rsplit_once(' ') {
        Some((rest, last)) if last.parse::<f64>().is_ok() => format!("{rest}\u{a0}{last}"),
        None if name.is_empty() => format!("#{}", log.function(function).id),
        _ => name,
    }
}
