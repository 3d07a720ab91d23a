//! How a traced process hands its buffers to `xray record`.
//!
//! `xray record` puts an [`Invitation`] in the environment. Each process makes its own arena in a
//! memfd, with a reader's place reserved in it, and sends that as one [`Announcement`]. There is no
//! answer, so the process runs on while `xray record` is busy or stopped.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Seek, SeekFrom};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::{Deserialize, Serialize};
use xray_fmt::Filter;

use super::attach::FilterFields;
use super::frames::MAX_FRAME;
use super::peer::{Peer, read_start};
use crate::arena::Arena;
use crate::catalog::Catalog;
use crate::os::{Descriptor, without_write_signals};
use crate::read::{FlightReader, StreamReader};

/// The environment variable that holds the [`Invitation`].
pub const VARIABLE: &str = "XRAY_RECORD";
/// The most bytes in an [`Announcement`].
pub const MAX_ANNOUNCEMENT: usize = 2 << 10;

/// Begins an invitation, and changes whenever a type in this file does.
const VERSION: &str = "xray3-";
/// How long a process waits for room in the queue of an `xray record` that is running, but behind.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// Where `xray record` listens, and what it wants.
#[derive(Serialize, Deserialize)]
pub struct Invitation {
    /// Its socket in the abstract namespace, which a `chroot` or a private `/tmp` does not hide.
    pub socket_name: String,
    /// Its socket in the file system, which another network namespace does not hide.
    pub socket_path: Option<String>,
    /// Its pid.
    pub pid: u32,
    /// Its [`pid_namespace`], outside which that pid is another process's.
    pub pid_namespace: Option<u64>,
    /// A secret that only the command's descendants have. The sockets' names are public.
    pub token: [u8; 16],
    /// Which records to keep.
    pub retention: Retention,
    /// Which calls to record.
    #[serde(with = "FilterFields")]
    pub filter: Filter,
}

/// Which of a process's records `xray record` keeps.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's text covers its field")]
pub enum Retention {
    /// All, until the log has this size.
    Stream { max_size: u64 },
    /// The most recent, in this much memory.
    Flight { memory: usize },
    /// All that `xray watch` keeps up with. No thread waits for it.
    Watch,
}

/// What a process tells `xray record`.
#[derive(Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Announcement<'a> {
    /// It records into the memfd that comes with this, which has its catalog at this offset.
    Recording { catalog_at: u64 },
    /// It runs untraced, for this reason.
    Untraced { program: &'a str, reason: &'a str },
}

/// Why an announcement did not reach `xray record`. Printing this does not allocate.
#[derive(Debug, thiserror::Error)]
pub enum AnnounceError {
    /// Nothing listens on either socket.
    #[error("it has ended, or this process has other network and mount namespaces")]
    Gone,
    /// What listens is not certain to be this process's user or root.
    #[error("its socket belongs to another user, or to one that this user namespace does not map")]
    Untrusted,
    /// It has not taken the earlier announcements.
    #[error("it is stopped or far behind, and its queue is full")]
    QueueFull,
    /// The socket failed.
    #[error("{0}")]
    Socket(io::ErrorKind),
}

impl Invitation {
    /// Hexadecimal, so that it passes through any shell unquoted.
    pub fn to_text(&self) -> String {
        let bytes = postcard::to_allocvec(self).expect("all its fields can be serialised");
        VERSION.to_owned() + &String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")))
    }

    /// `None` if the text is not an invitation of this version.
    pub fn parse(text: &str) -> Option<Self> {
        let pairs = text.strip_prefix(VERSION)?.as_bytes().chunks(2);
        let bytes = pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
        postcard::from_bytes(&Option::<Vec<_>>::from_iter(bytes)?).ok()
    }

    /// Has the threads of `arena`, which must be new, keep their records for `xray record`.
    pub fn reserve_reader(&self, arena: &Arena) {
        match self.retention {
            Retention::Stream { .. } => StreamReader::reserve(arena, &self.filter),
            Retention::Watch => StreamReader::reserve_without_waits(arena, &self.filter),
            Retention::Flight { memory } => FlightReader::reserve(arena, memory, &self.filter),
        }
    }

    /// Sends `announcement` with the memfd that it speaks of. This does not allocate.
    pub fn announce(
        &self,
        announcement: &Announcement<'_>,
        memory: Option<&File>,
    ) -> Result<(), AnnounceError> {
        let (start, mut buffer) = (Instant::now(), [0; MAX_ANNOUNCEMENT]);
        let message = postcard::to_slice(&(self.token, announcement), &mut buffer)
            .or(Err(AnnounceError::Socket(io::ErrorKind::InvalidInput)))?;
        loop {
            match self.connect().and_then(|socket| send(&socket, message, memory)) {
                Err(AnnounceError::QueueFull)
                    if start.elapsed() < QUEUE_TIMEOUT && self.may_recorder_catch_up() =>
                {
                    std::thread::sleep(RETRY_PAUSE);
                }
                result => return result,
            }
        }
    }

    /// Anyone can take a socket's name once `xray record` has ended, so this checks who listens.
    fn connect(&self) -> Result<Descriptor<OwnedFd>, AnnounceError> {
        let connect = |address: rustix::io::Result<SocketAddrUnix>| {
            let socket = Descriptor::new(new_socket(SocketFlags::empty())?)?;
            set_socket_timeout(socket.get()?, Timeout::Send, Some(RETRY_PAUSE))?;
            rustix::net::connect(socket.get()?, &address?)?;
            Peer::of(socket.get()?)?.check().or(Err(AnnounceError::Untrusted))?;
            Ok(socket)
        };
        let by_name = connect(SocketAddrUnix::new_abstract_name(self.socket_name.as_bytes()));
        match (by_name, &self.socket_path) {
            (Err(AnnounceError::Gone | AnnounceError::Untrusted), Some(path)) => {
                connect(SocketAddrUnix::new(path.as_str()))
            }
            (result, _) => result,
        }
    }

