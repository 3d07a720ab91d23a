//! The flags of the subcommands that make reports of logs, and the notes that go with each report.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use xray_analysis::render::{Palette, folder};
use xray_analysis::{Calls, Folders, KeptCalls, Period, Rank, View, ViewFilter};

use crate::filter::FilterArgs;
use crate::folders;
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
    /// Logs to read as one, or - for standard input. The log of `xray record` stands for its whole
    /// run. Or folders of `xray watch`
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

/// Folders, and what the flags ask of them.
pub struct Question {
    pub folders: Folders,
    pub period: Period,
    pub filter: ViewFilter,
}

impl Question {
    /// See [`Folders::kept_calls`]. It tells the user what limits them.
    pub fn kept_calls(&self, wanted: Option<(usize, Rank)>) -> Result<KeptCalls> {
        let kept = self.folders.kept_calls(&self.period, &self.filter, wanted)?;
        folder::notices_of_kept(&kept).iter().for_each(|notice| tell("note", notice));
        Ok(kept)
    }
}

impl ReportArgs {
    /// `None` if the inputs are logs.
    pub fn question(&self) -> Result<Option<Question>> {
        let Some(folders) = folders::open(&self.logs)? else { return Ok(None) };
        let filter = self.filter.filter(self.read.deduce_sibling_calls);
        Ok(Some(Question { period: folders.period(&filter)?, folders, filter }))
    }

    /// Makes a report that only sums calls. Of a folder, it is about all the calls that were summed.
    pub fn report_of_sums<T>(
        &self,
        write: impl FnOnce(&mut (dyn Write + Send), Calls<'_, '_>, &Palette) -> Result<T>,
    ) -> Result<T> {
        let Some(Question { folders, period, filter }) = self.question()? else {
            return self.report(|out, view, palette| write(out, Calls::InView(view), palette));
        };
        let summary = folders.summary(&period, &filter)?;
        folders::pass_on_notices(&summary);
        self.output.write(&[], |out, palette| write(out, Calls::Summed(&summary), palette))
    }

    /// Makes a report of single calls. Of a folder, it is about those that were kept.
    pub fn report<T>(
        &self,
        write: impl FnOnce(&mut (dyn Write + Send), &View<'_>, &Palette) -> Result<T>,
    ) -> Result<T> {
        if let Some(question) = self.question()? {
            let kept = question.kept_calls(None)?;
            return self.output.write(&[], |out, palette| write(out, &kept.view()?, palette));
        }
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
