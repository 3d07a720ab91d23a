//! `xray completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

/// A script that lets a shell complete xray's subcommands and flags
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(xray completions bash)
  xray completions fish > ~/.config/fish/completions/xray.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn run(self, mut cli: clap::Command) -> Result<()> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "xray", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
