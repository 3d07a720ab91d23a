//! The `xray` command. Each subcommand turns its flags into a call of `xray-analysis`.

mod browser;
mod changed_files;
mod commands;
mod comparing;
mod filter;
mod folders;
mod inputs;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod live;
mod llvm_flags;
mod output;
mod progress;
mod reading;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use xray_analysis::render::Text;

use crate::commands::{
    account, completions, convert, diff, events, extract, fdr_dump, flamegraph, graph, graph_diff,
    info, replay, report, slowest, stack,
};

/// Records the function calls of a program, and shows why one was slow
#[derive(Parser)]
#[command(
    name = "xray",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  xray record -o run.xray -- ./server    Trace a program that has #[xray] functions
  xray account run.xray                  See which functions take the time
  xray slowest run.xray -F handle        See why the slowest calls of `handle` were slow"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    #[command(flatten)]
    Live(live::Command),
    Account(account::Args),
    Slowest(slowest::Args),
    Replay(replay::Args),
    Events(events::Args),
    Info(info::Args),
    Diff(diff::Args),
    Report(report::Args),
    Flamegraph(flamegraph::Args),
    Stack(stack::Args),
    Graph(graph::Args),
    GraphDiff(graph_diff::Args),
    Convert(convert::Args),
    Extract(extract::Args),
    FdrDump(fdr_dump::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
            Self::Live(command) => return command.run(),
            Self::Account(args) => args.run()?,
            Self::Slowest(args) => args.run()?,
            Self::Replay(args) => args.run()?,
            Self::Events(args) => args.run()?,
            Self::Info(args) => args.run()?,
            Self::Diff(args) => return args.run(),
            Self::Report(args) => args.run()?,
            Self::Flamegraph(args) => args.run()?,
            Self::Stack(args) => args.run()?,
            Self::Graph(args) => args.run()?,
            Self::GraphDiff(args) => args.run()?,
            Self::Convert(args) => args.run()?,
            Self::Extract(args) => args.run()?,
            Self::FdrDump(args) => args.run()?,
            Self::Completions(args) => args.run(Cli::command())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    let arguments = llvm_flags::with_two_dashes(&Cli::command(), std::env::args_os());
    Cli::parse_from(arguments).command.run().unwrap_or_else(|error| {
        if output::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        progress::finish();
        output::tell("error", Text(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}
