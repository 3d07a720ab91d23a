//! `xray account`.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use xray_analysis::render::{Palette, account};
use xray_analysis::{Account, SortKey, ThreadIndex, View};

use crate::reading::ReportArgs;
use crate::values::stat_or;

const SORT_KEYS: &[(&str, SortKey)] = &[
    ("total", SortKey::TotalTime),
    ("cpu", SortKey::CpuTime),
    ("self", SortKey::SelfTime),
    ("funcid", SortKey::Id),
    ("func", SortKey::Name),
];

/// Counts and latencies by function
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray account run.xray                        The costliest functions first
  xray account run.xray -s 99p -p 10           The ten with the worst 99th percentile
  xray account run.xray -s cpu                 Those that use the most CPU time first
  xray account run.xray --arg id=42            Only the request with this argument
  xray account xray-log.app.* -m app -f csv    A log of clang's, as llvm-xray prints it")]
pub struct Args {
    /// What to write
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Sort by this [default: total; for CSV, funcid]
    #[arg(short, long, value_name = "KEY", value_parser = stat_or(SORT_KEYS, SortKey::Complete))]
    sort: Option<SortKey>,
    /// The order [default: the greatest figure first; for names, ids and CSV, asc]
    #[arg(short = 'r', long, value_enum, value_name = "ORDER")]
    sortorder: Option<Order>,
    /// Only the first N rows
    #[arg(short = 'p', long, value_name = "N")]
    top: Option<usize>,
    /// An account of each thread; of async functions it has the polls
    #[arg(long)]
    by_thread: bool,
    #[command(flatten)]
    common: ReportArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A table with readable units
    Text,
    /// The columns of llvm-xray, and any CPU time, in seconds
    Csv,
    /// Every figure, in nanoseconds
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Order {
    Asc,
    #[value(alias = "desc")]
    Dsc,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common.report(|out, view, palette| {
            if self.format == Format::Csv {
                writeln!(out, "{}", account::csv_heading(view.log(), self.by_thread))?;
            }
            if !self.by_thread {
                return self.write(out, view, None, palette);
            }
            view.threads().iter().try_for_each(|&thread| {
                self.write(out, &view.of_thread(thread), Some(thread), palette)
            })
        })
    }

    fn write(
        &self,
        out: &mut dyn Write,
        view: &View<'_>,
        thread: Option<ThreadIndex>,
        palette: &Palette,
    ) -> Result<()> {
        let (log, is_csv) = (view.log(), self.format == Format::Csv);
        let mut calls = Account::of(view)?;
        calls.rows.retain(|row| !is_csv || row.complete.count > 0);

        let key = self.sort.unwrap_or(if is_csv { SortKey::Id } else { SortKey::TotalTime });
        let rises = is_csv || matches!(key, SortKey::Id | SortKey::Name);
        calls.sort(log, key);
        if self.sortorder.map_or(!rises, |order| order == Order::Dsc) {
            calls.rows.reverse();
        }
        // As for llvm-xray, 0 is no limit.
        let top = self.top.filter(|&top| top > 0).unwrap_or(usize::MAX);
        calls.rows.truncate(top);

        match self.format {
            Format::Csv => account::csv(out, log, &calls, thread)?,
            Format::Json => account::json(out, log, &calls, thread)?,
            Format::Text => {
                let title = thread
                    .filter(|_| !calls.rows.is_empty())
                    .map(|thread| log.thread_label(thread));
                title.iter().try_for_each(|title| writeln!(out, "{title}"))?;
                account::table(out, log, &calls, palette)?;
                title.iter().try_for_each(|_| writeln!(out))?;
            }
        }
        Ok(())
    }
}
