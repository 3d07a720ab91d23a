//! A [`StackTree`] as its top stacks, or as the folded stacks that flame graph tools read.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::table::{Table, count, unless_zero};
use super::{Count, Palette};
use crate::{FunctionIndex, Log, StackNode, StackTree};

/// The frames that are listed of one stack, from the innermost.
const LISTED_FRAMES: usize = 40;

pub(super) const UNKNOWN_FRAME: &str = "[unknown]";

/// What a folded stack is weighed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Self time, in ticks. Unknown time is that of a callee named `[unknown]`.
    SelfTime,
    /// Complete calls.
    Calls,
}

impl Weight {
    fn of(self, node: &StackNode) -> u64 {
        match self {
            Self::SelfTime => node.self_time,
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
    let mut places: Vec<_> =
        (0..nodes.len()).filter(|&place| nodes[place].calls + nodes[place].cut > 0).collect();
    writeln!(out, "{}", Count(places.len() as u64, "distinct stack"))?;
    let top = top.min(places.len());
    if top == 0 {
        return Ok(());
    }
    for (weight, title) in [(Weight::SelfTime, "self time"), (Weight::Calls, "calls")] {
        let heading = palette.heading;
        writeln!(out, "\n{heading}Top {top} by {title}{heading:#}")?;
        let key = |&place: &usize| {
            let node = &nodes[place];
            (Reverse((weight.of(node), node.total_time)), node.function)
        };
        places.select_nth_unstable_by_key(top - 1, key);
        places[..top].sort_by_key(key);
        for &place in &places[..top] {
            writeln!(out)?;
            stack(out, log, tree, place, palette)?;
        }
    }
    Ok(())
}

fn stack(
    out: &mut dyn Write,
    log: &Log,
    tree: &StackTree,
    place: usize,
    palette: &Palette,
) -> io::Result<()> {
    let time = |ticks| log.clock().readable(ticks);
    let frames: Vec<_> = tree.stack(place).collect();
    let mut table = Table::new(&["level", "calls", "cut", "total", "self", "function"]);
    for (level, node) in
        frames.iter().rev().enumerate().skip(frames.len().saturating_sub(LISTED_FRAMES))
    {
        let figures = [
            count(node.calls),
            unless_zero(node.cut, count),
            time(node.total_time),
            time(node.self_time),
        ];
        // A caller that the filter hides has no figures.
        let figures = figures.map(|figure| unless_zero(node.calls + node.cut, |_| figure));
        table.row(
            [level.to_string()]
                .into_iter()
                .chain(figures)
                .chain([log.function_label(node.function)]),
        );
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
    for (depth, place) in tree.depth_first(log) {
        let node = &tree.nodes()[place];
        ends.truncate(depth + 1);
        line.truncate(ends[depth]);
        line += frames.entry(node.function).or_insert_with(|| frame(log, node.function) + ";");
        ends.push(line.len());
        // llvm-xray leaves the last `;` in, which flame graph tools take for one more frame.
        if weight.of(node) > 0 {
            writeln!(out, "{} {}", &line[..line.len() - 1], weight.of(node))?;
        }
        if weight == Weight::SelfTime && node.unknown_time > 0 {
            writeln!(out, "{line}{UNKNOWN_FRAME} {}", node.unknown_time)?;
        }
    }
    Ok(())
}

/// A function's name in a folded stack. The format has no escapes: so `;`, which Rust's array types
/// have, is replaced, and so is a space that would make the last word pass for a weight or the line
/// for a comment. Its readers trim lines, and drop a stack with no name.
pub(super) fn frame(log: &Log, function: FunctionIndex) -> String {
    let name = log.function_label(function).trim().replace(';', ",").replace("# ", "#\u{a0}");
    match name.rsplit_once(' ') {
        Some((rest, last)) if last.parse::<f64>().is_ok() => format!("{rest}\u{a0}{last}"),
        None if name.is_empty() => format!("#{}", log.function(function).id),
        _ => name,
    }
}
