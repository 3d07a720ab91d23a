//! The files that triggers write: how they are named, how often, and how much in all.

use std::ffi::{CStr, OsStr, OsString};
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::{Access, AtFlags, CWD, accessat};
use xray_buffers::{Catalog, FlightReader, LogFile};

use crate::config::Triggers;
use crate::error::Error;

const EXTENSION: &str = ".xray";

/// Where the snapshots of some triggers go.
pub trait Destination: Send {
    /// Takes a snapshot if it wants one now, and returns its file if it has one.
    fn take(&mut self, cause: Cause, reason: &dyn Display) -> Result<Option<&Path>, Error>;
}

/// Why a snapshot is taken. Each cause has its own rate limit, so that slow calls do not cost a crash its log.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    SlowCall,
    OverdueCall,
    Panic,
    Signal,
    Code,
    /// By signal, since a program can recover from one and then die of another.
    Crash(i32),
}

impl Cause {
    pub fn summary(self) -> &'static str {
        match self {
            Self::SlowCall => "a call was slow",
            Self::OverdueCall => "a call has not returned",
            Self::Panic => "a thread panicked",
            Self::Signal => "a signal asked for it",
            Self::Code => "the program asked for it",
            Self::Crash(_) => "the program crashed",
        }
    }
}

pub struct SnapshotFiles {
    reader: FlightReader,
    catalog: Arc<Catalog>,
    directory: PathBuf,
    /// What the name of each snapshot of this program begins with, in any run.
    prefix: OsString,
    /// The path of the latest and a zero byte, with room for any other.
    path: Vec<u8>,
    path_prefix_size: usize,
    number: u64,
    min_interval: Duration,
    /// With room for every cause.
    latest: Vec<(Cause, Instant)>,
    passed_over: u64,
    max_bytes: u64,
    bytes: u64,
}

impl SnapshotFiles {
    pub fn new(
        triggers: &Triggers,
        reader: FlightReader,
        catalog: Arc<Catalog>,
    ) -> Result<Self, Error> {
        let program = Path::new(&catalog.program).file_name().unwrap_or("program".as_ref());
        let prefix = OsString::from_iter([program, ".".as_ref()]);
        // The program may change its working directory.
        let directory = std::path::absolute(&triggers.directory)
            .and_then(|it| prepare(&it).map(|()| it))
            .map_err(|source| Error::Directory { path: triggers.directory.clone(), source })?;
        let mut path = directory.join(&prefix).into_os_string().into_vec();
        path.reserve(64);
        let mut snapshots = Self {
            reader,
            catalog,
            directory,
            prefix,
            path_prefix_size: path.len(),
            path,
            number: 0,
            min_interval: triggers.min_interval,
            latest: Vec::with_capacity(16),
            passed_over: 0,
            max_bytes: triggers.max_bytes,
            bytes: 0,
        };
        snapshots.bytes = snapshots.bytes_on_disk();
        Ok(snapshots)
    }

    /// In a container each run can have the same pid.
    fn create(&mut self) -> io::Result<LogFile> {
        let mut has_made_directory = false;
        loop {
            self.number += 1;
            self.path.truncate(self.path_prefix_size);
            write!(self.path, "{}.{}{EXTENSION}\0", self.catalog.pid, self.number)?;
            match LogFile::create_new(
                CStr::from_bytes_with_nul(&self.path).map_err(io::Error::other)?,
            ) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                // A cleaner of temporary files may have removed it. This can allocate, so it is not
                // done unless there is no other way to a log.
                Err(error) if error.kind() == io::ErrorKind::NotFound && !has_made_directory => {
                    std::fs::create_dir_all(&self.directory)?;
                    (self.number, has_made_directory) = (self.number - 1, true);
                }
                result => return result,
            }
        }
    }

    fn bytes_on_disk(&self) -> u64 {
        let is_snapshot = |name: &[u8]| {
            name.starts_with(self.prefix.as_bytes()) && name.ends_with(EXTENSION.as_bytes())
        };
        let entries = self.directory.read_dir().into_iter().flatten().flatten();
        let snapshots = entries.filter(|entry| is_snapshot(entry.file_name().as_bytes()));
        snapshots.filter_map(|entry| entry.metadata().ok()).map(|it| it.len()).sum()
    }
}

/// A crash is too late to find out that nothing can be written.
fn prepare(directory: &Path) -> io::Result<()> {
    std::fs::create_dir_all(directory)?;
    Ok(accessat(CWD, directory, Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS)?)
}

impl Destination for SnapshotFiles {
    /// Returns the new file, or `None` if the last of this cause was too recent.
    fn take(&mut self, cause: Cause, reason: &dyn Display) -> Result<Option<&Path>, Error> {
        self.latest.retain(|(_, when)| when.elapsed() < self.min_interval);
        if self.latest.iter().any(|&(it, _)| it == cause) {
            self.passed_over += 1;
            return Ok(None);
        }
        self.latest.push((cause, Instant::now()));
        // Others may have added or removed some, but listing them allocates.
        if !matches!(cause, Cause::Crash(_)) && self.bytes >= self.max_bytes {
            self.bytes = self.bytes_on_disk();
        }
        if self.bytes >= self.max_bytes {
            self.passed_over += 1;
            return Err(Error::SnapshotsFull {
                directory: self.directory.clone(),
                max_bytes: self.max_bytes,
            });
        }
        let passed_over = self.passed_over;
        let remark = fmt::from_fn(|f| match passed_over {
            0 => write!(f, "snapshot taken because {reason}"),
            _ => write!(
                f,
                "snapshot taken because {reason}; the limits had passed over {passed_over} more since the one before"
            ),
        });
        let result = self.create().and_then(|mut file| {
            let result = self.reader.snapshot(&self.catalog, Some(&remark), &mut file);
            self.bytes += file.written();
            result
        });
        let path = Path::new(OsStr::from_bytes(&self.path[..self.path.len() - 1]));
        result.map_err(Error::log(path))?;
        self.passed_over = 0;
        Ok(Some(path))
    }
}
