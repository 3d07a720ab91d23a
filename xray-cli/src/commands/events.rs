//! `xray events`.

use anyhow::Result;
use xray_analysis::render::events;

use crate::output::tell;
use crate::reading::ReportArgs;
use crate::values::TextOrJson;

/// The events of all threads, in the order of time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray events run.xray                              Every event
  xray events run.xray -W handle --arg id=42        Those of one request
  xray events run.xray -f json | jq .text           One JSON object to a line")]
pub struct Args {
    /// What to write
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    format: TextOrJson,
    #[command(flatten)]
    common: ReportArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common.report(|out, view, palette| {
            let written = match self.format {
                TextOrJson::Text => events::text(out, view, palette)?,
                TextOrJson::Json => events::json(out, view)?,
            };
            if written == 0 {
                let has_events = view.log().threads().iter().any(|thread| thread.events > 0);
                let reason = if has_events {
                    "no event passes the filters"
                } else {
                    "the log has no events"
                };
                tell("note", reason);
            }
            Ok(())
        })
    }
}
