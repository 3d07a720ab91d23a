//! `xray slowest`.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use xray_analysis::render::{Palette, slowest};
use xray_analysis::{Log, Rank, SlowCall};

use crate::reading::ReportArgs;
use crate::values::TextOrJson;

/// The slowest calls, and why each was slow
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray slowest run.xray -F handle                      The slowest calls of one function
  xray slowest run.xray --by excess                    The calls furthest beyond their usual time
  xray slowest watched --from -8h -n 10                The worst that `xray watch` kept overnight
  xray slowest run.xray -W handle --event 'id=7f3a'    The request that logged this text")]
pub struct Args {
    /// How many calls, up to 1000
    #[arg(short = 'n', long, short_alias = 'p', value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1000))]
    top: u16,
    /// What to rank calls by
    #[arg(long, value_enum, default_value_t = By::Duration)]
    by: By,
    /// What to write
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    format: TextOrJson,
    #[command(flatten)]
    common: ReportArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    /// From start to end; for an async call, over all its polls
    Duration,
    /// The time outside its callees
    #[value(name = "self")]
    SelfTime,
    /// The time beyond its function's median
    Excess,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let rank = match self.by {
            By::Duration => Rank::Duration,
            By::SelfTime => Rank::SelfTime,
            By::Excess => Rank::Excess,
        };
        let write =
            |out: &mut (dyn Write + Send), log: &Log, calls: &[SlowCall<'_>], palette: &Palette| {
                Ok(match self.format {
                    TextOrJson::Text => slowest::text(out, log, calls, palette),
                    TextOrJson::Json => slowest::json(out, log, calls),
                }?)
            };
        let count = self.top.into();
        let Some(question) = self.common.question()? else {
            return self.common.report(|out, view, palette| {
                write(out, view.log(), &view.slowest(count, rank)?, palette)
            });
        };
        let kept = question.kept_calls(Some((count, rank)))?;
        let calls = kept.slowest(count, rank)?;
        self.common.output.write(&[], |out, palette| write(out, kept.log(), &calls, palette))
    }
}
