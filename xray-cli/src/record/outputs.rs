//! Gives each traced process a log of its own.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use xray_buffers::LogFile;

pub struct Output {
    pub path: PathBuf,
    pub file: LogFile,
}

pub struct Outputs {
    path: PathBuf,
    first: Mutex<Option<LogFile>>,
    existed: bool,
}

impl Outputs {
    /// Opens the first log at once, so that a bad path is reported before the command runs.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        ensure!(
            path != "-",
            "the command has standard output, so a log needs a file; choose one with -o"
        );
        let existed = path.symlink_metadata().is_ok();
        let first = LogFile::open(path).with_context(|| cannot_write(path))?;
        Ok(Self { path: path.to_owned(), first: Mutex::new(Some(first)), existed })
    }

    /// Only the first replaces an earlier file. A process that calls `exec` comes twice.
    pub fn next(&self, pid: u32) -> anyhow::Result<Output> {
        if let Some(file) = self.first.lock().expect("nothing panics with it").take() {
            return Ok(Output { path: self.path.clone(), file });
        }
        let (path, file) = LogFile::create_beside(&self.path, &pid.to_string());
        Ok(Output { file: file.with_context(|| cannot_write(&path))?, path })
    }

    /// Whether the path has something from before this run.
    pub fn has_earlier_log(&self) -> bool {
        self.existed && self.path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
    }

    /// Leaves the path as it was found.
    pub fn discard(self) {
        if !self.existed {
            let _ = std::fs::remove_file(self.path);
        }
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write the log {}; choose another path with -o", path.display())
}
