//! The file of a log.

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::signals::without_write_signals;

/// Payloads and arguments can be secrets.
const OWNER_ONLY: u32 = 0o600;

/// A file that only its owner can read, and that ends with a whole buffer even if the disk fills.
///
/// An earlier file at the path stays as it is until the first write.
#[derive(Debug)]
pub struct LogFile {
    file: File,
    written: u64,
}

impl LogFile {
    /// Opens `path`, which can also be a pipe or a device, or creates it.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::with(OpenOptions::new().create(true), path)
    }

    /// Creates `path`, and fails if it exists.
    pub fn create_new(path: &Path) -> io::Result<Self> {
        Self::with(OpenOptions::new().create_new(true), path)
    }

    /// Creates a file that did not exist, named like `path` with `tag` before the extension and, if
    /// that is taken, a number too. Returns the last path tried.
    pub fn create_beside(path: &Path, tag: &str) -> (PathBuf, io::Result<Self>) {
        let mut attempt = 1;
        loop {
            let tag = if attempt == 1 { tag.to_owned() } else { format!("{tag}-{attempt}") };
            let tagged =
                path.with_extension(tag).with_added_extension(path.extension().unwrap_or_default());
            match Self::create_new(&tagged) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                result => return (tagged, result),
            }
        }
    }

    /// Whether nothing has been written, so that the path is as it was but for a new, empty file.
    pub fn is_empty(&self) -> bool {
        self.written == 0
    }

    fn with(options: &mut OpenOptions, path: &Path) -> io::Result<Self> {
        let file = options.write(true).mode(OWNER_ONLY).open(path)?;
        // A file system without locks is no reason not to record.
        if file.metadata()?.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "another recorder is writing it",
            ));
        }
        Ok(Self { file, written: 0 })
    }
}

/// A forked child shares the lock, and would hold it for as long as it lives.
impl Drop for LogFile {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl Write for LogFile {
    /// Writes all of `buffers`, or none.
    fn write(&mut self, buffers: &[u8]) -> io::Result<usize> {
        if self.written == 0 && self.file.metadata()?.is_file() {
            self.file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
            self.file.set_len(0)?;
        }
        if let Err(error) = without_write_signals(|| self.file.write_all(buffers)) {
            // LLVM refuses a whole log for a part of a record. A pipe cannot take it back.
            let _ = self.file.set_len(self.written);
            return Err(error);
        }
        self.written += buffers.len() as u64;
        Ok(buffers.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
