//! `xray stack`.

use anyhow::Result;
use clap::ValueEnum;
use xray_analysis::render::stacks::{self, Weight};
use xray_analysis::{Calls, StackTree};

use crate::folders;
use crate::reading::ReportArgs;

/// Time and calls by whole stack, or folded stacks for a flame graph
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray stack run.xray                                        The ten costliest stacks
  xray stack run.xray --all --aggregate-threads > folded     For flamegraph.pl or inferno")]
pub struct Args {
    /// Every stack, folded, as flame graph tools read them
    #[arg(long, visible_alias = "all")]
    all_stacks: bool,
    /// What to write [default: human; with --all-stacks, flame]
    #[arg(long, value_enum, value_name = "FORMAT")]
    stack_format: Option<Format>,
    /// What a folded stack is weighed by
    #[arg(long, value_enum, value_name = "TYPE", default_value_t = Aggregation::Time)]
    aggregation_type: Aggregation,
    /// Keep threads apart, as folded stacks do by default
    #[arg(long, visible_alias = "by-thread", conflicts_with = "aggregate_threads")]
    per_thread_stacks: bool,
    /// Sum over all threads, as the top stacks do by default
    #[arg(long)]
    aggregate_threads: bool,
    /// How many top stacks
    #[arg(
        short = 'p',
        long,
        value_name = "N",
        default_value_t = 10,
        conflicts_with = "all_stacks"
    )]
    top: usize,
    #[command(flatten)]
    common: ReportArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// The top stacks, as tables
    Human,
    /// Folded stacks
    Flame,
}

#[derive(Clone, Copy, ValueEnum)]
enum Aggregation {
    /// Self time, in ticks
    Time,
    /// Complete calls
    Count,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let is_folded = self.stack_format.map_or(self.all_stacks, |format| format == Format::Flame);
        let top = if self.all_stacks { usize::MAX } else { self.top };
        let weight = match self.aggregation_type {
            Aggregation::Time => Weight::SelfTime,
            Aggregation::Count => Weight::Calls,
        };
        self.common.report_of_sums(|out, calls, palette| {
            let (log, has_threads) = (calls.log(), matches!(calls, Calls::InView(_)));
            if self.aggregate_threads || !(is_folded && has_threads || self.per_thread_stacks) {
                let tree = calls.stacks(None)?;
                return Ok(match is_folded {
                    true => stacks::folded(out, log, &tree, "", weight),
                    false => stacks::top(out, log, &tree, top, palette),
                }?);
            }
            let view = folders::view_of(calls, "--per-thread-stacks")?;
            for &thread in view.threads() {
                let tree = StackTree::of(&view.of_thread(thread))?;
                if is_folded {
                    let prefix = format!("thread_{};", log.thread(thread).id);
                    stacks::folded(out, log, &tree, &prefix, weight)?;
                } else if !tree.nodes().is_empty() {
                    write!(out, "{}: ", log.thread_label(thread))?;
                    stacks::top(out, log, &tree, top, palette)?;
                    writeln!(out)?;
                }
            }
            Ok(())
        })
    }
}
