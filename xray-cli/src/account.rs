//! `xray account`.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use xray_analysis::render::{self, Palette};
use xray_analysis::{Account, Log};

/// Counts and latencies by function
#[derive(clap::Args)]
pub struct Args {
    /// The log to read
    log: PathBuf,
    /// What to write
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A table with readable units
    Text,
    /// The columns of llvm-xray, in seconds
    Csv,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let log = Log::open(&self.log)?;
        for notice in log.sources().iter().flat_map(|source| source.notices()) {
            eprintln!("note: {notice}");
        }
        if let Some(reason) = log.why_no_calls() {
            eprintln!("note: {reason}");
        }
        let mut account = Account::of(&log.view())?;
        let mut out = BufWriter::new(io::stdout());
        match self.format {
            Format::Text => {
                account.rows.sort_by_key(|row| Reverse(row.total_time));
                render::account::table(&mut out, &log, &account, &Palette::default())?;
            }
            Format::Csv => render::account::csv(&mut out, &log, &account)?,
        }
        Ok(out.flush()?)
    }
}
