//! Which signals mean a crash, and what signals are called.

use std::ffi::c_int;
use std::fmt::{self, Display};

use libc::{
    SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP,
    SIGUSR1, SIGUSR2,
};

pub const FATAL: [c_int; 7] = [SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS];

pub struct SignalName(pub c_int);

impl Display for SignalName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const USUAL: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
        const NAMES: [&str; FATAL.len() + USUAL.len()] = [
            "SEGV", "ABRT", "BUS", "ILL", "FPE", "TRAP", "SYS", "HUP", "INT", "QUIT", "TERM",
            "USR1", "USR2",
        ];
        match FATAL.iter().chain(&USUAL).position(|&it| it == self.0) {
            Some(index) => write!(f, "SIG{}", NAMES[index]),
            None => write!(f, "signal {}", self.0),
        }
    }
}
