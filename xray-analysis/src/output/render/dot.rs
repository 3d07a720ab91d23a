//! A [`CallGraph`], or the change between two, in Graphviz's DOT, as `llvm-xray` lays it out.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use crate::log::Log;
use crate::output::labels::partial_mark;
use crate::output::text::Text;
use crate::output::text::scientific;
use crate::reports::{
    Bound, CallGraph, MatchKey, Statistic, Statistics, match_keys, relative_change,
};

/// What a graph shows of its edges, or of its functions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marking {
    /// The statistic in their labels.
    pub label: Option<Statistic>,
    /// The one that colours them.
    pub color: Option<Statistic>,
}

impl Marking {
    /// The statistics that it needs.
    pub fn statistics(self) -> Vec<Statistic> {
        self.label.into_iter().chain(self.color).collect()
    }
}

/// What a graph shows.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// Of its edges.
    pub edges: Marking,
    /// Of its functions.
    pub functions: Marking,
    /// Names are cut to this many characters.
    pub name_length: usize,
}

impl Style {
    fn opening(&self, name: &str) -> String {
        let shape = if self.functions.label.is_some() { "node [shape=record];\n" } else { "" };
        format!("digraph {name} {{\n{shape}")
    }

    /// The attributes that name a function, with a `figure` below the name.
    fn label(&self, name: &str, is_partial: bool, figure: Option<String>) -> String {
        let (shown, tooltip) = match name.char_indices().nth(self.name_length) {
            Some((end, _)) => {
                (format!("{}...", &name[..end]), format!(" tooltip=\"{}\"", escape(name, false)))
            }
            None => (name.to_owned(), String::new()),
        };
        let shown = escape(&(shown + partial_mark(is_partial)), self.functions.label.is_some());
        match figure {
            Some(figure) => format!("label=\"{{{shown}|{figure}}}\"{tooltip}"),
            None => format!("label=\"{shown}\"{tooltip}"),
        }
    }
}

/// Text from a log for a quoted string, which may be the label of a record shape.
fn escape(text: &str, is_record: bool) -> String {
    let mut escaped = String::new();
    for character in Text(text).to_string().chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' | '\\' => escaped.extend(['\\', character]),
            '{' | '|' | '}' if is_record => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// A count, or seconds.
fn value(log: &Log, summary: &Statistics, statistic: Statistic) -> f64 {
    match statistic {
        Statistic::Count => summary.count as f64,
        _ => log.clock().seconds(summary.get(statistic)),
    }
}

/// Writes the graph. The node `F0` calls the outermost functions, and `F<id>` is a function.
pub fn graph(out: &mut dyn Write, log: &Log, graph: &CallGraph, style: &Style) -> io::Result<()> {
    let figure = |summary: &Statistics, marking: Marking| {
        let show = |statistic| {
            summary.figure(statistic).text(|value| match statistic {
                Statistic::Count => value.to_string(),
                _ => scientific(log.clock().seconds(value)),
            })
        };
        marking.label.map(|statistic| escape(&show(statistic), false))
    };
    let id = |function| log.function(function).id.get();
    out.write_all(style.opening("xray").as_bytes())?;
    let color = heat(style.edges, graph.edges.values());
    for (edge, summary) in &graph.edges {
        let (caller, callee) = (edge.caller.map_or(0, id), id(edge.callee));
        let label = figure(summary, style.edges)
            .map(|figure| if summary.count > 0 { figure } else { "cut".to_owned() })
            .unwrap_or_default();
        writeln!(out, "F{caller} -> F{callee} [label=\"{label}\"{}];", color(summary))?;
    }
    let color = heat(style.functions, graph.functions.values());
    for (&function, summary) in &graph.functions {
        let name = log.row_name(function, graph.counts_polls);
        let label = style.label(&name, summary.dropped.by_budget, figure(summary, style.functions));
        writeln!(out, "F{} [{label}{}];", id(function), color(summary))?;
    }
    writeln!(out, "}}")
}

/// Gives the colour attribute for one of `all`: the greater, the redder.
fn heat<'a>(
    marking: Marking,
    all: impl Iterator<Item = &'a Statistics>,
) -> impl Fn(&Statistics) -> String {
    let scale = marking
        .color
        .map(|statistic| (statistic, all.map(|summary| summary.get(statistic)).fold(1, u64::max)));
    move |summary| {
        let Some((statistic, greatest)) = scale else { return String::new() };
        let share = summary.get(statistic) as f64 / greatest as f64;
        format!(" color=\"#{:X}\"", colorous::ORANGE_RED.eval_continuous(share.sqrt()))
    }
}

