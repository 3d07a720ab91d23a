//! The commands that get logs from a program as it runs: `record`, `watch`, `attach`, `top` and `ps`.

mod attach;
mod connection;
mod flags;
mod log_output;
mod messages;
mod ps;
mod record;
mod saving;
mod top;
mod watch;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    Record(record::Args),
    Watch(watch::Args),
    Attach(attach::Args),
    Top(top::Args),
    Ps(ps::Args),
    #[command(name = record::witness::SUBCOMMAND, hide = true)]
    SignalWitness,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => args.run(),
            Self::Watch(args) => args.run(),
            Self::Attach(args) => args.run(),
            Self::Top(args) => args.run().map(|()| ExitCode::SUCCESS),
            Self::SignalWitness => Ok(record::witness::serve().map(|()| ExitCode::SUCCESS)?),
            Self::Ps(args) => args.run().map(|()| ExitCode::SUCCESS),
        }
    }
}
