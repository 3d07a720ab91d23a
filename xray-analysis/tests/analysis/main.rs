//! Tests of the library through its public interface.

mod asyncs;
mod builder;
mod damage;
mod exercise;
mod exports;
mod filters;
mod formats;
mod model;
mod pairing;
mod properties;
mod replay;
mod slowest;

use xray_analysis::{Log, View, ViewFilter};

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

fn filter(set: impl FnOnce(&mut ViewFilter)) -> ViewFilter {
    let mut filter = ViewFilter::default();
    set(&mut filter);
    filter
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}
