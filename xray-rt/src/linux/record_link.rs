//! Records into the memory of `xray record`, when the program runs under that.

use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::OnceLock;
use std::time::Duration;

use xray_buffers::{Arena, RECORD_SOCKET_VARIABLE};
use xray_fmt::Note;

use super::control::Claim;
use super::process::Process;
use super::{sled_table, variable, warn};

/// How long an `xray record` that has been stopped can hold up the program.
const PATIENCE: Duration = Duration::from_secs(10);

/// More than a command line can give it for patterns.
const GREETING_LIMIT: u64 = 1 << 20;

/// Kept for forked children, in which the environment's lock may be held for ever.
static SOCKET: OnceLock<OsString> = OnceLock::new();

pub fn before_main() {
    // A build script that only links the runtime should not take the log of the program it builds.
    if let Some(socket) = variable(RECORD_SOCKET_VARIABLE).filter(|_| sled_table::has_sleds()) {
        SOCKET.get_or_init(|| socket);
        announce();
    }
}

pub fn is_recorded() -> bool {
    SOCKET.get().is_some()
}

/// Asks for a log of this process.
pub fn announce() {
    match SOCKET.get().map_or(Ok(()), connect) {
        // `xray record` has ended, and this is a descendant that lives on.
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {}
        Err(error) => {
            warn(format_args!("cannot reach `xray record` ({error}), so this runs untraced"))
        }
        Ok(()) => {}
    }
}

fn connect(name: &OsString) -> io::Result<()> {
    let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name.as_bytes())?)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let greeting = io::read_to_string((&socket).take(GREETING_LIMIT))?;
    let (arena_path, patterns) = greeting.split_once('\n').ok_or(io::ErrorKind::UnexpectedEof)?;
    match start(arena_path, patterns) {
        Ok(claim) => {
            claim.catalog.send(socket)?;
            // Recording goes on to the last instruction, and `xray record` completes the log.
            std::mem::forget(claim);
            Ok(())
        }
        Err(error) => {
            let mut catalog = sled_table::empty_catalog();
            catalog.add(Note::Remark(&format!("the program ran untraced: {error}")));
            catalog.send(socket)
        }
    }
}

fn start(arena_path: &str, patterns: &str) -> Result<Claim, Box<dyn Error>> {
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
    let ((), claim) = Process::get()?
        .control(|it| it.start(it.matching(patterns)?, Some(arena), |_| Some(())))?;
    claim.patch()?;
    Ok(claim)
}
