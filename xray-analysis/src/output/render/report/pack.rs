//! Turns a report into the JSON that `page/data.js` reads, within a number of bytes.
//!
//! The parts are packed in the order of their worth, and each may spend a share of what is left.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::data::{Changes, FlameGraph, Function, Report, Role};
use super::pack_calls;
use super::packer::{Packer, Part};
use crate::output::text::Count;
use crate::reports::CpuSide;

pub(super) fn report(report: &Report, bytes: usize) -> Value {
    let mut packer = Packer::new(bytes);
    let [facts, mut notes] = [&report.facts, &report.notes]
        .map(|texts| packer.part(5).list(texts, |_, text| json!(text)));
    let bucket_starts = packer.part(5).list(&report.bucket_starts, |_, start| json!(start));

    let mut calls = Calls::new(report);
    let is_incident = |role| matches!(role, Role::Outlier(_) | Role::Unfinished);
    calls.add(packer.part(2), is_incident);
    calls.explain(packer.part(20), is_incident);
    let charts = packer.part(5).list(&report.charts, |packer, chart| {
        json!([packer.name(&chart.function), chart.start, chart.step, chart.slots.as_flattened()])
    });
    let functions = calls.add_with_functions(packer.part(75));
    let flame_graphs = flame_graphs(&mut packer, &report.flame_graphs);
    let edges = packer.part(40).list(&report.edges, |packer, edge| {
        json!([packer.name(&edge.caller), packer.name(&edge.callee), edge.calls, edge.time])
    });
    calls.add(packer.part(50), |role| role == Role::Other);
    calls.explain(packer.part(100), |role| !is_incident(role));

    let mut note_lack = |kept: usize, all: usize, what: &str, command: &str| {
        let [kept, all] = [kept, all].map(|count| Count(count as u64, ""));
        let note = format!("This page has the {kept} costliest {what}. `xray {command}` has all.");
        notes.extend((kept.0 < all.0).then(|| note.into()));
    };
    note_lack(functions.len(), report.functions.len(), "functions", "account");
    note_lack(edges.len(), report.edges.len(), "pairs of a caller and a callee", "graph");
    json!({
        "title": report.title,
        "facts": facts,
        "notes": notes,
        "countsTicks": report.counts_ticks,
        "unixMillis": report.unix_nanos.map(|nanos| nanos as f64 / 1e6),
        "bucketStarts": bucket_starts,
        "lacksFunctions": functions.len() < report.functions.len(),
        "functions": functions,
        "edges": edges,
        "flameGraphs": flame_graphs,
        "charts": charts,
        "calls": calls.packed.into_iter().flatten().collect::<Value>(),
        "names": packer.into_names(),
    })
}

/// The calls of a report, each with its JSON once there is room for that.
struct Calls<'a> {
    report: &'a Report,
    packed: Vec<Option<Value>>,
}

impl<'a> Calls<'a> {
    fn new(report: &'a Report) -> Self {
        Self { report, packed: vec![None; report.calls.len()] }
    }

    fn add(&mut self, mut part: Part<'_>, has_role: impl Fn(Role) -> bool) {
        let calls = self.report.calls.iter().zip(&mut self.packed);
        for (call, packed) in calls.filter(|(call, _)| has_role(call.role)) {
            *packed = part.add(|packer| pack_calls::call(packer, call));
            if packed.is_none() {
                break;
            }
        }
    }

    fn explain(&mut self, mut part: Part<'_>, has_role: impl Fn(Role) -> bool) {
        for (call, packed) in self.report.calls.iter().zip(&mut self.packed) {
            if let (Some(explanation), Some(Value::Array(fields))) = (&call.explanation, packed)
                && has_role(call.role)
            {
                // An incident keeps its place among the findings even without its timeline.
                let pack = |has_timeline| {
                    move |packer: &mut Packer| {
                        pack_calls::explanation(packer, explanation, has_timeline)
                    }
                };
                fields.extend(part.add(pack(true)).or_else(|| part.add(pack(false))));
            }
        }
    }

    /// Packs the functions, each only together with its slowest call.
    fn add_with_functions(&mut self, mut part: Part<'_>) -> Vec<Value> {
        let calls = self.report.calls.iter().enumerate();
        let slowest = calls.filter(|(_, call)| call.role == Role::Slowest);
        let slowest = HashMap::from_iter(slowest.map(|(index, call)| (&call.function, index)));
        let pack = |row: &Function| {
            if let Some(&index) = slowest.get(&row.name) {
                let call = &self.report.calls[index];
                self.packed[index] = Some(part.add(|packer| pack_calls::call(packer, call))?);
            }
            part.add(|packer| function(packer, row))
        };
        self.report.functions.iter().map_while(pack).collect()
    }
}

fn function(packer: &mut Packer, row: &Function) -> Value {
    // A bar is its step from the bucket before, and its count.
    let mut before = 0;
    let bars = row.histogram.iter().flat_map(|&(bucket, count)| {
        [(bucket - std::mem::replace(&mut before, bucket)) as u64, count]
    });
    let [median, p90, p99, max] = row.spread;
    let mishaps =
        &row.mishaps[..row.mishaps.iter().rposition(|it| it.value > 0).map_or(0, |it| it + 1)];
    json!([
        packer.name(&row.name),
        packer.name(&row.crate_name),
        packer.name(&row.file),
        row.line,
        u8::from(row.is_async),
        packer.optional_name(&row.why_partial),
        [row.calls, row.total, row.own, row.cpu, median, p90, p99, max],
        mishaps,
        bars.collect::<Value>(),
    ])
}

fn flame_graphs(packer: &mut Packer, graphs: &[FlameGraph]) -> Vec<Value> {
    let pack = |graph: &FlameGraph| {
        // A caller is at least as wide as its callee and comes before it, so none is left out.
        let mut widest = Vec::from_iter(0..graph.frames.len());
        widest.sort_by_key(|&index| Reverse(graph.frames[index].width));
        let (time, percent) = match graph.side {
            None => ("wall", 30),
            Some(CpuSide::On) => ("on-cpu", 25),
            Some(CpuSide::Off) => ("off-cpu", 20),
        };
        let frames = packer.part(percent).list(&widest, |packer, &index| {
            let frame = &graph.frames[index];
            let name = packer.optional_name(&frame.function);
            json!([frame.depth, name, frame.width, frame.own, frame.calls])
        });
        let mut frames = Vec::from_iter(widest.into_iter().zip(frames));
        frames.sort_unstable_by_key(|&(index, _)| index);
        json!([time, graph.width, Value::from_iter(frames.into_iter().map(|(_, frame)| frame))])
    };
    graphs.iter().map(pack).collect()
}

pub(super) fn changes(changes: &Changes, bytes: usize) -> Value {
    let mut packer = Packer::new(bytes);
    let rows = packer.part(100).list(&changes.rows, |packer, row| {
        let names = row.names.each_ref().map(|name| packer.optional_name(name));
        json!([names, row.text, row.values, row.calls, row.cancelled])
    });
    json!({
        "statistic": changes.statistic,
        "files": changes.files,
        "leftOut": changes.rows.len() - rows.len(),
        "rows": rows,
        "names": packer.into_names(),
    })
}
