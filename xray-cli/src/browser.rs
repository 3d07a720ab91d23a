//! `--open`, for the subcommands that write a page.

use anyhow::{Context, Result};

use crate::output::{OutputArgs, tell};

#[derive(clap::Args)]
pub struct BrowserArgs {
    /// Open the page in the browser, or in the program that BROWSER names. Without -o, it is written
    /// to a new temporary file
    #[arg(long)]
    pub open: bool,
}

impl BrowserArgs {
    /// Sees to it that the page has somewhere to go.
    pub fn prepare(&self, output: &mut OutputArgs, example: &str) -> Result<()> {
        if self.open && output.file().is_none() {
            let file = tempfile::Builder::new().prefix("xray-").suffix(".html").tempfile();
            let (_, path) = file.context("cannot make a temporary file; give -o")?.keep()?;
            output.set_file(path);
        }
        output.refuse_terminal(example)
    }

    /// Opens the page that was written to `output`, if that was asked for.
    pub fn show(&self, output: &OutputArgs) -> Result<()> {
        let Some(page) = output.file().filter(|_| self.open) else { return Ok(()) };
        tell("note", format_args!("opening {}", page.display()));
        opener::open_browser(std::path::absolute(page)?)
            .with_context(|| format!("cannot start a browser; open `{}` in one", page.display()))
    }
}
