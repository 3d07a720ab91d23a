//! `xray fdr-dump`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xray_analysis::Source;
use xray_analysis::render::{Text, dump};

use crate::inputs::Inputs;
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
        let inputs = Inputs::open(std::slice::from_ref(&self.log), &[])?;
        let mut is_intact = false;
        unless_closed_pipe(self.output.write(&inputs.files(), |out, _| {
            let log = inputs.read(true)?;
            reading::pass_on_notices(&log.view(), false)?;
            is_intact = log.sources().iter().all(Source::is_intact);
            for source in log.sources() {
                if log.sources().len() > 1 {
                    writeln!(out, "<Log: {}>", Text(source.name()))?;
                }
                dump::text(out, source, self.verify)?;
            }
            Ok(())
        }))?;
        ensure!(!self.verify || is_intact, "the log is not intact; see the notes above");
        Ok(())
    }
}
