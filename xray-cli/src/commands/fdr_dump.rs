//! `xray fdr-dump`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xray_analysis::render::dump;

use crate::output::{OutputArgs, unless_closed_pipe};
use crate::reading;

/// The raw records of an FDR log
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray fdr-dump run.xray | less
  xray fdr-dump --verify run.xray > /dev/null      Fail if the log is damaged")]
pub struct Args {
    /// The log, or - for standard input
    log: PathBuf,
    /// Group the buffers by thread, and fail if any bytes are damaged or missing
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let log = reading::open(std::slice::from_ref(&self.log), None)?;
        reading::pass_on_notices(&log.view(), false)?;
        let source = &log.sources()[0];
        unless_closed_pipe(
            self.output.write([&self.log], |out, _| Ok(dump::text(out, source, self.verify)?)),
        )?;
        ensure!(!self.verify || source.is_intact(), "the log is not intact; see the notes above");
        Ok(())
    }
}
