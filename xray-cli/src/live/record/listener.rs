//! The socket on which traced processes announce themselves.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::Context;
use rustix::net::sockopt::socket_peercred;
use rustix::process::{PidfdFlags, geteuid, pidfd_open};

use crate::live::{first_readable, say};

/// The socket's name is in the abstract namespace, so nothing is left behind if this process is killed.
pub struct Listener {
    socket: UnixListener,
    name: String,
}

/// A traced process that waits, before its `main`, to be told where to record.
pub struct Peer {
    pub pid: u32,
    pub socket: UnixStream,
    /// Becomes readable when the process ends.
    pub ended: OwnedFd,
}

impl Listener {
    pub fn bind() -> anyhow::Result<Self> {
        let name = format!("xray-record-{:016x}", RandomState::new().hash_one(()));
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot listen for traced processes")?;
        Ok(Self { socket, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next traced process of this user, or `None` once `stop` is readable.
    pub fn accept_until(&self, stop: BorrowedFd<'_>) -> io::Result<Option<Peer>> {
        loop {
            match first_readable([stop, self.socket.as_fd()], None)? {
                Some(0) => return Ok(None),
                Some(_) => {}
                None => continue,
            }
            let (socket, _) = self.socket.accept()?;
            let peer = socket_peercred(&socket)?;
            if peer.uid != geteuid() {
                say(format_args!(
                    "process {} runs as another user, so it is not recorded",
                    peer.pid
                ));
            } else if let Ok(ended) = pidfd_open(peer.pid, PidfdFlags::empty()) {
                return Ok(Some(Peer { pid: peer.pid.as_raw_pid() as u32, socket, ended }));
            }
        }
    }
}
