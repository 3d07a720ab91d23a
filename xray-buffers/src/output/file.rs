//! The file of a log.

use std::ffi::CStr;
use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::os::{Descriptor, FileIdentity, without_write_signals};

/// Payloads and arguments can be secrets.
const OWNER_ONLY: u32 = 0o600;

/// A file that only its owner can read, and that ends with a whole buffer even if the disk fills.
///
/// Until the first write, an earlier file at the path stays as it is, and a new one is removed again
/// when this is dropped.
#[derive(Debug)]
pub struct LogFile {
    file: Descriptor<File>,
    written: u64,
    /// Until the first write, for a regular file that is not behind a link.
    place: Option<Place>,
    /// It is known to be empty and private, so the first write has nothing to prepare.
    is_new: bool,
}

#[derive(Debug)]
struct Place {
    /// It is absolute, since the program may change its working directory.
    path: PathBuf,
    was_vacant: bool,
}

impl LogFile {
    /// Opens `path`, which can also be a pipe or a device, or creates it.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::with(path, true).or_else(|_| Self::with(path, false))
    }

    /// Creates `path` to stay, and fails if it exists. This does not allocate.
    pub fn create_new(path: &CStr) -> io::Result<Self> {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL | libc::O_CLOEXEC;
        // SAFETY: the path is a C string, and nothing else owns a new descriptor.
        let file = unsafe {
            match libc::open(path.as_ptr(), flags, OWNER_ONLY) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        Ok(Self { file: Descriptor::new(file)?, written: 0, place: None, is_new: true })
    }

    /// Creates a file that did not exist, named like `path` with `tag` before the extension and, if
    /// that is taken, a number too. Returns the last path tried.
    pub fn create_beside(path: &Path, tag: &str) -> (PathBuf, io::Result<Self>) {
        let mut attempt = 1;
        loop {
            let tag = if attempt == 1 { tag.to_owned() } else { format!("{tag}-{attempt}") };
            let tagged = Self::path_beside(path, &tag);
            match Self::with(&tagged, true) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                result => return (tagged, result),
            }
        }
    }

    /// `path` with `tag` before its extension.
    pub fn path_beside(path: &Path, tag: &str) -> PathBuf {
        path.with_extension(tag).with_added_extension(path.extension().unwrap_or_default())
    }

    /// Keeps a regular file that has just been created, and gives up its descriptor.
    pub fn close(mut self) -> io::Result<ClosedLogFile> {
        let Place { path, .. } = self.place.take().ok_or(io::ErrorKind::InvalidInput)?;
        Ok(ClosedLogFile { path, identity: FileIdentity::of(self.file.get()?)?, written: 0 })
    }

    /// The bytes in the log.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Whether the first write is yet to replace an earlier file.
    pub fn has_earlier(&self) -> bool {
        self.written == 0 && self.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
    }

    /// The number of its descriptor, for a thread that takes it to a table of its own.
    pub fn descriptor(&self) -> io::Result<RawFd> {
        self.file.get().map(File::as_raw_fd)
    }

    fn metadata(&self) -> io::Result<fs::Metadata> {
        self.file.get()?.metadata()
    }

    fn with(path: &Path, must_be_vacant: bool) -> io::Result<Self> {
        let found = path.symlink_metadata().ok();
        let mut options = OpenOptions::new();
        options.write(true).create(true).create_new(must_be_vacant).mode(OWNER_ONLY);
        let file = options.open(path)?;
        // A file system without locks is no reason not to record.
        if file.metadata()?.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            let problem = "another recorder is writing it";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, problem));
        }
        let place = Place { path: std::path::absolute(path)?, was_vacant: must_be_vacant };
        // A link such as `/dev/stdout` stands for an open file, which must stay the same one.
        let place = found.is_none_or(|it| it.is_file()).then_some(place);
        Ok(Self { file: Descriptor::new(file)?, written: 0, place, is_new: false })
    }

    /// Its path, if that now leads to another file or to none.
    fn lost_path(&self) -> Option<&Path> {
        let (path, identity) =
            (&self.place.as_ref()?.path, |it: fs::Metadata| (it.dev(), it.ino()));
        let is_lost = match path.symlink_metadata() {
            Ok(there) => self.metadata().ok().map(identity) != Some(identity(there)),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        is_lost.then_some(path)
    }

    /// Whoever has an earlier file open keeps it as it was: a reader that has mapped it would crash
    /// if it were emptied, and another user would get to read the new log. So even an empty one is
    /// reused only where no other can take its place, and only if it is this user's.
    fn begin(&mut self) -> io::Result<()> {
        self.follow_path()?;
        match &self.place {
            Some(Place { was_vacant: true, .. }) => {}
            Some(Place { path, .. }) => {
                if let (beside, Ok(new)) = Self::create_beside(path, "new")
                    && fs::rename(beside, path).is_ok()
                {
                    *self = new;
                } else if self.metadata()?.uid() == rustix::process::geteuid().as_raw() {
                    self.empty()?;
                } else {
                    let problem = "another user owns it, and it cannot be replaced";
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, problem));
                }
            }
            None if self.metadata()?.is_file() => self.empty()?,
            None => {}
        }
        (self.place, self.is_new) = (None, true);
        Ok(())
    }

    /// Opens the path again if the file has been moved or removed.
    fn follow_path(&mut self) -> io::Result<()> {
        let Some(path) = self.lost_path() else { return Ok(()) };
        // Some file systems give one file several numbers, and it may be this one after all.
        let _ = self.file.get().and_then(File::unlock);
        let is_usable = self.place.as_ref().is_some_and(|it| it.was_vacant)
            && self.metadata().is_ok_and(|it| it.nlink() > 0);
        match Self::open(path) {
            Ok(reopened) => *self = reopened,
            // After a `chroot` the file is where it was, but out of sight.
            Err(error) if is_usable && error.kind() != io::ErrorKind::ResourceBusy => {
                let _ = self.file.get().map(File::try_lock);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn empty(&self) -> io::Result<()> {
        self.file.get()?.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        self.file.get()?.set_len(0)
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        if let Some(Place { path, was_vacant: true }) = &self.place
            && self.lost_path().is_none()
            && !self.has_earlier()
        {
            let _ = fs::remove_file(path);
        }
        // A forked child shares the lock, and would hold it for as long as it lives.
        let _ = self.file.get().and_then(File::unlock);
    }
}

impl Write for LogFile {
    /// Writes all of `buffers`, or none.
    fn write(&mut self, buffers: &[u8]) -> io::Result<usize> {
        if self.written == 0 && !self.is_new {
            self.begin()?;
        }
        append(self.file.get()?, buffers, &mut self.written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A log that is opened anew for each write, for a writer that has more logs than descriptors.
#[derive(Debug)]
pub struct ClosedLogFile {
    path: PathBuf,
    identity: FileIdentity,
    written: u64,
}

impl Write for ClosedLogFile {
    /// Writes all of `buffers`, or none.
    fn write(&mut self, buffers: &[u8]) -> io::Result<usize> {
        // Opening must not block if a pipe has taken the path.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = OpenOptions::new().append(true).custom_flags(flags).open(&self.path)?;
        if FileIdentity::of(&file)? != self.identity {
            return Err(io::Error::other("another file has taken its place"));
        }
        append(&file, buffers, &mut self.written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn append(mut file: &File, buffers: &[u8], written: &mut u64) -> io::Result<usize> {
    if let Err(error) = without_write_signals(|| file.write_all(buffers)) {
        // LLVM refuses a whole log for a part of a record. A pipe cannot take it back.
        let _ = file.set_len(*written);
        return Err(error);
    }
    *written += buffers.len() as u64;
    Ok(buffers.len())
}
