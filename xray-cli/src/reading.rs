//! Opens the logs that a subcommand is about, and passes on what limits them.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xray_analysis::render::{Palette, Text};
use xray_analysis::{Input, InstrumentationMap, Log, ReadOptions, View};

use crate::filter::FilterArgs;
use crate::output::{OutputArgs, tell};
use crate::progress;

/// How logs are read.
#[derive(clap::Args)]
pub struct ReadArgs {
    /// The program that wrote a log of clang's, or its map in YAML, for the names of functions
    #[arg(short = 'm', long = "instr_map", alias = "instr-map", value_name = "FILE")]
    pub map: Option<PathBuf>,
    /// Count a call that has no exit as ending with its caller, and not as cut
    #[arg(short, long)]
    pub deduce_sibling_calls: bool,
    /// For llvm-xray's scripts: xray always keeps going
    #[arg(short, long, hide = true)]
    keep_going: bool,
}

pub fn input(path: &Path) -> Result<Input> {
    Ok(Input::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?)
}

pub fn map(path: &Path, demangles: bool) -> Result<InstrumentationMap> {
    let map = InstrumentationMap::read(input(path)?)?;
    Ok(if demangles { map } else { map.mangled() })
}

pub fn open(paths: &[PathBuf], map: Option<&InstrumentationMap>) -> Result<Log> {
    let inputs = paths.iter().map(|path| input(path)).collect::<Result<Vec<_>>>()?;
    Ok(Log::read_with(inputs, &ReadOptions { map, progress: progress::follower() })?)
}

/// Tells the user what limits `view`, and why it has no calls if it has none.
pub fn pass_on_notices(view: &View<'_>, names_files: bool) -> Result<()> {
    for source in view.log().sources() {
        let file = if names_files { format!("{}: ", Text(source.name())) } else { String::new() };
        source.notices().iter().for_each(|notice| tell("note", format_args!("{file}{notice}")));
    }
    if let Some(reason) = view.why_no_calls()? {
        tell("note", reason);
    }
    Ok(())
}

/// The flags of a subcommand that makes one report of its logs.
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Logs to read as one, or - for standard input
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
        self.output.write(self.logs.iter().chain(&self.read.map), |out, palette| {
            let demangles = !self.keeps_mangled_names;
            let map = self.read.map.as_ref().map(|path| map(path, demangles)).transpose()?;
            let log = open(&self.logs, map.as_ref())?;
            let view = log.filter(&self.filter.filter(self.read.deduce_sibling_calls))?;
            if !self.shows_notices {
                pass_on_notices(&view, self.logs.len() > 1)?;
            } else if let Some(reason) = view.why_no_calls()? {
                tell("note", reason);
            }
            write(out, &view, palette)
        })
    }
}
