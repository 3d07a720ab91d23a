//! `xray flamegraph`.

use anyhow::Result;
use xray_analysis::StackTree;
use xray_analysis::render::{flamegraph, report};

use crate::reading::ReportArgs;

/// A flame graph of the time on all threads, in SVG
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray flamegraph run.xray -o flame.svg
  xray flamegraph run.xray --arg id=42 -o request.svg      One request")]
pub struct Args {
    #[command(flatten)]
    common: ReportArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common.output.refuse_terminal("flame.svg")?;
        self.common.report(|out, view, _| {
            Ok(flamegraph::svg(out, view.log(), &StackTree::of(view)?, &report::title(view.log()))?)
        })
    }
}
