//! The directory of a program's snapshots, which its processes share. Once that is set up, nothing
//! here allocates.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::fs::{
    self, Access, AtFlags, CWD, FlockOperation, Mode, OFlags, RawDir, Timespec, Timestamps,
};
use rustix::io::Errno;

pub const EXTENSION: &str = ".xray";
/// How long to wait for other processes. One that is stopped must not cost this one its crash log.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// Whoever can read the directory can lock it, and so hold up a snapshot.
const OWNER_ONLY: u32 = 0o700;
const LISTING_BUFFER: usize = 4096;

pub struct Directory {
    /// It is absolute, since the program may change its working directory.
    pub path: PathBuf,
    /// The path, a slash and a zero byte.
    c_path: Vec<u8>,
    /// What the name of each snapshot of this program begins with, in any run.
    prefix: Vec<u8>,
    listing: Box<[MaybeUninit<u8>]>,
    /// The bytes in the snapshots, for as long as the directory has this modification time.
    known: Option<(u64, Timespec)>,
    /// The last wait for the lock was in vain, so the next turn does not wait.
    is_lock_stuck: bool,
}

/// The right to add a snapshot. Processes take turns, or each would count without the others' files.
pub struct Turn {
    /// `None` if the directory cannot be listed, which need not keep files out of it.
    directory: Option<OwnedFd>,
    /// The bytes in the snapshots that are there.
    pub bytes: u64,
}

impl Directory {
    /// Creates the directory. A crash is too late to find out that nothing can be written.
    pub fn prepare(path: &Path, prefix: &[u8]) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&path)?;
        fs::accessat(CWD, &path, Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS)?;
        Ok(Self {
            c_path: [path.as_os_str().as_bytes(), b"/\0"].concat(),
            path,
            prefix: prefix.into(),
            listing: Box::new_uninit_slice(LISTING_BUFFER),
            known: None,
            is_lock_stuck: false,
        })
    }

    /// Waits for a turn. A count of `max_bytes` or more is always a fresh one.
    pub fn take_turn(&mut self, max_bytes: u64) -> Turn {
        let Some(directory) = self.open() else { return Turn { directory: None, bytes: 0 } };
        let start = Instant::now();
        self.is_lock_stuck = loop {
            let lock = fs::flock(&directory, FlockOperation::NonBlockingLockExclusive);
            let is_taken = lock == Err(Errno::AGAIN);
            if !is_taken || self.is_lock_stuck || start.elapsed() >= LOCK_TIMEOUT {
                break is_taken;
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        let is_current = |&(bytes, time): &(u64, Timespec)| {
            let has_time = |it: fs::Stat| {
                (it.st_mtime, it.st_mtime_nsec as i64) == (time.tv_sec, time.tv_nsec)
            };
            bytes < max_bytes && fs::fstat(&directory).is_ok_and(has_time)
        };
        let known = self.known.take().filter(is_current);
        let bytes = known.map_or_else(|| self.count(&directory), |(bytes, _)| bytes);
        Turn { directory: Some(directory), bytes }
    }

    /// Ends a turn that has added `bytes`.
    ///
    /// The next turn need not list the directory if nothing else changes it. The kernel's times can
    /// be too coarse to show that, so this sets one to the nanosecond.
    pub fn end_turn(&mut self, turn: Turn, bytes: u64) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
            last_modification: now.try_into().unwrap_or_default(),
        };
        let is_marked = turn.directory.as_ref().is_some_and(|it| fs::futimens(it, &times).is_ok());
        self.known =
            is_marked.then_some((turn.bytes.saturating_add(bytes), times.last_modification));
    }

    fn open(&mut self) -> Option<OwnedFd> {
        let open = |path: &[u8]| {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            fs::open(CStr::from_bytes_until_nul(path).unwrap_or_default(), flags, Mode::empty())
        };
        match open(&self.c_path) {
            // A cleaner of temporary files may have removed it.
            Err(Errno::NOENT) => {
                self.create();
                open(&self.c_path).ok()
            }
            result => result.ok(),
        }
    }

    /// `create_dir_all`, without the allocator.
    fn create(&mut self) {
        for end in 1..self.c_path.len() {
            if self.c_path[end] == b'/' {
                self.c_path[end] = 0;
                let ancestor = CStr::from_bytes_until_nul(&self.c_path).unwrap_or_default();
                let is_last = self.c_path[end..].iter().all(|byte| b"/\0".contains(byte));
                let _ = fs::mkdir(
                    ancestor,
                    Mode::from_raw_mode(if is_last { OWNER_ONLY } else { 0o777 }),
                );
                self.c_path[end] = b'/';
            }
        }
    }

    /// Other users must not be able to use up the limit. The directory's owner could remove the
    /// snapshots anyway, and on some file systems owns every file.
    fn count(&mut self, directory: &OwnedFd) -> u64 {
        let user = rustix::process::geteuid().as_raw();
        let owners = [user, fs::fstat(directory).map_or(user, |it| it.st_uid)];
        let (mut entries, mut bytes) = (RawDir::new(directory, &mut self.listing), 0_u64);
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name();
            if name.to_bytes().starts_with(&self.prefix)
                && name.to_bytes().ends_with(EXTENSION.as_bytes())
                && let Ok(file) = fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
                && owners.contains(&file.st_uid)
            {
                bytes = bytes.saturating_add(file.st_size as u64);
            }
        }
        bytes
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // A child that was forked meanwhile shares the lock, so closing would not release it.
        let _ = self.directory.as_ref().map(|it| fs::flock(it, FlockOperation::Unlock));
    }
}
