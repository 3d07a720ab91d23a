//! Times the `xray` command beside `llvm-xray` and `uftrace`, and prints the tables of
//! `docs/benchmarks-analysis.md`.

mod commands;
mod measure;
mod service;
mod shapes;
mod watch;
mod workload;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::Parser;

/// `llvm-xray` takes 200 bytes of memory for each record, so longer logs are compared with the
/// peers' rates on one of this length.
const USUAL_RECORDS: u64 = 20_000_000;

/// Times the xray command beside llvm-xray and uftrace
#[derive(Parser)]
enum Args {
    /// The main reports and exports, on synthetic logs of several shapes
    Shapes(shapes::Args),
    /// Every command, on a real recording
    Commands {
        /// Only those that contain one of these
        words: Vec<String>,
    },
    /// `xray watch` on the example service, for the tables of `docs/watch.md`
    #[command(subcommand)]
    Watch(watch::Part),
}

fn main() -> Result<()> {
    match Args::parse() {
        Args::Shapes(args) => args.print(&build_xray("release")?),
        Args::Watch(part) => part.print(|| build_xray("release")),
        Args::Commands { words } => {
            commands::print(&build_xray("release")?, &build_xray("dev")?, &words)
        }
    }
}

fn build_xray(profile: &str) -> Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let build = "build --package xray-cli --package xray-shop --target-dir target --profile";
    let mut cargo = Command::new(env!("CARGO"));
    measure::output(cargo.args(build.split(' ')).arg(profile).current_dir(&root))?;
    Ok(root.join("target").join(profile.replace("dev", "debug")).join("xray"))
}
