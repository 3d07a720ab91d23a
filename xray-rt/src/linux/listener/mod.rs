//! Lets `xray attach` in. One thread waits for clients, and each of those gets a thread.

mod client;
mod session;
mod switch;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use xray_buffers::remote::{Reply, SOCKET_PREFIX};

use self::switch::Switch;
use super::process::Process;
use super::{lock, module, own_thread};
use crate::Error;

const MAX_CLIENTS: usize = 4;
const NO_SOCKET: RawFd = -1;

static SOCKET: AtomicI32 = AtomicI32::new(NO_SOCKET);

pub fn listen() -> Result<(), Error> {
    let process = Process::get()?;
    // The lock keeps two callers from both finding no socket.
    process.control(|_| {
        if SOCKET.load(Relaxed) != NO_SOCKET {
            return Ok(());
        }
        // Without the random part, another user could take the name first.
        let name =
            format!("{SOCKET_PREFIX}{}-{:x}", std::process::id(), RandomState::new().hash_one(()));
        let socket =
            SocketAddr::from_abstract_name(name).and_then(|it| UnixListener::bind_addr(&it));
        let socket = socket.map_err(|source| Error::System {
            action: "listen for `xray attach`",
            source,
            remedy: "allow the process a Unix socket",
        })?;
        let descriptor = socket.as_raw_fd();
        module::keep_loaded();
        own_thread::spawn("xray-listen", move || accept(&socket, process))?;
        SOCKET.store(descriptor, Relaxed);
        Ok(())
    })
}

/// A child has no thread to answer, and would keep its parent's name alive.
pub fn close_in_child() {
    let socket = SOCKET.swap(NO_SOCKET, Relaxed);
    if socket != NO_SOCKET {
        // SAFETY: the descriptor's owner is on a thread that this process does not have, and by
        // Rust's rules of I/O safety nothing else has closed it.
        unsafe { libc::close(socket) };
    }
}

fn accept(socket: &UnixListener, process: &'static Process) {
    let switch = Arc::new(Mutex::new(Switch::default()));
    for client in socket.incoming() {
        let Ok(client) = client else {
            // Most likely the process is out of descriptors.
            std::thread::sleep(Duration::from_secs(1));
            continue;
        };
        // Each client's thread holds the switch.
        if let Err(refusal) = admit(&client, Arc::strong_count(&switch) - 1) {
            let _ = client
                .set_nonblocking(true)
                .and_then(|()| Reply::Failed.send(&client, refusal.as_bytes()));
            continue;
        }
        let switch = switch.clone();
        // Without a thread, the client finds its socket closed.
        let _ = own_thread::spawn("xray-client", move || {
            session::serve(client, process, || lock(&switch))
        });
    }
}

fn admit(client: &UnixStream, others: usize) -> Result<(), &'static str> {
    // SAFETY: `geteuid` has no preconditions.
    let own_user = unsafe { libc::geteuid() };
    if !user_of(client).is_ok_and(|user| user == own_user || user == 0) {
        Err("only its own user and root may attach to it")
    } else if others >= MAX_CLIENTS {
        Err("it is serving as many clients as it can; end one of them")
    } else {
        Ok(())
    }
}

fn user_of(client: &UnixStream) -> io::Result<libc::uid_t> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is valid for writes of `size` bytes.
    let result = unsafe {
        libc::getsockopt(
            client.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    if result == 0 { Ok(peer.uid) } else { Err(io::Error::last_os_error()) }
}
