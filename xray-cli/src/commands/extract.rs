//! `xray extract`.

use std::path::PathBuf;

use anyhow::Result;
use xray_analysis::export;

use crate::inputs;
use crate::output::OutputArgs;

/// A program's instrumentation map, as YAML
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray extract -s app -o app.yaml      Keep the names, to read its logs later with -m app.yaml")]
pub struct Args {
    /// An ELF program or library, or a map in YAML
    program: PathBuf,
    /// Write the functions' names
    #[arg(short, long)]
    symbolize: bool,
    #[command(flatten)]
    names: NameArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
pub struct NameArgs {
    /// Leave the names from a map as the linker has them
    #[arg(long, overrides_with = "demangle")]
    pub no_demangle: bool,
    #[arg(long, hide = true)]
    demangle: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let program = inputs::input(&self.program)?;
        self.output.write(std::slice::from_ref(&program), |out, _| {
            let map = inputs::map(program.clone(), !self.names.no_demangle)?;
            Ok(export::yaml_map(out, &map, self.symbolize)?)
        })
    }
}
