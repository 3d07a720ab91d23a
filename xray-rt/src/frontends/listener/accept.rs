//! The listening socket, and who may connect to it.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use xray_buffers::Descriptor;
use xray_buffers::protocol::{Distrust, Peer, SOCKET_PREFIX, send_failure};

use super::session;
use super::switch::Switch;
use crate::control::with_controller;
use crate::error::Error;
use crate::os::{self, module, warn};
use crate::probe::PerProcess;
use crate::recorders::own_thread;
use crate::sync::lock;

const MAX_CLIENTS: usize = 4;

static IS_LISTENING: PerProcess<Mutex<bool>> = PerProcess::new();
/// For [`close_in_child`]. The listener's thread never drops its reference.
static SOCKET: AtomicPtr<Descriptor<UnixListener>> = AtomicPtr::new(std::ptr::null_mut());

pub fn listen() -> Result<(), Error> {
    static HOOK: Once = Once::new();
    // A program that cannot be traced learns so here, and not from its first client.
    with_controller(|_| Ok(()))?;
    let mut is_listening = lock(IS_LISTENING.get()?);
    if *is_listening {
        return Ok(());
    }
    let (descriptor, socket) = bind()
        .and_then(|socket| Ok((socket.get()?.as_raw_fd(), Arc::new(socket))))
        .map_err(Error::system("listen for `xray attach`", "allow the process a Unix socket"))?;
    let (relay, address) = (own_thread::start_relay()?, Arc::as_ptr(&socket));
    module::keep_loaded();
    let serve = move || relay.serving(|| accept(&ManuallyDrop::new(socket)));
    // SAFETY: the closure owns the socket, and no other descriptor.
    unsafe { own_thread::spawn_taking(c"xray-listen", descriptor, serve) }?;
    SOCKET.store(address.cast_mut(), Release);
    HOOK.call_once(|| os::after_fork_in_child(close_in_child));
    *is_listening = true;
    Ok(())
}

fn bind() -> io::Result<Descriptor<UnixListener>> {
    // Without the random part, another user could take the name first.
    let (pid, random) = (std::process::id(), RandomState::new().hash_one(()));
    let address = SocketAddr::from_abstract_name(format!("{SOCKET_PREFIX}{pid}-{random:x}"))?;
    Descriptor::new(UnixListener::bind_addr(&address)?)
}

/// Where the listener shares the program's descriptors, a child would keep its parent's name alive.
extern "C" fn close_in_child() {
    let socket = SOCKET.swap(std::ptr::null_mut(), Acquire);
    if !socket.is_null() {
        // SAFETY: it is never freed, and its only user is a thread that this process does not have.
        unsafe { socket.drop_in_place() };
    }
}

fn accept(socket: &Descriptor<UnixListener>) {
    let switch = Arc::new(Mutex::new(Switch::default()));
    while let Ok(socket) = socket.get() {
        let Ok((client, _)) = socket.accept() else {
            // Most likely the process is out of descriptors or memory.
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
    warn("the program has closed the listener's socket, so `xray attach` cannot reach it any more");
}

fn admit(client: &UnixStream, other_clients: usize) -> Result<(), &'static str> {
    match Peer::of(client).map_or(Err(Distrust::OtherUser), Peer::check) {
        Err(Distrust::OtherUser) => Err("only its own user and root may attach to it"),
        Err(Distrust::UnknownUser) => Err("its user namespace shows all unmapped users with the \
            program's own uid, so it cannot tell who you are; run the program under another uid"),
        Ok(()) if other_clients >= MAX_CLIENTS => {
            Err("it is serving as many clients as it can; end one of them")
        }
        Ok(()) => Ok(()),
    }
}
