//! The flags of the subcommands that make reports of logs, and the notes that go with each report.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use xray_analysis::View;
use xray_analysis::render::Palette;

use crate::filter::FilterArgs;
use crate::inputs::{Inputs, MapFile};
use crate::output::{OutputArgs, tell};

/// How logs are read.
#[derive(clap::Args)]
pub struct ReadArgs {
    /// The program that wrote a log of clang's, or its map in YAML, for the names of functions. Give
    /// it again for each shared library, as N=FILE if a note asks for that
    #[arg(short = 'm', long = "instr_map", alias = "instr-map", value_name = "FILE")]
    pub maps: Vec<MapFile>,
    /// Count a call that has no exit as ending with its caller, and not as cut
    #[arg(short, long)]
    pub deduce_sibling_calls: bool,
    /// For llvm-xray's scripts: xray always keeps going
    #[arg(short, long, hide = true)]
    keep_going: bool,
}

/// Tells the user what limits `view`, and why it has no calls if it has none.
pub fn pass_on_notices(view: &View<'_>, names_files: bool) -> Result<()> {
    view.notices(names_files).iter().for_each(|notice| tell("note", notice));
    if let Some(reason) = view.why_no_calls()? {
        tell("note", reason);
    }
    Ok(())
}

/// The flags of a subcommand that makes one report of its logs.
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Logs to read as one, or - for standard input. The log of `xray record` stands for its whole run
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    read: ReadArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[arg(skip)]
    pub keeps_mangled_names: bool,
    /// The report has the notices in it.
    #[arg(skip)]
    pub shows_notices: bool,
}

impl ReportArgs {
    pub fn report<T>(
        &self,
        write: impl FnOnce(&mut (dyn Write + Send), &View<'_>, &Palette) -> Result<T>,
    ) -> Result<T> {
        let inputs = Inputs::open(&self.logs, &self.read.maps)?;
        self.output.write(&inputs.files(), |out, palette| {
            let log = inputs.read(!self.keeps_mangled_names)?;
            let view = log.filter(&self.filter.filter(self.read.deduce_sibling_calls))?;
            if !self.shows_notices {
                pass_on_notices(&view, false)?;
            } else if let Some(reason) = view.why_no_calls()? {
                tell("note", reason);
            }
            write(out, &view, palette)
        })
    }
}
