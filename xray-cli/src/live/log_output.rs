//! The file that a command records into.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xray_buffers::LogFile;

pub struct LogOutput {
    pub path: PathBuf,
    pub file: LogFile,
}

impl LogOutput {
    /// The file that the user has named.
    pub fn named(path: &Path) -> Result<Self> {
        ensure!(path != "-", "a log needs a file, and not standard output; choose one with -o");
        Self::new((path.to_owned(), LogFile::open(path)))
    }

    /// A new file, named like `path` with `pid` before the extension.
    pub fn beside(path: &Path, pid: u32) -> Result<Self> {
        Self::new(LogFile::create_beside(path, &pid.to_string()))
    }

    fn new((path, file): (PathBuf, io::Result<LogFile>)) -> Result<Self> {
        Ok(Self { file: file.with_context(|| cannot_write(&path))?, path })
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write the log {}; choose another path with -o", path.display())
}
