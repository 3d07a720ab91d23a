//! A descriptor of the tracer's, in a table that the traced program may share.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use rustix::fs::fstat;
use rustix::io::{Errno, fcntl_dupfd_cloexec};

/// The lowest descriptor that is not a standard stream.
const AFTER_STANDARD_STREAMS: RawFd = 3;

/// Owns a file or a socket, unless the program closes its descriptor: many programs close all that
/// they did not open, and then get the same numbers for their own files.
///
/// None of this allocates.
#[derive(Debug)]
pub struct Descriptor<T: AsFd> {
    inner: ManuallyDrop<T>,
    identity: FileIdentity,
}

/// Tells one file, pipe or socket from all others that exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// The identity of what `descriptor` refers to now.
    pub fn of(descriptor: impl AsFd) -> io::Result<Self> {
        Ok(fstat(descriptor).map(|file| Self { device: file.st_dev, inode: file.st_ino })?)
    }
}

impl<T: AsFd> Descriptor<T> {
    /// If `inner` has taken the number of a closed standard stream, this moves it to another, so
    /// that the program's output cannot land in it.
    pub fn new(mut inner: T) -> io::Result<Self>
    where
        T: From<OwnedFd>,
    {
        if inner.as_fd().as_raw_fd() < AFTER_STANDARD_STREAMS {
            inner = fcntl_dupfd_cloexec(&inner, AFTER_STANDARD_STREAMS)?.into();
        }
        Ok(Self { identity: FileIdentity::of(&inner)?, inner: ManuallyDrop::new(inner) })
    }

    /// Fails if the descriptor has been closed, or now refers to something else.
    pub fn get(&self) -> io::Result<&T> {
        let is_ours = FileIdentity::of(&*self.inner)? == self.identity;
        is_ours.then_some(&*self.inner).ok_or(Errno::BADF.into())
    }
}

impl<T: AsFd> Drop for Descriptor<T> {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: nothing uses it after this.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_now_refers_to_another_file_is_neither_lent_nor_closed() {
        let ours = Descriptor::new(tempfile::tempfile().unwrap()).unwrap();
        let (number, other) = (ours.get().unwrap().as_raw_fd(), tempfile::tempfile().unwrap());
        // SAFETY: both descriptors belong to this test.
        assert_eq!(unsafe { libc::dup2(other.as_raw_fd(), number) }, number);
        assert!(ours.get().is_err());
        drop(ours);
        // SAFETY: as above.
        assert_eq!(unsafe { libc::close(number) }, 0);
    }
}
