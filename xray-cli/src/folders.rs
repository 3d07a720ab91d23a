//! What the subcommands that read the folders of `xray watch` have in common.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use xray_analysis::render::folder;
use xray_analysis::{Calls, Folders, Summary, View};

use crate::output::tell;

/// `None` if `paths` are those of logs.
pub fn open(paths: &[PathBuf]) -> Result<Option<Folders>> {
    let folders = paths.iter().filter(|path| path.is_dir()).count();
    if folders == 0 {
        return Ok(None);
    }
    if let Some(other) = paths.iter().find(|path| !path.is_dir()) {
        ensure!(other.exists(), "there is no `{}`", other.display());
        bail!("logs and folders cannot be read as one; leave out `{}`", other.display());
    }
    Ok(Some(Folders::open(paths)?))
}

pub fn pass_on_notices(summary: &Summary) {
    folder::notices(summary).iter().for_each(|notice| tell("note", notice));
}

/// The single calls that `purpose` needs.
pub fn view_of<'a, 'log>(calls: Calls<'a, 'log>, purpose: &str) -> Result<&'a View<'log>> {
    match calls {
        Calls::InView(view) => Ok(view),
        Calls::Summed(_) => {
            bail!("{purpose} needs a log; a folder's sums are not divided that way")
        }
    }
}
