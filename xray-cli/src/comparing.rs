//! Opens the two runs that a subcommand compares.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use xray_analysis::render::Palette;
use xray_analysis::{Log, View};

use crate::filter::FilterArgs;
use crate::inputs::{Inputs, MapFile};
use crate::output::{OutputArgs, tell};
use crate::reading::{ReadArgs, pass_on_notices};

/// The flags of a subcommand that compares two logs.
#[derive(clap::Args)]
pub struct ComparisonArgs {
    /// The log of the first run
    before: PathBuf,
    /// The log of the second
    after: PathBuf,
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

impl ComparisonArgs {
    pub fn compare<T>(
        &self,
        write: impl FnOnce(&mut dyn Write, [&View<'_>; 2], &Palette) -> Result<T>,
    ) -> Result<T> {
        let open = |log, own_maps: &[MapFile]| {
            let maps = if own_maps.is_empty() { &self.read.maps } else { own_maps };
            Inputs::open(std::slice::from_ref(log), maps)
        };
        let (before, after) =
            (open(&self.before, &self.instr_map_1)?, open(&self.after, &self.instr_map_2)?);
        self.output.write(&[before.files(), after.files()].concat(), |out, palette| {
            let logs = [before.read(true)?, after.read(true)?];
            let filter = |deduces| self.filter.filter(deduces || self.read.deduce_sibling_calls);
            let before = logs[0].filter(&filter(self.deduce_sibling_calls_1))?;
            let after = logs[1].filter(&filter(self.deduce_sibling_calls_2))?;
            pass_on_notices(&before, true)?;
            pass_on_notices(&after, true)?;
            if logs.iter().flat_map(Log::functions).any(|function| !function.is_named()) {
                tell("note", "functions without names are matched by id, which holds only for one build; name them with --instr-map-1 and --instr-map-2");
            }
            write(out, [&before, &after], palette)
        })
    }
}
