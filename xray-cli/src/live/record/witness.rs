//! Tells a signal for `xray record` alone from one that the command has got too.
//!
//! A signal does not say whether it was sent to one process, or to a process group or a cgroup. So
//! an idle process, the witness, runs beside the command with its signals blocked. Nobody signals
//! the witness by its pid, so a signal that is pending there was sent to all three processes.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::signals::Signals;

/// The hidden subcommand that runs [`serve`].
pub const SUBCOMMAND: &str = "signal-witness";
const SOCKET_VARIABLE: &str = "XRAY_SOCKET_TO_REMOVE";
/// A service manager signals the processes of a cgroup one after another, within this time.
const GRACE: Duration = Duration::from_millis(50);
/// Only a witness that has been stopped takes this long to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Witness {
    process: Child,
    socket: UnixStream,
}

impl Witness {
    /// If this process is killed, the witness removes the socket at `socket_path`.
    pub fn spawn(socket_path: Option<&str>) -> io::Result<Self> {
        let (socket, other_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        // Its name and arguments lack the word `xray`, so that `pkill xray` does not reach it.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("idle").arg(SUBCOMMAND).stdin(OwnedFd::from(other_end.try_clone()?));
        command.stdout(OwnedFd::from(other_end)).stderr(Stdio::null());
        command.env(SOCKET_VARIABLE, socket_path.unwrap_or_default());
        Signals::all_but_stops().set_as_mask_of(&mut command);
        Ok(Self { process: command.spawn()?, socket })
    }

    /// Whether `signal`, which this process has just taken, was sent to the witness too.
    pub fn has_got(&mut self, signal: c_int) -> io::Result<bool> {
        // Real-time signals are queued, so each one here has its own counterpart there.
        if signal >= libc::SIGRTMIN() {
            return self.take(signal, Duration::ZERO);
        }
        let has_got = self.take(signal, GRACE)?;
        // Others merge while they are pending, and the two processes may have merged a burst
        // differently. So the rest of it is cleared from both.
        let take_here = || Signals::of([signal]).take(Duration::ZERO).is_some();
        while has_got && take_here() && self.take(signal, Duration::ZERO)? {}
        Ok(has_got)
    }

    fn take(&mut self, signal: c_int, timeout: Duration) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8, timeout.as_millis() as u8])?;
        self.socket.read_exact(&mut answer).map(|()| answer == [1])
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// The witness's own `main`. Its input ends only if `xray record` has been killed.
pub fn serve() -> io::Result<()> {
    let mut question = [0; 2];
    while io::stdin().read_exact(&mut question).is_ok() {
        let [signal, milliseconds] = question;
        let taken = Signals::of([signal.into()]).take(Duration::from_millis(milliseconds.into()));
        // If `xray record` has gone, the next read says so.
        let _ = rustix::io::write(io::stdout(), &[taken.is_some().into()]);
    }
    std::env::var_os(SOCKET_VARIABLE).map_or(Ok(()), std::fs::remove_file)
}