/// An edge or a function in each of two graphs.
type Pair<'a> = [Option<&'a Statistics>; 2];

/// Writes the change from the first graph to the second, whose functions are matched by name.
/// What only the first has is red, and what only the second has is green.
pub fn graph_diff(
    out: &mut dyn Write,
    runs: [(&Log, &CallGraph); 2],
    style: &Style,
) -> io::Result<()> {
    let mut functions = BTreeMap::<MatchKey<'_>, Pair<'_>>::new();
    let (mut names, mut partial) = (BTreeMap::new(), BTreeSet::new());
    let mut edges = BTreeMap::<_, Pair<'_>>::new();
    for (run, (log, graph)) in runs.into_iter().enumerate() {
        let keys = match_keys(log);
        partial.extend(graph.partial.iter().map(|function| keys[function.get()]));
        for (function, summary) in &graph.functions {
            functions.entry(keys[function.get()]).or_default()[run] = Some(summary);
            names.insert(keys[function.get()], log.row_name(*function, graph.counts_polls));
        }
        for (edge, summary) in &graph.edges {
            let ends = (edge.caller.map(|caller| keys[caller.get()]), keys[edge.callee.get()]);
            edges.entry(ends).or_default()[run] = Some(summary);
        }
    }
    let change = |pair: &Pair<'_>, statistic: Option<Statistic>| {
        let of_run = |run: usize| {
            let (statistic, summary) = statistic.zip(pair[run])?;
            let is_known = summary.count > 0 && summary.figure(statistic).bound == Bound::Exact;
            is_known.then(|| value(runs[run].0, summary, statistic))
        };
        Some(relative_change(of_run(0)?, of_run(1)?))
    };
    let figure = |pair: &Pair<'_>, marking: Marking| {
        change(pair, marking.label).map(|change| format!("{:.2}%", change * 100.0))
    };
    let color =
        |pair: &Pair<'_>, marking: Marking, is_partial| match (pair, change(pair, marking.color)) {
            _ if is_partial => "black".to_owned(),
            ([None, _], _) => "#00FF00".to_owned(),
            ([_, None], _) => "#FF0000".to_owned(),
            (_, None) => "black".to_owned(),
            (_, Some(change)) => {
                format!(
                    "#{:X}",
                    colorous::PINK_GREEN.eval_continuous((change.min(1.0) + 1.0) / 2.0)
                )
            }
        };

    let nodes: BTreeMap<_, _> = functions.keys().zip(1..).collect();
    out.write_all(style.opening("xrayDiff").as_bytes())?;
    for ((caller, callee), pair) in &edges {
        let names =
            [caller.map_or("F0", |caller| caller.0), callee.0].map(|name| escape(name, false));
        let is_partial = caller.iter().chain([callee]).any(|end| partial.contains(end));
        let (label, color) =
            (figure(pair, style.edges).unwrap_or_default(), color(pair, style.edges, is_partial));
        let width = change(pair, style.edges.color).unwrap_or(0.0).clamp(1.0, 16.0);
        writeln!(
            out,
            "F{} -> F{} [tooltip=\"{}\" label=\"{label}\" color=\"{color}\" labelfontcolor=\"{color}\" penwidth={width:.2}]",
            caller.map_or(0, |caller| nodes[&caller]),
            nodes[callee],
            names.join(" -> "),
        )?;
    }
    writeln!(out, "F0 [label=\"F0\"]")?;
    for (key, pair) in &functions {
        let label = style.label(&names[key], partial.contains(key), figure(pair, style.functions));
        let color = color(pair, style.functions, partial.contains(key));
        writeln!(out, "F{} [{label} color=\"{color}\"]", nodes[key])?;
    }
    writeln!(out, "}}")
}
