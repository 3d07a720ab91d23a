//! The files that triggers write. Nothing here allocates once it is set up.

use std::ffi::{CStr, OsStr, OsString};
use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

use xray_buffers::{Catalog, FlightReader, LogFile};

use super::destination::{Destination, Failure};
use super::directory::{Directory, EXTENSION};
use crate::config::Triggers;
use crate::error::Error;

/// Enough for a pid, a number and the extension.
const SUFFIX_ROOM: usize = 64;

pub struct SnapshotFiles {
    catalog: Arc<Catalog>,
    directory: Directory,
    max_bytes: u64,
    /// The path of the latest and a zero byte.
    path: Vec<u8>,
    path_prefix_size: usize,
    number: u64,
    /// The path of the provisional snapshot and a zero byte, or nothing.
    provisional: Vec<u8>,
}

impl SnapshotFiles {
    pub fn new(triggers: &Triggers, catalog: Arc<Catalog>) -> Result<Self, Error> {
        let program = Path::new(&catalog.program).file_name().unwrap_or("program".as_ref());
        let prefix = OsString::from_iter([program, ".".as_ref()]);
        let directory = Directory::prepare(&triggers.directory, prefix.as_bytes())
            .map_err(|source| Error::Directory { path: triggers.directory.clone(), source })?;
        let mut path = directory.path.join(&prefix).into_os_string().into_vec();
        path.reserve(SUFFIX_ROOM);
        Ok(Self {
            catalog,
            directory,
            max_bytes: triggers.max_bytes,
            path_prefix_size: path.len(),
            provisional: Vec::with_capacity(path.capacity()),
            path,
            number: 0,
        })
    }

    /// In a container each run can have the same pid.
    fn create(&mut self) -> io::Result<LogFile> {
        loop {
            self.path.truncate(self.path_prefix_size);
            write!(self.path, "{}.{}{EXTENSION}\0", self.catalog.pid, self.number + 1)?;
            match LogFile::create_new(c_string(&self.path)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.number += 1,
                result => return result.inspect(|_| self.number += 1),
            }
        }
    }
}

impl Destination for SnapshotFiles {
    fn take(
        &mut self,
        reader: &mut FlightReader,
        reason: &dyn Display,
    ) -> Result<Option<&Path>, Failure<'_>> {
        let max_bytes = self.max_bytes;
        let turn = self.directory.take_turn(max_bytes);
        if turn.bytes >= max_bytes {
            return Err(Failure::Full { directory: &self.directory.path, max_bytes });
        }
        let result = self.create().and_then(|mut file| {
            let remark = format_args!("snapshot taken because {reason}");
            let result = reader.snapshot(&self.catalog, Some(&remark), &mut file);
            // An empty file is no log.
            if file.written() == 0 {
                let _ = rustix::fs::unlink(c_string(&self.path));
            }
            result.map(|_| file.written())
        });
        let path = as_path(&self.path);
        self.directory.end_turn(turn, result.map_err(|source| Failure::Io { path, source })?);
        Ok(Some(path))
    }

    fn provisional(&self) -> Option<&Path> {
        (!self.provisional.is_empty()).then(|| as_path(&self.provisional))
    }

    fn mark_provisional(&mut self) {
        self.provisional.clone_from(&self.path);
    }

    fn settle(&mut self, keep: bool) {
        let is_removed = !keep
            && self.provisional().is_some()
            && rustix::fs::unlink(c_string(&self.provisional)).is_ok();
        // A gap in the numbers would look like a lost snapshot.
        if is_removed && self.provisional == self.path {
            self.number -= 1;
        }
        self.provisional.clear();
    }
}

fn c_string(path: &[u8]) -> &CStr {
    CStr::from_bytes_until_nul(path).unwrap_or_default()
}

fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(c_string(path).to_bytes()))
}
