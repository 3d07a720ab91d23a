//! Tests of the library through its public interface.

mod asyncs;
mod budget;
mod builder;
mod causes;
mod cpu_time;
mod crates;
mod damage;
mod exercise;
mod exports;
mod filters;
mod formats;
mod model;
mod naming;
mod overhead;
mod pairing;
mod properties;
mod replay;
mod slowest;
mod spawns;
mod states;
mod summing;
mod wall_clock;
mod watched;

use xray_analysis::render::stacks::{self, Weight};
use xray_analysis::{Account, AccountRow, Log, StackTree, Times, View, ViewFilter};

fn open(bytes: Vec<u8>) -> Log {
    Log::from_bytes(bytes).unwrap()
}

/// Each call as `name start..end`, with its cut if it has one, in the order in which they ended.
fn calls(view: &View<'_>) -> Vec<String> {
    let mut calls = Vec::new();
    view.calls(|call| {
        let cut = call.cut.map(|cut| format!(" {cut}")).unwrap_or_default();
        calls.push(format!(
            "{} {}..{}{cut}",
            view.log().function(call.function).name,
            call.start,
            call.end
        ));
    })
    .unwrap();
    calls
}

fn notices(log: &Log) -> Vec<String> {
    log.sources()
        .iter()
        .flat_map(|source| source.notices())
        .map(|notice| notice.to_string())
        .collect()
}

/// Each row of the account as `name calls total self`, with any unknown time.
fn sums(view: &View<'_>) -> Vec<String> {
    let row = |row: &AccountRow| {
        let (name, Times { total, own, unknown, .. }) =
            (&view.log().function(row.function).name, row.times);
        let unknown = if unknown > 0 { format!(" unknown {unknown}") } else { String::new() };
        format!("{name} {} {total} {own}{unknown}", row.complete.count)
    };
    Account::of(view).unwrap().rows.iter().map(row).collect()
}

/// The text that `write` makes.
fn text(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn folded(view: &View<'_>, weight: Weight) -> String {
    text(|out| stacks::folded(out, view.log(), &StackTree::of(view).unwrap(), "", weight))
}

fn filter(set: impl FnOnce(&mut ViewFilter)) -> ViewFilter {
    let mut filter = ViewFilter::default();
    set(&mut filter);
    filter
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}
