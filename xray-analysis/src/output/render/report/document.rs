//! Joins the page's markup, styles, scripts and data into one file.

use std::io::{self, Write};

use serde_json::Value;

use crate::output::json;

macro_rules! files {
    ($($name:literal),*) => { [$(include_str!(concat!("page/", $name))),*] };
}

const MARKUP: &str = include_str!("page/index.html");
const STYLES: &[&str] = &files!("base.css", "tables.css", "charts.css");
/// Each module comes after those that it imports.
const MODULES: &[&str] = &files!(
    "dom.js",
    "data.js",
    "format.js",
    "route.js",
    "search.js",
    "links.js",
    "tooltip.js",
    "marks.js",
    "axes.js",
    "table.js",
    "histogram.js",
    "latency.js",
    "calls.js",
    "findings.js",
    "functions.js",
    "flame-tree.js",
    "flame.js",
    "events.js",
    "lanes.js",
    "zoom.js",
    "timeline.js",
    "call-view.js",
    "function-view.js",
    "comparison.js",
    "main.js"
);

pub(super) fn write(out: &mut dyn Write, data: &Value) -> io::Result<()> {
    let script = String::from_iter(MODULES.iter().map(|module| without_imports(module)));
    let page = MARKUP.replace("/*STYLE*/", &STYLES.concat()).replace("/*SCRIPT*/", &script);
    let (before, after) = page.split_once("/*DATA*/").expect("the page has a place for its data");
    out.write_all(before.as_bytes())?;
    json::write(out, data)?;
    out.write_all(after.as_bytes())
}

/// The modules become one, so that building needs no bundler. No two may declare the same name.
fn without_imports(module: &str) -> &str {
    let last = module.rfind(" from \"./").and_then(|at| module[at..].split_once('\n'));
    last.map_or(module, |(_, rest)| rest)
}
