//! Records into the memory of `xray record`, when the program runs under that.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use xray_buffers::protocol::RECORD_SOCKET_VARIABLE;
use xray_buffers::{Arena, with_signals_blocked};
use xray_fmt::Note;

use crate::control::{Claim, Owner, with_controller};
use crate::os::{keeping_errno, variable, warn};
use crate::probe::{Epoch, GATE, Generation, handlers, hooks};
use crate::sleds;

/// How long an `xray record` that has been stopped can hold up the program.
const PATIENCE: Duration = Duration::from_secs(10);
/// More than a command line can give it for patterns.
const GREETING_LIMIT: u64 = 1 << 20;

/// The claim is never dropped: recording goes on to the last instruction, and `xray record`
/// completes the log.
static LINK: OnceLock<(SocketAddr, Claim)> = OnceLock::new();

pub fn before_main() {
    if let Some(name) = variable(RECORD_SOCKET_VARIABLE) {
        report(SocketAddr::from_abstract_name(name.as_bytes()).and_then(announce));
    }
}

fn announce(address: SocketAddr) -> io::Result<()> {
    let socket = connect(&address)?;
    let greeting = io::read_to_string((&socket).take(GREETING_LIMIT))?;
    let (arena_path, patterns) = greeting.split_once('\n').ok_or(io::ErrorKind::UnexpectedEof)?;
    match start(arena_path, patterns) {
        Ok(claim) => {
            let (_, claim) = LINK.get_or_init(|| (address, claim));
            hooks::ON_NEW_CHILD.set(Some(announce_child));
            claim.pass_to_children();
            claim.catalog.send(socket)
        }
        Err(error) => {
            let mut catalog = sleds::empty_catalog();
            catalog.add(Note::Remark(&format!("the program ran untraced: {error}")));
            catalog.send(socket)
        }
    }
}

fn start(arena_path: &str, patterns: &str) -> Result<Claim, Box<dyn Error>> {
    let file = open(arena_path)
        .map_err(|error| format!("cannot open the buffers of `xray record` ({error})"))?;
    let arena = Arena::open(&file)?
        .ok_or("it was built with another version of xray-rt; install the same version of xray")?;
    let functions = with_controller(|controller| controller.table.matching(patterns))?;
    let claim = Claim::new(Owner::Program, functions, Some(arena))?;
    claim.patch()?;
    Ok(claim)
}

/// Gets a forked child a log of its own. The child may be inside its allocator, so this allocates
/// nothing.
fn announce_child() {
    let is_due = || GATE.epoch().has(Epoch::NEW_CHILD);
    let Some((address, claim)) = LINK.get().filter(|_| is_due()) else { return };
    let announce = || {
        if !GATE.wiped.is_child_settling.swap(true, Relaxed) {
            let result = adopt(address, claim);
            let epoch = Epoch::next(
                handlers::flag() | if result.is_ok() { Epoch::RECORDING } else { Epoch::SHUT },
            );
            // Which sleds the parent had patched at that moment is not known, but none changes now.
            if result.is_ok() {
                claim.arena.mark_patched(0..claim.functions.len(), epoch.0);
            }
            GATE.set(epoch);
            report(result);
        }
        while is_due() {
            std::thread::yield_now();
        }
    };
    keeping_errno(|| with_signals_blocked(announce));
}

fn adopt(address: &SocketAddr, claim: &Claim) -> io::Result<()> {
    let (socket, mut start) = (connect(address)?, [0; 64]);
    let size = io::copy(&mut (&socket).take(start.len() as u64), &mut &mut start[..])?;
    // The patterns after the path are those that the parent has applied.
    io::copy(&mut &socket, &mut io::sink())?;
    let path = start[..size as usize].utf8_chunks().next().and_then(|it| it.valid().lines().next());
    let file = open(path.ok_or(io::ErrorKind::UnexpectedEof)?)?;
    // SAFETY: the only producer here was that of the thread that forked, and it has been dropped,
    // unless a signal handler forked in the middle of a record. That one then ends within the same
    // addresses, and the drain checks what it reads.
    unsafe { claim.arena.replace_with(&file) }?;
    Generation::current().map_err(io::Error::other)?;
    GATE.replace_arena(Some(claim.arena.clone()));
    claim.catalog.send(socket)
}

fn connect(address: &SocketAddr) -> io::Result<UnixStream> {
    let socket = UnixStream::connect_addr(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    Ok(socket)
}

fn open(arena_path: &str) -> io::Result<File> {
    let file = File::options().read(true).write(true).open(arena_path)?;
    // Anyone can take over the socket's name once `xray record` has gone.
    if file.metadata()?.uid() == rustix::process::geteuid().as_raw() {
        Ok(file)
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

fn report(result: io::Result<()>) {
    match result.map_err(|error| error.kind()) {
        // `xray record` has ended, and this is a descendant that lives on.
        Ok(()) | Err(io::ErrorKind::ConnectionRefused) => {}
        Err(error) => {
            warn(format_args!("cannot reach `xray record` ({error}), so this runs untraced"))
        }
    }
}
