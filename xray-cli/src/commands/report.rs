//! `xray report`.

use anyhow::Result;
use xray_analysis::render::report;

use crate::browser::BrowserArgs;
use crate::reading::{Question, ReportArgs};

/// One page of HTML that leads from the slow calls to their causes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray report run.xray --open
  xray report run.xray -o report.html")]
pub struct Args {
    #[command(flatten)]
    browser: BrowserArgs,
    #[command(flatten)]
    common: ReportArgs,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        self.browser.prepare(&mut self.common.output, "report.html")?;
        if let Some(Question { folders, period, filter }) = self.common.question()? {
            let page = report::gather_folders(&folders, &period, &filter)?;
            self.common.output.write(&[], |out, _| Ok(report::write(out, &page)?))?;
        } else {
            self.common.report(|out, view, _| Ok(report::html(out, view)?))?;
        }
        self.browser.show(&self.common.output)
    }
}
