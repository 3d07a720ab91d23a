//! Where the log of a mode goes when the environment has started it.
//!
//! Every process of a family has the same options. So each needs a file of its own, and none may
//! go missing without a word, however it ends.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xray_buffers::LogFile;
use xray_fmt::Note;

use super::outcome::save;
use crate::error::Error;
use crate::os::{self, module};
use crate::sleds;

/// Tells descendants, and this process after `exec`, which `path=` is in use.
const TAKEN_VARIABLE: &str = "XRAY_PATH_TAKEN";
const UNWRITTEN: &str = "the flight recorder of this process has written no log: the process is \
    still running, or it ended by exec, _exit or a signal; `xray record --last` keeps such calls";

/// The working directory of the first process, since a daemon leaves it.
static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

pub struct Destination {
    path: PathBuf,
    /// Whether the file at `path` was made for this log.
    has_placeholder: bool,
    /// Where the log moves once it is complete, and the inode that was there at the start.
    final_path: Option<(PathBuf, Option<u64>)>,
}

impl Destination {
    /// The path for a stream. `named` is the option `path`, and `unique` a path that no file has.
    pub fn for_stream(named: Option<PathBuf>, unique: PathBuf) -> PathBuf {
        match Choice::new(named, unique) {
            Choice::Exactly(path) => path,
            Choice::Named { path, is_taken } if !is_taken && !is_being_written(&path) => path,
            Choice::Named { path, .. } => create_beside(&path).0,
        }
    }

    /// A flight recorder writes only at exit. Until then, its file is a log that says so.
    pub fn for_flight(named: Option<PathBuf>, unique: PathBuf) -> Self {
        match Choice::new(named, unique) {
            Choice::Exactly(path) => {
                let has_placeholder = path.symlink_metadata().is_err();
                if has_placeholder {
                    warn_if_failed(&path, write_placeholder(LogFile::open(&path)));
                }
                Self { path, has_placeholder, final_path: None }
            }
            Choice::Named { path: named, is_taken } => {
                let (path, file) = create_beside(&named);
                match (write_placeholder(file), is_taken) {
                    (result, true) => {
                        warn_if_failed(&path, result);
                        Self { path, has_placeholder: true, final_path: None }
                    }
                    (Ok(()), false) => Self {
                        path,
                        has_placeholder: true,
                        final_path: Some((named.clone(), inode(&named))),
                    },
                    (Err(_), false) => Self::exactly(named),
                }
            }
        }
    }

    /// For a mode that the program has started itself.
    pub fn exactly(path: PathBuf) -> Self {
        Self { path: absolute(path), has_placeholder: false, final_path: None }
    }

    /// The log stays beside the named path if it would replace another process's log, or replace
    /// an earlier log with one that has no records.
    pub fn save(&self, log: &[u8], has_records: bool) -> Result<(), Error> {
        let path = self.save_here_or_beside(log)?;
        if let Some((named, earlier)) = &self.final_path {
            if inode(named) == *earlier && (has_records || earlier.is_none()) {
                // A file that is a mount point can only be overwritten.
                let overwrite = |_| save(named, log).map(|()| _ = fs::remove_file(&path));
                return fs::rename(&path, named).or_else(overwrite);
            }
            let (path, named) = (path.display(), named.display());
            os::warn(format_args!("wrote {path}, and left the log at {named} as it was"));
        }
        Ok(())
    }

    /// A service that has dropped its privileges cannot write the file that it made as root.
    fn save_here_or_beside(&self, log: &[u8]) -> Result<PathBuf, Error> {
        let Err(error) = save(&self.path, log) else { return Ok(self.path.clone()) };
        let is_denied = matches!(&error, Error::Log { source, .. } if source.kind() == io::ErrorKind::PermissionDenied);
        if !(self.has_placeholder && is_denied) {
            return Err(error);
        }
        let (beside, file) = create_beside(&self.path);
        file.and_then(|mut file| file.write_all(log)).or(Err(error))?;
        os::warn(format_args!("wrote {}, as the process has changed its user", beside.display()));
        Ok(beside)
    }
}

enum Choice {
    Exactly(PathBuf),
    /// A regular file, or none yet. It is taken if an ancestor has the same path.
    Named {
        path: PathBuf,
        is_taken: bool,
    },
}

impl Choice {
    fn new(named: Option<PathBuf>, unique: PathBuf) -> Self {
        let is_forked = DIRECTORY.get().is_some();
        let directory = DIRECTORY.get_or_init(|| std::env::current_dir().unwrap_or_default());
        let Some(path) = named.map(|named| directory.join(named)) else {
            return Self::Exactly(directory.join(unique));
        };
        let is_taken = is_forked || os::variable(TAKEN_VARIABLE).is_some_and(|taken| taken == path);
        if !is_taken && module::is_executable() {
            // SAFETY: an executable gets here before its `main`, so the program has no thread that
            // could be reading the environment.
            unsafe { std::env::set_var(TAKEN_VARIABLE, &path) };
        }
        // Logs must not be put beside a device, such as `/dev/stdout`.
        match (path.symlink_metadata().is_ok_and(|it| !it.is_file()), is_taken) {
            (true, true) => Self::Exactly(directory.join(unique)),
            (true, false) => Self::Exactly(path),
            (false, _) => Self::Named { path, is_taken },
        }
    }
}

/// The program may change its working directory before the log is written.
fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

fn is_being_written(path: &Path) -> bool {
    LogFile::open(path).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
}

fn create_beside(path: &Path) -> (PathBuf, io::Result<LogFile>) {
    LogFile::create_beside(path, &std::process::id().to_string())
}

/// Waiting for the exit to say so would be too late for a process that is killed.
fn warn_if_failed(path: &Path, result: io::Result<()>) {
    let _ = result.map_err(Error::log(path)).map_err(os::warn);
}

fn write_placeholder(file: io::Result<LogFile>) -> io::Result<()> {
    let mut catalog = sleds::empty_catalog();
    catalog.add(Note::Remark(UNWRITTEN));
    file?.write_all(&xray_buffers::empty_log(&catalog))
}
