//! The sockets on which traced processes announce themselves. Nothing here waits for a process.

use std::collections::VecDeque;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{Shutdown, SocketAddrUnix, SocketFlags, accept_with, shutdown};
use rustix::process::{Resource, geteuid, getrlimit};
use xray_buffers::Arena;
use xray_buffers::protocol::Peer;
use xray_buffers::protocol::record::{self, Announcement, Invitation, MAX_ANNOUNCEMENT, Retention};
use xray_fmt::Filter;

use super::random::random;

/// The most connections that are kept open while they have yet to send.
const MAX_SILENT: u64 = 1024;

pub struct Listener {
    sockets: Vec<OwnedFd>,
    pub invitation: Invitation,
}

/// A process that the command has started, and what it has sent.
pub struct Arrival<'a> {
    pub pid: u32,
    pub announcement: Announcement<'a>,
    pub memory: Option<File>,
}

/// The arena and the catalog in the `memory` that a process has sent.
pub fn open_buffers(memory: Option<File>, catalog_at: u64) -> anyhow::Result<(Arena, Vec<u8>)> {
    let memory = memory.context("there is no descriptor for its buffers; raise `ulimit -n`")?;
    let catalog = record::take_catalog(&memory, catalog_at).context("cannot read its names")?;
    let arena = Arena::open(&memory)
        .context("cannot map its buffers; raise `ulimit -v`")?
        .context("it has another version of xray-rt; install the same version of xray")?;
    Ok((arena, catalog))
}

impl Listener {
    pub fn bind(retention: Retention, filter: Filter) -> anyhow::Result<Self> {
        let socket_name = format!("xray-record-{:016x}", u64::from_le_bytes(random()?));
        let by_name = listen(SocketAddrUnix::new_abstract_name(socket_name.as_bytes()));
        let mut sockets = vec![by_name.context("cannot listen for traced processes")?];

        // Without this one, a process in another network namespace says that it runs untraced.
        let path = std::path::absolute(std::env::temp_dir().join(&socket_name))?;
        let socket_path = path.into_os_string().into_string().ok().filter(|path| {
            let socket = listen(SocketAddrUnix::new(path.as_str()));
            // Who gets in is decided as on the other socket, which has no permissions.
            let open_to_all = |_: &_| _ = fs::set_permissions(path, Permissions::from_mode(0o666));
            socket.inspect(open_to_all).map(|socket| sockets.push(socket)).is_ok()
        });
        let (pid, token) = (std::process::id(), random()?);
        let pid_namespace = record::pid_namespace();
        let invitation =
            Invitation { socket_name, socket_path, pid, pid_namespace, token, retention, filter };
        Ok(Self { sockets, invitation })
    }

    /// Passes on each process that announces itself before `stop` becomes readable.
    pub fn serve(
        &self,
        stop: BorrowedFd<'_>,
        mut admit: impl FnMut(Arrival<'_>),
    ) -> io::Result<()> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_silent = (limit / 2).min(MAX_SILENT) as usize;
        let mut silent = VecDeque::<(OwnedFd, Peer)>::new();
        loop {
            let watched = self.sockets.iter().chain(silent.iter().map(|(socket, _)| socket));
            let watched = [stop].into_iter().chain(watched.map(AsFd::as_fd));
            let ready = readable(watched)?;
            let (is_last, mut has_sent) = (ready[0], ready[1 + self.sockets.len()..].iter());
            silent.retain(|it| has_sent.next() == Some(&false) || !self.receive(it, &mut admit));

            for listening in &self.sockets {
                if is_last {
                    // Later processes are refused, and those in the queue can still be accepted.
                    shutdown(listening, Shutdown::Read)?;
                }
                let batch = if is_last { usize::MAX } else { max_silent };
                for connection in accepted(listening).take(batch) {
                    if !self.receive(&connection, &mut admit) {
                        silent.push_back(connection);
                    }
                    if silent.len() > max_silent {
                        // Other users go first, so that they cannot crowd the command's processes out.
                        let foreign = silent.iter().position(|(_, peer)| peer.check().is_err());
                        let oldest = silent.remove(foreign.unwrap_or(0));
                        oldest.inspect(|it| self.hang_up(it, &mut admit));
                    }
                }
            }
            if is_last {
                silent.iter().for_each(|it| self.hang_up(it, &mut admit));
                return Ok(());
            }
        }
    }

    /// Returns false if the peer has yet to send.
    fn receive(
        &self,
        (socket, peer): &(OwnedFd, Peer),
        admit: &mut impl FnMut(Arrival<'_>),
    ) -> bool {
        match record::receive(socket, &self.invitation.token, &mut [0; MAX_ANNOUNCEMENT]) {
            Ok(Some((announcement, memory))) => {
                admit(Arrival { pid: peer.pid, announcement, memory })
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Ok(None) | Err(_) => {}
        }
        true
    }

    /// Either its announcement is here after the shutdown, or its sending fails and it tries again.
    fn hang_up(&self, connection: &(OwnedFd, Peer), admit: &mut impl FnMut(Arrival<'_>)) {
        let _ = shutdown(&connection.0, Shutdown::Read);
        self.receive(connection, admit);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.invitation.socket_path.as_ref().map(fs::remove_file);
    }
}

fn listen(address: rustix::io::Result<SocketAddrUnix>) -> io::Result<OwnedFd> {
    let socket = record::new_socket(SocketFlags::NONBLOCK)?;
    rustix::net::bind(&socket, &address?)?;
    // The kernel cuts the backlog down to `somaxconn`.
    rustix::net::listen(&socket, i32::MAX)?;
    Ok(socket)
}

/// The queued connections of this user. Root takes those of any user: a server that root has
/// started often drops its privileges, and only descendants have the token.
fn accepted(listening: &OwnedFd) -> impl Iterator<Item = (OwnedFd, Peer)> {
    let sockets = std::iter::from_fn(move || accept_with(listening, SocketFlags::CLOEXEC).ok());
    let with_peers = sockets.filter_map(|socket| Peer::of(&socket).ok().map(|peer| (socket, peer)));
    with_peers.filter(|(_, peer)| geteuid().is_root() || peer.check().is_ok())
}

/// Waits until any of the descriptors can be read, and says which can.
fn readable<'a>(descriptors: impl Iterator<Item = BorrowedFd<'a>>) -> io::Result<Vec<bool>> {
    let entries = descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
    let mut entries = Vec::from_iter(entries);
    rustix::io::retry_on_intr(|| poll(&mut entries, None))?;
    Ok(entries.iter().map(|entry| !entry.revents().is_empty()).collect())
}
