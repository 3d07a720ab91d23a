//! Who may be at the other end of a socket: this process's own user, and root.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::fs::{Mode, OFlags, open};

/// The kernel's default for `overflowuid`.
const NOBODY: u32 = 65_534;

/// The process at the other end of a Unix socket, as it was when it connected or began to listen.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// 0 if it is outside this process's pid namespace.
    pub pid: u32,
    /// As this process's user namespace shows it.
    pub uid: u32,
}

/// Why a peer is not trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distrust {
    /// It is neither this process's user nor root.
    OtherUser,
    /// It has the uid that this user namespace shows for every user that it does not map.
    UnknownUser,
}

impl Peer {
    /// This does not allocate.
    pub fn of(socket: impl AsFd) -> io::Result<Self> {
        // rustix's `UCred` cannot hold a pid of 0.
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let (socket, mut size) = (socket.as_fd().as_raw_fd(), size_of_val(&peer) as _);
        // SAFETY: `peer` is valid for writes of `size` bytes.
        let result = unsafe {
            let peer = (&raw mut peer).cast();
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, peer, &mut size)
        };
        let peer = Self { pid: peer.pid as u32, uid: peer.uid };
        if result == 0 { Ok(peer) } else { Err(io::Error::last_os_error()) }
    }

    /// Succeeds if it is certain to be this process's user, or root. This does not allocate.
    pub fn check(self) -> Result<(), Distrust> {
        if self.uid == 0 {
            Ok(())
        } else if self.uid != rustix::process::geteuid().as_raw() {
            Err(Distrust::OtherUser)
        } else if self.uid == overflow_uid() && !maps_every_user() {
            Err(Distrust::UnknownUser)
        } else {
            Ok(())
        }
    }
}

fn overflow_uid() -> u32 {
    let mut text = [0; 16];
    read_start(c"/proc/sys/kernel/overflowuid", &mut text).trim().parse().unwrap_or(NOBODY)
}

/// A kernel without user namespaces has no map, but then has `/proc/self` without it.
fn maps_every_user() -> bool {
    let mut text = [0; 64];
    let map = read_start(c"/proc/self/uid_map", &mut text);
    let exists = |path: &CStr| rustix::fs::stat(path).is_ok();
    map.split_whitespace().eq(["0", "0", "4294967295"])
        || exists(c"/proc/self/stat") && !exists(c"/proc/self/uid_map")
}

/// As much of a file in `/proc` as fits in `buffer`, or nothing if it cannot be read.
pub(super) fn read_start(path: impl rustix::path::Arg, buffer: &mut [u8]) -> &str {
    let file = open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let size = file.and_then(|file| rustix::io::read(file, &mut *buffer)).unwrap_or(0);
    buffer[..size].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}
