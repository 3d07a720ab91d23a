//! `xray diff`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xray_analysis::render::{diff, report};
use xray_analysis::{Limit, Verdict};
use xray_fmt::parse_duration;

use crate::browser::BrowserArgs;
use crate::comparing::ComparisonArgs;
use crate::output::{tell, unless_closed_pipe};
use crate::values::Stat;

/// It differs from the status of an error, which is 1, and of a misused flag, which is 2.
const OVER_THE_LIMIT: u8 = 3;

/// Two runs compared by function name
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray diff old.xray new.xray                                        Compare the medians
  xray diff old.xray new.xray -o diff.html                           See both side by side
  xray diff watched --split 2027-01-04T09:30                         Before and after a deploy
  xray diff old.xray new.xray -F handle -s 99p --fail-above 20%      Guard a latency in CI")]
pub struct Args {
    /// What to compare of each function's complete calls
    #[arg(short, long, value_enum, default_value_t = Stat::Med)]
    stat: Stat,
    /// Exit with status 3 if it rises by more than this for any function, such as 10%, or the share
    /// of cancelled calls does
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Judge only the functions with this many calls in both runs
    #[arg(long, value_name = "N", default_value_t = 1, requires = "fail_above")]
    min_calls: u64,
    /// Let a rise of less than this pass, such as 5us
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "fail_above")]
    min_change: Option<Duration>,
    /// What to write [default: html with --open or for an output named *.html, or else text]
    #[arg(short, long, value_enum, conflicts_with = "open")]
    format: Option<Format>,
    #[command(flatten)]
    browser: BrowserArgs,
    #[command(flatten)]
    common: ComparisonArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

/// The sign is required, since 0.1 could mean a tenth or a thousandth.
fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    number
        .filter(|number| number.is_finite())
        .map(|number| number / 100.0)
        .ok_or("expected a percentage, such as 10%")
}

impl Args {
    pub fn run(mut self) -> Result<ExitCode> {
        let extension = self.common.output.file().and_then(|path| path.extension());
        let is_page = self.browser.open || extension.is_some_and(|it| it == "html");
        let format = self.format.unwrap_or(if is_page { Format::Html } else { Format::Text });
        if format == Format::Html {
            self.browser.prepare(&mut self.common.output, "diff.html")?;
        }
        let mut compared = None;
        let written = self.common.compare(|out, calls, palette| {
            let compared = compared.insert(calls[0].diff(calls[1], self.stat.into())?);
            match format {
                Format::Text => diff::table(out, compared, palette)?,
                Format::Json => diff::json(out, compared)?,
                Format::Html => report::comparison(out, calls, compared)?,
            }
            Ok(())
        });
        // The verdict must not depend on whether anybody reads the table to its end.
        unless_closed_pipe(written)?;
        self.browser.show(&self.common.output)?;
        let Some((rise, compared)) = self.fail_above.zip(compared) else {
            return Ok(ExitCode::SUCCESS);
        };

        let limit = Limit {
            rise,
            min_calls: self.min_calls,
            min_change: self.min_change.unwrap_or_default(),
        };
        let (mut status, mut has_judged) = (ExitCode::SUCCESS, false);
        for (row, verdict) in compared.judged(limit) {
            has_judged |= !matches!(verdict, Verdict::Undecided | Verdict::Partial);
            match verdict {
                Verdict::Passes => {}
                Verdict::Undecided | Verdict::Partial => {
                    tell("not judged", diff::reason(&compared, row, verdict))
                }
                Verdict::Rose | Verdict::MoreCancelled => {
                    tell("over the limit", diff::reason(&compared, row, verdict));
                    status = ExitCode::from(OVER_THE_LIMIT);
                }
            }
        }
        ensure!(
            has_judged,
            "no function has enough complete calls in both runs, so --fail-above has nothing to judge"
        );
        Ok(status)
    }
}