    /// False if it is known to be stopped, or to have ended and left its socket's name to others.
    fn may_recorder_catch_up(&self) -> bool {
        let is_pid_valid = self.pid_namespace.is_some() && self.pid_namespace == pid_namespace();
        let is_gone = |pid| rustix::process::test_kill_process(pid) == Err(Errno::SRCH);
        if is_pid_valid && rustix::process::Pid::from_raw(self.pid as i32).is_some_and(is_gone) {
            return false;
        }
        let (mut path, mut text) = ([0; 32], [0; 64]);
        let _ = io::Write::write_fmt(&mut &mut path[..], format_args!("/proc/{}/stat", self.pid));
        let path = std::ffi::CStr::from_bytes_until_nul(&path).unwrap_or_default();
        let state = read_start(path, &mut text).rsplit_once(") ");
        !state.is_some_and(|(_, state)| state.starts_with(['T', 't', 'Z']))
    }
}

impl From<io::Error> for AnnounceError {
    fn from(error: io::Error) -> Self {
        match Errno::from_io_error(&error) {
            Some(Errno::CONNREFUSED | Errno::NOENT) => Self::Gone,
            // The backlog is full, the user has too many descriptors in flight, or `xray record` has
            // dropped a connection that was slow to send.
            Some(Errno::AGAIN | Errno::TOOMANYREFS | Errno::PIPE | Errno::CONNRESET) => {
                Self::QueueFull
            }
            _ => Self::Socket(error.kind()),
        }
    }
}

impl From<Errno> for AnnounceError {
    fn from(error: Errno) -> Self {
        io::Error::from(error).into()
    }
}

/// The inode of this process's pid namespace. This does not allocate.
pub fn pid_namespace() -> Option<u64> {
    rustix::fs::stat(c"/proc/self/ns/pid").ok().map(|it| it.st_ino)
}

/// A socket of the kind that announcements travel on.
pub fn new_socket(flags: SocketFlags) -> rustix::io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)
}

fn send(
    socket: &Descriptor<OwnedFd>,
    message: &[u8],
    memory: Option<&File>,
) -> Result<(), AnnounceError> {
    let descriptor = memory.map(File::as_fd);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    rustix::net::sendmsg(
        socket.get()?,
        &[IoSlice::new(message)],
        &mut control,
        SendFlags::NOSIGNAL,
    )?;
    Ok(())
}

/// Takes an announcement and its memfd, without waiting. `None` if the peer has sent anything else,
/// or lacks the `token`.
pub fn receive<'a>(
    socket: impl AsFd,
    token: &[u8; 16],
    buffer: &'a mut [u8; MAX_ANNOUNCEMENT],
) -> io::Result<Option<(Announcement<'a>, Option<File>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, flags) =
        (RecvAncillaryBuffer::new(&mut space), RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC);
    let size =
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, flags)?.bytes;
    let memory = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(File::from),
        _ => None,
    });
    let message = postcard::from_bytes::<([u8; 16], _)>(&buffer[..size]).ok();
    Ok(message.filter(|(given, _)| given == token).map(|(_, announcement)| (announcement, memory)))
}

/// Makes a memfd, has `make_arena` put an arena in it, and returns it with that function's result.
/// It has the socket's name, which shows in `/proc/PID/maps` of the process and its forks.
/// This does not allocate, and a limit on file sizes gives an error and no signal.
pub fn new_memory<T>(
    invitation: &Invitation,
    make_arena: impl FnOnce(&File) -> io::Result<T>,
) -> io::Result<(Descriptor<File>, T)> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let memory =
        Descriptor::new(File::from(rustix::fs::memfd_create(&*invitation.socket_name, flags)?))?;
    let arena = without_write_signals(|| make_arena(memory.get()?))?;
    Ok((memory, arena))
}

/// Puts `catalog` after the arena in `memory`, and returns its offset. It can be too large for a
/// socket's buffer. This does not allocate.
pub fn append_catalog(mut memory: &File, catalog: &Catalog) -> io::Result<u64> {
    let offset = memory.seek(SeekFrom::End(0))?;
    without_write_signals(|| catalog.send(memory))?;
    rustix::fs::fcntl_add_seals(memory, SealFlags::SHRINK)?;
    Ok(offset)
}

/// Takes out what [`append_catalog`] has put at `offset`, for [`Catalog::receive`].
pub fn take_catalog(memory: &File, offset: u64) -> io::Result<Vec<u8>> {
    // Reading a mapping of a file that has shrunk would raise SIGBUS.
    let is_sealed = rustix::fs::fcntl_get_seals(memory)?.contains(SealFlags::SHRINK);
    let size = memory.metadata()?.len().checked_sub(offset);
    let size = size.filter(|&size| is_sealed && size <= MAX_FRAME as u64);
    let mut catalog = vec![0; size.ok_or(io::ErrorKind::InvalidData)? as usize];
    memory.read_exact_at(&mut catalog, offset)?;
    // At worst its memory stays in use for as long as the process does.
    let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    let _ = rustix::fs::fallocate(memory, hole, offset, catalog.len() as u64);
    Ok(catalog)
}
