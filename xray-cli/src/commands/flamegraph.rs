//! `xray flamegraph`.

use anyhow::Result;
use clap::ValueEnum;
use xray_analysis::CpuSide;
use xray_analysis::render::{flamegraph, report};

use crate::reading::ReportArgs;

/// A flame graph of the time on all threads, in SVG
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray flamegraph run.xray -o flame.svg
  xray flamegraph run.xray --time off-cpu -o waits.svg     Where calls wait
  xray flamegraph run.xray --arg id=42 -o request.svg      One request")]
pub struct Args {
    /// The time to draw
    #[arg(long, value_enum, default_value_t = Time::Wall)]
    time: Time,
    /// Draw crates in place of functions
    #[arg(long)]
    by_crate: bool,
    #[command(flatten)]
    common: ReportArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Time {
    /// All the time in calls
    Wall,
    /// The time for which they ran
    #[value(alias = "cpu")]
    OnCpu,
    /// The time for which they were blocked or preempted, or waited between polls
    OffCpu,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common.output.refuse_terminal("flame.svg")?;
        self.common.report_of_sums(|out, calls, _| {
            let tree = calls.stacks(match self.time {
                Time::Wall => None,
                Time::OnCpu => Some(CpuSide::On),
                Time::OffCpu => Some(CpuSide::Off),
            })?;
            let tree = if self.by_crate { tree.by_crate(calls.log()) } else { tree };
            Ok(flamegraph::svg(out, calls.log(), &tree, &report::title(calls.log()))?)
        })
    }
}
