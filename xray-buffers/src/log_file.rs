//! The file of a log.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::signals::without_write_signals;

/// Payloads and arguments can be secrets.
const OWNER_ONLY: u32 = 0o600;

/// A file that only its owner can read, and that ends with a whole buffer even if the disk fills.
///
/// Until the first write, an earlier file at the path stays as it is, and a new one is removed again
/// when this is dropped.
///
/// ```
/// # use std::io::Write;
/// # use xray_buffers::LogFile;
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// std::fs::write(&log, "earlier")?;
/// let mut file = LogFile::open(&log)?;
/// assert!(file.is_empty() && file.has_earlier());
/// assert_eq!(std::fs::read(&log)?, b"earlier");
///
/// file.write_all(b"later")?;
/// assert_eq!(std::fs::read(&log)?, b"later");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct LogFile {
    file: File,
    written: u64,
    found: Found,
}

/// What was at the path, for so long as nothing is written.
#[derive(Debug)]
enum Found {
    Nothing(PathBuf),
    /// A file with something in it, whose true path this is.
    Earlier(PathBuf),
    /// Something that needs no care, such as a pipe.
    Other,
}

impl LogFile {
    /// Opens `path`, which can also be a pipe or a device, or creates it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let is_new = path.symlink_metadata().is_err();
        let file = open(OpenOptions::new().create(true), path)?;
        let has_content = file.metadata().map(|it| it.is_file() && it.len() > 0)?;
        let found = match path.canonicalize() {
            Ok(path) if is_new => Found::Nothing(path),
            Ok(path) if has_content => Found::Earlier(path),
            _ => Found::Other,
        };
        Ok(Self { file, written: 0, found })
    }

    /// Creates `path` to stay, and fails if it exists. This does not allocate.
    ///
    /// See [`LogFile::create_beside`] for an example.
    pub fn create_new(path: &Path) -> io::Result<Self> {
        let file = open(OpenOptions::new().create_new(true), path)?;
        Ok(Self { file, written: 0, found: Found::Other })
    }

    /// Creates a file that did not exist, named like `path` with `tag` before the extension and, if
    /// that is taken, a number too. Returns the last path tried.
    ///
    /// ```
    /// # use xray_buffers::LogFile;
    /// # let directory = tempfile::tempdir()?;
    /// let log = directory.path().join("run.xray");
    /// LogFile::create_new(&directory.path().join("run.4242.xray"))?;
    ///
    /// let (path, file) = LogFile::create_beside(&log, "4242");
    /// assert!(path.ends_with("run.4242-2.xray") && file?.is_empty());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn create_beside(path: &Path, tag: &str) -> (PathBuf, io::Result<Self>) {
        let mut attempt = 1;
        loop {
            let tag = if attempt == 1 { tag.to_owned() } else { format!("{tag}-{attempt}") };
            let tagged =
                path.with_extension(tag).with_added_extension(path.extension().unwrap_or_default());
            match open(OpenOptions::new().create_new(true), &tagged) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                file => {
                    let found = Found::Nothing(tagged.clone());
                    return (tagged, file.map(|file| Self { file, written: 0, found }));
                }
            }
        }
    }

    /// Whether nothing has been written.
    pub fn is_empty(&self) -> bool {
        self.written == 0
    }

    /// Whether the first write is yet to replace an earlier file.
    pub fn has_earlier(&self) -> bool {
        matches!(self.found, Found::Earlier(_))
    }

    /// Whoever has the earlier file open keeps it as it was: a reader that has mapped it would crash
    /// if it were emptied, and another user would get to read the new log. Only a file that cannot
    /// be removed, such as a mount point, is reused.
    fn begin(&mut self) -> io::Result<()> {
        if let Found::Earlier(path) = std::mem::replace(&mut self.found, Found::Other)
            && fs::remove_file(&path).is_ok()
        {
            self.file = open(OpenOptions::new().create_new(true), &path)?;
        } else if self.file.metadata()?.is_file() {
            self.file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
            self.file.set_len(0)?;
        }
        Ok(())
    }
}

fn open(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.write(true).mode(OWNER_ONLY).open(path)?;
    // A file system without locks is no reason not to record.
    if file.metadata()?.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another recorder is writing it"));
    }
    Ok(file)
}

impl Drop for LogFile {
    fn drop(&mut self) {
        if let Found::Nothing(path) = &self.found {
            let _ = fs::remove_file(path);
        }
        // A forked child shares the lock, and would hold it for as long as it lives.
        let _ = self.file.unlock();
    }
}

impl Write for LogFile {
    /// Writes all of `buffers`, or none.
    fn write(&mut self, buffers: &[u8]) -> io::Result<usize> {
        if self.written == 0 {
            self.begin()?;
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
