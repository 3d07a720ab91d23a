//! `xray report`.

use anyhow::Result;
use xray_analysis::render::report;

use crate::reading::ReportArgs;

/// One page of HTML with the functions, a flame graph and the slowest calls
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray report run.xray -o report.html")]
pub struct Args {
    #[command(flatten)]
    common: ReportArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common.output.refuse_terminal("report.html")?;
        self.common.report(|out, view, _| Ok(report::html(out, view)?))
    }
}
