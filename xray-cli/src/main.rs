//! The `xray` command. Each subcommand turns its flags into a call of `xray-analysis`.

mod account;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod record;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Records the function calls of a program, and shows why one was slow
#[derive(Parser)]
#[command(name = "xray", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    Record(record::Args),
    Account(account::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            Self::Record(args) => return args.run(),
            Self::Account(args) => args.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        if error.chain().filter_map(|cause| cause.downcast_ref()).any(is_closed_pipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
