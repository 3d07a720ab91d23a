//! The listening socket, and who may connect to it.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use xray_buffers::protocol::{SOCKET_PREFIX, send_failure};

use super::session;
use super::switch::Switch;
use crate::control::with_controller;
use crate::error::Error;
use crate::os::{self, module};
use crate::recorders::own_thread;

const MAX_CLIENTS: usize = 4;
const NO_SOCKET: RawFd = -1;

static SOCKET: AtomicI32 = AtomicI32::new(NO_SOCKET);

pub fn listen() -> Result<(), Error> {
    static HOOK: Once = Once::new();
    // The lock keeps two callers from both finding no socket.
    with_controller(|_| {
        if SOCKET.load(Relaxed) != NO_SOCKET {
            return Ok(());
        }
        // Without the random part, another user could take the name first.
        let name =
            format!("{SOCKET_PREFIX}{}-{:x}", std::process::id(), RandomState::new().hash_one(()));
        let socket = SocketAddr::from_abstract_name(name)
            .and_then(|it| UnixListener::bind_addr(&it))
            .map_err(Error::system(
                "listen for `xray attach`",
                "allow the process a Unix socket",
            ))?;
        let descriptor = socket.as_raw_fd();
        module::keep_loaded();
        HOOK.call_once(|| os::after_fork_in_child(close_in_child));
        own_thread::spawn("xray-listen", move || accept(&socket))?;
        SOCKET.store(descriptor, Relaxed);
        Ok(())
    })
}

/// A child has no thread to answer, and would keep its parent's name alive.
extern "C" fn close_in_child() {
    let socket = SOCKET.swap(NO_SOCKET, Relaxed);
    if socket != NO_SOCKET {
        // SAFETY: the descriptor's owner is on a thread that this process does not have, and by
        // Rust's rules of I/O safety nothing else has closed it.
        unsafe { rustix::io::close(socket) };
    }
}

fn accept(socket: &UnixListener) {
    let switch = Arc::new(Mutex::new(Switch::default()));
    for client in socket.incoming() {
        let Ok(client) = client else {
            // Most likely the process is out of descriptors.
            std::thread::sleep(Duration::from_secs(1));
            continue;
        };
        // Each client's thread holds the switch.
        if let Err(refusal) = admit(&client, Arc::strong_count(&switch) - 1) {
            let _ = client.set_nonblocking(true).and_then(|()| send_failure(&client, refusal));
            continue;
        }
        let switch = switch.clone();
        // Without a thread, the client finds its socket closed.
        let _ = own_thread::spawn("xray-client", move || session::serve(client, &switch));
    }
}

fn admit(client: &UnixStream, other_clients: usize) -> Result<(), &'static str> {
    if !socket_peercred(client).is_ok_and(|peer| peer.uid == geteuid() || peer.uid.is_root()) {
        Err("only its own user and root may attach to it")
    } else if other_clients >= MAX_CLIENTS {
        Err("it is serving as many clients as it can; end one of them")
    } else {
        Ok(())
    }
}
