//! Opens the two runs that a subcommand compares.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use xray_analysis::render::Palette;
use xray_analysis::{Calls, Folders, Input, Log, Period, Summary, View, ViewFilter, When};

use crate::filter::FilterArgs;
use crate::folders;
use crate::inputs::{Inputs, MapFile};
use crate::output::{OutputArgs, tell};
use crate::reading::{ReadArgs, pass_on_notices};

/// The flags of a subcommand that compares two logs.
#[derive(clap::Args)]
pub struct ComparisonArgs {
    /// The log of the first run, or a folder of `xray watch`
    before: PathBuf,
    /// That of the second [default: the first, if its time is another]
    #[arg(required_unless_present_any = ["split", "from_2", "to_2"])]
    after: Option<PathBuf>,
    /// Compare the time before this with the time after it
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, conflicts_with_all = ["from_2", "to_2"])]
    split: Option<When>,
    /// What --from is for the first run, for the second
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from_2: Option<When>,
    /// The same for --to
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to_2: Option<When>,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    read: ReadArgs,
    /// The map for the first log only
    #[arg(long, alias = "m1", value_name = "FILE")]
    instr_map_1: Vec<MapFile>,
    /// The map for the second log only
    #[arg(long, alias = "m2", value_name = "FILE")]
    instr_map_2: Vec<MapFile>,
    #[arg(long, alias = "d1", hide = true)]
    deduce_sibling_calls_1: bool,
    #[arg(long, alias = "d2", hide = true)]
    deduce_sibling_calls_2: bool,
    #[arg(long, alias = "k1", hide = true)]
    keep_going_1: bool,
    #[arg(long, alias = "k2", hide = true)]
    keep_going_2: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

/// One of the two runs, before it is read.
enum Run {
    Logs(Inputs),
    Folder(Folders),
}

/// The same once it has been.
enum ReadRun {
    Log(Log),
    Summary(Box<Summary>),
}

impl ComparisonArgs {
    pub fn compare<T>(
        &self,
        write: impl FnOnce(&mut dyn Write, [Calls<'_, '_>; 2], &Palette) -> Result<T>,
    ) -> Result<T> {
        let before = self.open(&self.before, &self.instr_map_1)?;
        let after = self.open(self.after.as_ref().unwrap_or(&self.before), &self.instr_map_2)?;
        let filters = self.filters();
        self.output.write(&[before.files(), after.files()].concat(), |out, palette| {
            let runs = [self.read(before, &filters[0])?, self.read(after, &filters[1])?];
            let mut views = [None, None];
            let [before, after] = &mut views;
            let calls = [runs[0].calls(&filters[0], before)?, runs[1].calls(&filters[1], after)?];
            if calls.iter().flat_map(|it| it.log().functions()).any(|function| !function.is_named()) {
                tell("note", "functions without names are matched by id, which holds only for one build; name them with --instr-map-1 and --instr-map-2");
            }
            write(out, calls, palette)
        })
    }

    fn open(&self, path: &PathBuf, own_maps: &[MapFile]) -> Result<Run> {
        let paths = std::slice::from_ref(path);
        let maps = if own_maps.is_empty() { &self.read.maps } else { own_maps };
        Ok(match folders::open(paths)? {
            Some(folders) => Run::Folder(folders),
            None => Run::Logs(Inputs::open(paths, maps)?),
        })
    }

    fn filters(&self) -> [ViewFilter; 2] {
        let [first, second] = [self.deduce_sibling_calls_1, self.deduce_sibling_calls_2]
            .map(|deduces| self.filter.filter(deduces || self.read.deduce_sibling_calls));
        let (from, to) = match (self.split, self.from_2, self.to_2) {
            (None, None, None) => (second.from, second.to),
            (None, from, to) => (from, to),
            (split, ..) => (split, second.to),
        };
        [ViewFilter { to: self.split.or(first.to), ..first }, ViewFilter { from, to, ..second }]
    }

    fn read(&self, run: Run, filter: &ViewFilter) -> Result<ReadRun> {
        Ok(match run {
            Run::Logs(inputs) => ReadRun::Log(inputs.read(true)?),
            Run::Folder(folders) => {
                let split = self.split.map(|when| folders.time(when));
                let period = Period { split, ..folders.period(filter)? };
                ReadRun::Summary(Box::new(folders.summary(&period, filter)?))
            }
        })
    }
}

impl Run {
    fn files(&self) -> Vec<Input> {
        if let Self::Logs(inputs) = self { inputs.files() } else { Vec::new() }
    }
}

impl ReadRun {
    /// Tells the user what limits them. A log's view is put in `view`.
    fn calls<'a, 'log>(
        &'log self,
        filter: &ViewFilter,
        view: &'a mut Option<View<'log>>,
    ) -> Result<Calls<'a, 'log>> {
        Ok(match self {
            Self::Log(log) => {
                let view = view.insert(log.filter(filter)?);
                pass_on_notices(view, true)?;
                Calls::InView(view)
            }
            Self::Summary(summary) => {
                folders::pass_on_notices(summary);
                Calls::Summed(summary)
            }
        })
    }
}
