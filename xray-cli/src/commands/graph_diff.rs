//! `xray graph-diff`.

use anyhow::Result;
use xray_analysis::render::dot;

use super::graph::StyleArgs;
use crate::comparing::ComparisonArgs;
use crate::folders;

/// The change in the call graph between two runs, in Graphviz's DOT
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray graph-diff old.xray new.xray -e med -c med | dot -Tsvg > change.svg")]
pub struct Args {
    #[command(flatten)]
    style: StyleArgs,
    #[command(flatten)]
    common: ComparisonArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common.compare(|out, calls, _| {
            let [before, after] = calls.map(|calls| folders::view_of(calls, "a call graph"));
            let (before, after) = (before?, after?);
            let graphs = [self.style.graph(before)?, self.style.graph(after)?];
            let runs = [(before.log(), &graphs[0]), (after.log(), &graphs[1])];
            Ok(dot::graph_diff(out, runs, &self.style.style())?)
        })
    }
}
