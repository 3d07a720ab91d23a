//! The command that is recorded. It gets each signal once, as it would without `xray record`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::process::{Pid, getpgid, getpgrp, getpid, getsid};
use xray_buffers::protocol::record::{Invitation, VARIABLE};

use super::signals::Signals;
use super::witness::Witness;
use crate::live::messages::say;

/// Rust ignores SIGPIPE before `main`, and gives every command the default action.
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember_sigpipe;

extern "C" fn remember_sigpipe() {
    // SAFETY: this installs no handler.
    let inherited = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    WAS_SIGPIPE_IGNORED.store(inherited == libc::SIG_IGN, Relaxed);
}

pub struct Child {
    process: std::process::Child,
    /// `None` if it could not start or has stopped answering.
    witness: Option<Witness>,
}

impl Child {
    /// From here on no signal ends this process, which has logs to complete. It must have no other
    /// thread yet, since threads inherit the mask.
    pub fn spawn(words: &[OsString], invitation: &Invitation) -> io::Result<Self> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(VARIABLE, invitation.to_text());
        // SAFETY: this installs no handler, and `signal` is async-signal-safe.
        unsafe {
            // While SIGCHLD is ignored the kernel keeps no exit status.
            let inherited = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::signal(libc::SIGCHLD, inherited);
                if WAS_SIGPIPE_IGNORED.load(Relaxed) {
                    libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                }
                Ok(())
            });
        }
        let witness = Witness::spawn(invitation.socket_path.as_deref()).ok();
        Signals::all_but_stops().block().set_as_mask_of(&mut command);
        Ok(Self { process: command.spawn()?, witness })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Passes signals on until the command ends, and returns its status as a shell would.
    pub fn wait(mut self) -> io::Result<u8> {
        let status = loop {
            if let Some(status) = self.process.try_wait()? {
                break status;
            }
            if let Some(signal) = Signals::all_but_stops().take(Duration::from_secs(3600))
                && self.is_for_command(&signal)
            {
                self.send(&signal);
            }
        };
        // Without `xray record` in between, the shell would have printed this.
        if let Some(signal) = status.signal().and_then(signal_hook::low_level::signal_name) {
            say(format_args!("the command was killed by {signal}"));
        }
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }

    /// Whether `signal` was meant for the command, and has not reached it.
    fn is_for_command(&mut self, signal: &libc::siginfo_t) -> bool {
        // These are about this process's own children, files and CPU time.
        let own = [libc::SIGCHLD, libc::SIGPIPE, libc::SIGXFSZ, libc::SIGXCPU];
        if own.contains(&signal.si_signo) {
            return false;
        }
        let answer = self.witness.as_mut().and_then(|it| it.has_got(signal.si_signo).ok());
        let was_sent_to_group = answer.unwrap_or_else(|| {
            self.witness = None;
            // A terminal signals its foreground group, but tells only the session leader of a hangup.
            let is_hangup = [libc::SIGHUP, libc::SIGCONT].contains(&signal.si_signo);
            signal.si_code == libc::SI_KERNEL && !(is_hangup && getsid(None) == Ok(getpid()))
        });
        let is_in_group = getpgid(Some(Pid::from_child(&self.process))) == Ok(getpgrp());
        !(was_sent_to_group && is_in_group || self.has_sent(signal))
    }

    /// Some programs signal their parent, as to say that they are ready.
    fn has_sent(&self, signal: &libc::siginfo_t) -> bool {
        let has_sender = [libc::SI_USER, libc::SI_QUEUE, libc::SI_TKILL].contains(&signal.si_code);
        // SAFETY: a signal with one of those codes has its sender's pid.
        has_sender && unsafe { signal.si_pid() } as u32 == self.pid()
    }

    /// The command has not been reaped, so its pid cannot have become another process's.
    fn send(&self, signal: &libc::siginfo_t) {
        let pid = self.pid() as libc::pid_t;
        // SAFETY: neither call takes a pointer, and a signal from `sigqueue` has a value.
        unsafe {
            match signal.si_code {
                libc::SI_QUEUE => libc::sigqueue(pid, signal.si_signo, signal.si_value()),
                _ => libc::kill(pid, signal.si_signo),
            };
        }
    }
}

/// Says why `program` did not start, and returns the status that a shell would.
pub fn report_unstartable(program: &OsStr, error: &io::Error) -> ExitCode {
    let not_found = error.kind() == io::ErrorKind::NotFound;
    let remedy = if not_found { "; give its path, as in ./program" } else { "" };
    say(format_args!("error: cannot run {}: {error}{remedy}", program.display()));
    ExitCode::from(if not_found { 127 } else { 126 })
}
