//! Starts recording before `main` when the program runs under `xray record`.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use xray_buffers::{Arena, RECORD_SOCKET_VARIABLE};
use xray_fmt::Note;

use super::control::{Claim, Process, new_catalog};
use super::{sled_table, warn};

/// How long an `xray record` that has been stopped can hold up the program.
const PATIENCE: Duration = Duration::from_secs(10);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    // SAFETY: `getauxval` has no preconditions.
    let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    // A build script that only links the runtime should not take the log of the program it builds.
    let is_wanted = |_: &_| !is_setuid && sled_table::has_sleds();
    if let Some(socket) = std::env::var_os(RECORD_SOCKET_VARIABLE).filter(is_wanted) {
        match connect(&socket) {
            // `xray record` has ended, and this is a descendant that lives on.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {}
            Err(error) => {
                warn(format_args!("cannot reach `xray record` ({error}), so this runs untraced"))
            }
            Ok(()) => {}
        }
    }
}

fn connect(name: &OsStr) -> io::Result<()> {
    let mut socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name.as_bytes())?)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let mut path = Vec::new();
    (&mut socket).take(libc::PATH_MAX as u64).read_to_end(&mut path)?;
    match start(OsString::from_vec(path)) {
        Ok(claim) => {
            claim.catalog.send(socket)?;
            // Recording goes on to the last instruction, and `xray record` completes the log.
            std::mem::forget(claim);
            Ok(())
        }
        Err(error) => {
            let mut catalog = new_catalog();
            catalog.add(Note::Remark(&format!("the program ran untraced: {error}")));
            catalog.send(socket)
        }
    }
}

fn start(arena_path: OsString) -> Result<Claim, Box<dyn Error>> {
    let file = File::options().read(true).write(true).open(arena_path);
    let file =
        file.map_err(|error| format!("cannot open the buffers of `xray record` ({error})"))?;
    // Anyone can take over the socket's name once `xray record` has gone.
    // SAFETY: `geteuid` has no preconditions.
    if file.metadata()?.uid() != unsafe { libc::geteuid() } {
        return Err("`xray record` runs as another user".into());
    }
    let arena = Arena::open(&file)?
        .ok_or("it was built with another version of xray-rt; install the same version of xray")?;
    Ok(Process::get()?.start(Some(arena), |_| Some(()))?.1)
}
