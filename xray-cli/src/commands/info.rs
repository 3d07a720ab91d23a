//! `xray info`.

use anyhow::Result;
use xray_analysis::Coverage;
use xray_analysis::render::{folder, info};

use crate::reading::{Question, ReportArgs};
use crate::values::TextOrJson;

/// What a log covers, and what it lost
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray info run.xray
  xray info run.xray -f json | jq .logs[].losses")]
pub struct Args {
    /// What to write
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    format: TextOrJson,
    #[command(flatten)]
    common: ReportArgs,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        if let Some(Question { folders, period, filter }) = self.common.question()? {
            let (summary, lengths) =
                (folders.summary(&period, &filter)?, folders.lengths(&period)?);
            return self.common.output.write(&[], |out, palette| {
                Ok(match self.format {
                    TextOrJson::Text => folder::text(out, &summary, &lengths, palette),
                    TextOrJson::Json => folder::json(out, &summary, &lengths),
                }?)
            });
        }
        self.common.shows_notices = self.format == TextOrJson::Text;
        self.common.report(|out, view, palette| {
            let coverage = Coverage::of(view)?;
            Ok(match self.format {
                TextOrJson::Text => info::text(out, view.log(), &coverage, palette),
                TextOrJson::Json => info::json(out, view.log(), &coverage),
            }?)
        })
    }
}
