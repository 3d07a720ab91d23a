//! `xray account`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use xray_analysis::render::{Count, Palette, account, crates, windows};
use xray_analysis::{Account, Calls, Log, SortKey, Statistic, ThreadIndex, Window};
use xray_fmt::parse_duration;

use crate::folders;
use crate::reading::{Question, ReportArgs};
use crate::values::stat_or;

const SORT_KEYS: &[(&str, SortKey)] = &[
    ("total", SortKey::TotalTime),
    ("cpu", SortKey::CpuTime),
    ("self", SortKey::SelfTime),
    ("funcid", SortKey::Id),
    ("func", SortKey::Name),
];

/// More rows would push the costliest off a terminal.
const ROWS_ON_TERMINAL: usize = 40;

/// Counts and latencies by function
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray account run.xray                        The costliest functions first
  xray account run.xray -s 99p -p 10           The ten with the worst 99th percentile
  xray account run.xray -s cpu                 Those that use the most CPU time first
  xray account run.xray --by-crate             Which crates take the time
  xray account run.xray --arg id=42            Only the request with this argument
  xray account watched --from -8h --every 1h   A folder of `xray watch`, hour by hour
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
    /// Only the first N rows, or with 0 all [default: all; for text on a terminal, 40]
    #[arg(short = 'p', long, value_name = "N")]
    top: Option<usize>,
    /// An account of each thread; of async functions it has the polls
    #[arg(long)]
    by_thread: bool,
    /// A row for each crate, with the self time of its functions
    #[arg(long, conflicts_with = "by_thread")]
    by_crate: bool,
    /// An account of each stretch of this length, such as 1m; its percentiles are within 1%
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with_all = ["by_thread", "by_crate"])]
    every: Option<Duration>,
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
        if let Some(step) = self.every {
            return self.run_every(step);
        }
        self.common.report_of_sums(|out, calls, palette| {
            if self.by_crate {
                return self.write_crates(out, calls, palette);
            }
            let view =
                self.by_thread.then(|| folders::view_of(calls, "--by-thread")).transpose()?;
            if self.format == Format::Csv {
                writeln!(out, "{}", account::csv_heading(calls.log(), self.by_thread))?;
            }
            let Some(view) = view else { return self.write(out, calls, None, palette) };
            view.threads().iter().try_for_each(|&thread| {
                self.write(out, Calls::InView(&view.of_thread(thread)), Some(thread), palette)
            })
        })
    }

    fn run_every(&self, step: Duration) -> Result<()> {
        ensure!(!step.is_zero(), "--every must be more than 0");
        let Some(Question { folders, period, filter }) = self.common.question()? else {
            return self.common.report(|out, view, palette| {
                self.write_windows(out, view.log(), view.accounts_every(step)?, palette)
            });
        };
        let (summary, windows) = folders.accounts_every(step, &period, &filter)?;
        folders::pass_on_notices(&summary);
        self.common
            .output
            .write(&[], |out, palette| self.write_windows(out, summary.log(), windows, palette))
    }

    fn write_windows(
        &self,
        out: &mut (dyn Write + Send),
        log: &Log,
        mut all: Vec<Window>,
        palette: &Palette,
    ) -> Result<()> {
        let unlisted = all.iter_mut().filter_map(|it| self.order(log, &mut it.account)).count();
        match self.format {
            Format::Csv => windows::csv(out, log, &all)?,
            Format::Json => windows::json(out, log, &all)?,
            Format::Text => windows::table(out, log, &all, palette)?,
        }
        if unlisted > 0 {
            writeln!(out, "(some windows have more rows; -p 0 lists all)")?;
        }
        Ok(())
    }

    /// Sorts and limits the rows, and returns what [`Self::arrange`] does.
    fn order(&self, log: &Log, calls: &mut Account) -> Option<String> {
        let is_csv = self.format == Format::Csv;
        calls.rows.retain(|row| !is_csv || row.complete.count > 0);
        let key = self.sort.unwrap_or(if is_csv { SortKey::Id } else { SortKey::TotalTime });
        calls.sort(log, key);
        self.arrange(&mut calls.rows, is_csv || matches!(key, SortKey::Id | SortKey::Name))
    }

    /// Puts rising `rows` in the wanted order, and keeps the first. Returns a line about the rest, if
    /// the user did not ask to leave them out.
    fn arrange<T>(&self, rows: &mut Vec<T>, rises_by_default: bool) -> Option<String> {
        if self.sortorder.map_or(!rises_by_default, |order| order == Order::Dsc) {
            rows.reverse();
        }
        let is_on_screen = self.format == Format::Text && self.common.output.is_terminal();
        let top = self.top.or(is_on_screen.then_some(ROWS_ON_TERMINAL));
        // As for llvm-xray, 0 is no limit.
        let top = top.filter(|&top| top > 0 && top < rows.len())?;
        let unlisted = Count(rows.drain(top..).len() as u64, "more row");
        self.top.is_none().then(|| format!("({unlisted}; -p 0 lists all)"))
    }

    fn write_crates(
        &self,
        out: &mut dyn Write,
        calls: Calls<'_, '_>,
        palette: &Palette,
    ) -> Result<()> {
        let (log, mut rows) = (calls.log(), calls.crates()?);
        match self.sort.unwrap_or(SortKey::SelfTime) {
            SortKey::Name => {}
            SortKey::SelfTime => rows.sort_by_key(|row| row.self_time.value),
            SortKey::CpuTime => rows.sort_by_key(|row| row.cpu.map(|cpu| cpu.value)),
            SortKey::Complete(Statistic::Count) => rows.sort_by_key(|row| row.calls.value),
            _ => bail!("crates have no such figure; sort them by self, cpu, count or func"),
        }
        let unlisted = self.arrange(&mut rows, self.sort == Some(SortKey::Name));
        match self.format {
            Format::Csv => crates::csv(out, log, &rows)?,
            Format::Json => crates::json(out, log, &rows)?,
            Format::Text => crates::table(out, log, &rows, palette)?,
        }
        Ok(unlisted.iter().try_for_each(|line| writeln!(out, "{line}"))?)
    }

    fn write(
        &self,
        out: &mut dyn Write,
        calls: Calls<'_, '_>,
        thread: Option<ThreadIndex>,
        palette: &Palette,
    ) -> Result<()> {
        let (log, mut calls) = (calls.log(), calls.account()?);
        let unlisted = self.order(log, &mut calls);
        match self.format {
            Format::Csv => account::csv(out, log, &calls, thread)?,
            Format::Json => account::json(out, log, &calls, thread)?,
            Format::Text => {
                let title = thread
                    .filter(|_| !calls.rows.is_empty())
                    .map(|thread| log.thread_label(thread));
                title.iter().try_for_each(|title| writeln!(out, "{title}"))?;
                account::table(out, log, &calls, palette)?;
                unlisted.iter().try_for_each(|line| writeln!(out, "{line}"))?;
                title.iter().try_for_each(|_| writeln!(out))?;
            }
        }
        Ok(())
    }
}
