//! `xray replay`.

use anyhow::Result;
use xray_analysis::render::replay;

use crate::reading::ReportArgs;

/// Each thread's calls and events as a tree, in the order of time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray replay run.xray --arg id=42            One request, with the tasks that it spawned
  xray replay run.xray --min-duration 1ms     Only the calls that took a while
  xray replay crash.xray --from -5ms          The last moments of the log")]
pub struct Args {
    /// A line for every call, even if it repeats those before it
    #[arg(long)]
    no_fold: bool,
    #[command(flatten)]
    common: ReportArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common
            .report(|out, view, palette| Ok(replay::text(out, view, !self.no_fold, palette)?))
    }
}
