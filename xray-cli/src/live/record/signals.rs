//! Blocks signals, so that they can be taken one at a time, each with its sender.

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// A set of signals, real-time ones included.
#[derive(Clone, Copy)]
pub struct Signals(libc::sigset_t);

impl Signals {
    pub fn of(signals: impl IntoIterator<Item = c_int>) -> Self {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: zeroes are the empty set, and `set` is valid for writes.
        unsafe {
            signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
            Self(set.assume_init())
        }
    }

    /// All but those that stop a process, which must stop `xray record` for its shell to notice.
    pub fn all_but_stops() -> Self {
        let stops = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
        Self::of((1..=libc::SIGRTMAX()).filter(|signal| !stops.contains(signal)))
    }

    /// Blocks the signals in this thread and in those that it starts. Returns the earlier mask.
    pub fn block(&self) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are valid.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &self.0, &mut before.0) };
        before
    }

    /// Has `command` start with exactly these signals blocked.
    pub fn set_as_mask_of(self, command: &mut Command) {
        // SAFETY: the set is valid, and `sigprocmask` is async-signal-safe.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut());
                Ok(())
            });
        }
    }

    /// Takes one of the signals, which must be blocked, waiting for at most `timeout`.
    pub fn take(&self, timeout: Duration) -> Option<libc::siginfo_t> {
        let (tv_sec, tv_nsec) = (timeout.as_secs() as _, timeout.subsec_nanos().into());
        let (timeout, mut info) = (libc::timespec { tv_sec, tv_nsec }, MaybeUninit::uninit());
        // SAFETY: the set and the time are valid for reads, and `info` for writes.
        while unsafe { libc::sigtimedwait(&self.0, info.as_mut_ptr(), &timeout) } < 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return None;
            }
        }
        // SAFETY: the call has succeeded, and so has filled it in.
        Some(unsafe { info.assume_init() })
    }
}
